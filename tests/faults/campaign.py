"""Scenarios, and playing one round of one.

A scenario builds a cluster, injects faults and checks the outcome. It takes every choice from
`trial.chance`, so its name and a seed give the same faults and workloads again. The interleaving of the
processes is the kernel's, so a race may need a few replays.
"""

import importlib
import pkgutil
import random
import time
from dataclasses import dataclass
from typing import Callable

from harness import Cluster

from . import scenarios


class Trial:
    """One round of a scenario."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.seed = seed
        self.chance = random.Random(seed)
        self.faults: list[tuple[str, str]] = []
        self.remarks: list[str] = []  # Outcomes that are allowed, but worth counting.

    def fault(self, kind: str, detail: object = "") -> None:
        """Counts a fault that is being injected. The report has a line for each `kind`."""
        self.faults.append((kind, str(detail)))

    def linger(self, at_most: float) -> None:
        """Lets the processes run for a seeded time, so that the next fault finds them anywhere."""
        time.sleep(self.chance.uniform(0, at_most))


Play = Callable[[Trial], None]


@dataclass
class Scenario:
    name: str
    play: Play
    weight: int  # Its rounds in each pass of the campaign.
    ci_seeds: tuple[int, ...]  # The rounds that `./dev test` plays.

    def run(self, trial: Trial) -> None:
        try:
            self.play(trial)
        except Exception as error:
            error.add_note("faults so far:\n" + "\n".join(f"  {kind} {to}" for kind, to in trial.faults))
            error.add_note(f"replay with: ./dev faults --replay {self.name}:{trial.seed}")
            raise


_scenarios: dict[str, Scenario] = {}


def scenario(weight: int = 1, ci_seeds: tuple[int, ...] = (1,)) -> Callable[[Play], Play]:
    def register(play: Play) -> Play:
        assert play.__name__ not in _scenarios, f"two scenarios are called {play.__name__}"
        _scenarios[play.__name__] = Scenario(play.__name__, play, weight, ci_seeds)
        return play

    return register


def all_scenarios() -> dict[str, Scenario]:
    for module in pkgutil.iter_modules(scenarios.__path__):
        importlib.import_module(f"{scenarios.__name__}.{module.name}")
    return dict(sorted(_scenarios.items()))
