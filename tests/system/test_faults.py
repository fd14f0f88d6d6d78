"""The short run of the fault campaign."""

import re

import pytest

from faults.campaign import Trial, all_scenarios
from harness import ROOT

ROUNDS = [pytest.param(each, seed, id=f"{name}:{seed}")
          for name, each in all_scenarios().items() for seed in each.ci_seeds]


@pytest.mark.parametrize("scenario, seed", ROUNDS)
def test_round(cluster, scenario, seed):
    trial = Trial(cluster, seed)
    scenario.run(trial)
    assert trial.faults


def test_every_crash_point_has_a_test():
    """Each of those waits for the daemon to die there."""
    sources = [path for top in ("shared", "applier", "primary", "replica", "daemon")
               for path in (ROOT / top).rglob("*.cc")]
    marked = {name for path in sources for name in re.findall(r'CrashPoint\("([^"]+)"', path.read_text())}
    tests = [path.read_text() for path in (ROOT / "tests").rglob("*.py") if path.name != "test_faults.py"]
    assert marked and not {name for name in marked
                           if not any("REDOUBT_CRASH_AT" in test and f'"{name}"' in test for test in tests)}
