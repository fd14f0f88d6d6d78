"""Keeps the benchmark working. It checks every copy, and asserts no timing."""

import sys

from bench.__main__ import MEASURES
from harness import ROOT, rounds
from harness.processes import run


def test_smoke_run(tmp_path):
    # The simulated measures run the same code again, so one stands for them.
    names = [name for name in MEASURES if rounds(not name.startswith("slow-") or name == "slow-sync", True)]
    result = run([sys.executable, "-m", "bench", "--smoke", "--results", tmp_path, *names], {
        "PYTHONPATH": str(ROOT / "tests")
    }, timeout=900).expect(0)
    assert "| redoubt |" in result.out and len(list(tmp_path.glob("smoke/*.json"))) > 15
