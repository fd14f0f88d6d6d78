"""Keeps the benchmark working. It checks every copy, and asserts no timing."""

import sys

from harness import ROOT
from harness.processes import run


def test_smoke_run(tmp_path):
    result = run([sys.executable, "-m", "bench", "--smoke", "--results", tmp_path], {
        "PYTHONPATH": str(ROOT / "tests")
    }, timeout=900).expect(0)
    assert "| redoubt |" in result.out and len(list(tmp_path.glob("smoke/*.json"))) > 15
