"""The short run of the fault campaign."""

import pytest

from faults.campaign import Trial, all_scenarios

ROUNDS = [pytest.param(each, seed, id=f"{name}:{seed}")
          for name, each in all_scenarios().items() for seed in each.ci_seeds]


@pytest.mark.parametrize("scenario, seed", ROUNDS)
def test_round(cluster, scenario, seed):
    trial = Trial(cluster, seed)
    scenario.run(trial)
    assert trial.faults
