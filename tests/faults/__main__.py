"""Injects faults into real daemons and applications, and checks that every copy ends up right."""

import argparse
import fnmatch
import itertools
import random
import shutil
import sys
import tempfile
import time
import traceback
import unittest
from collections import Counter
from pathlib import Path
from typing import Iterator

from harness import Cluster

from .campaign import Scenario, Trial, all_scenarios


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="stop after this many faults (100)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="random unless given")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="scenarios, such as 'kill*'")
    parser.add_argument("--replay", metavar="SCENARIO:SEED", help="play one round again")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at the first failure")
    parser.add_argument("--list", action="store_true", help="describe the scenarios")
    return parser.parse_args()


def schedule(scenarios: list[Scenario], seed: int) -> Iterator[tuple[Scenario, int]]:
    """Shuffled passes over the scenarios. Each one's seeds are consecutive, so it can walk a list by them."""
    chance = random.Random(seed)
    seeds = {each.name: itertools.count(chance.randrange(10**6)) for each in scenarios}
    deck = [each for each in scenarios for _ in range(each.weight)]
    while True:
        for each in chance.sample(deck, len(deck)):
            yield each, next(seeds[each.name])


def play(scenario: Scenario, seed: int, faults: Counter[str], remarks: Counter[str]) -> str:
    """Plays a round, and returns its outcome. A failed round's files are kept."""
    folder = Path(tempfile.mkdtemp(prefix="redoubt-faults-"))
    started = time.monotonic()
    trial = Trial(Cluster(folder), seed)
    outcome, remark = "passed", ""
    try:
        with trial.cluster:
            scenario.run(trial)
    except unittest.SkipTest as reason:
        outcome, remark = "skipped", f": {reason}"
    except Exception:
        traceback.print_exc()
        outcome, remark = "failed", f": its files are in {folder}"
    if outcome != "failed":
        shutil.rmtree(folder)
    faults.update(kind for kind, _ in trial.faults)
    remarks.update(trial.remarks)
    print(f"{scenario.name}:{seed} {len(trial.faults)} faults, {time.monotonic() - started:.1f} s, "
          f"{outcome}{remark}", file=sys.stderr)
    return outcome


def main() -> int:
    arguments = parse_arguments()
    scenarios = [each for name, each in all_scenarios().items()
                 if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only or ["*"])]
    if arguments.list:
        for each in scenarios:
            print(f"{each.name}: {(each.play.__doc__ or '').splitlines()[0]}")
        return 0
    if arguments.replay:
        name, _, seed = arguments.replay.partition(":")
        scenarios = [each for each in scenarios if each.name == name and seed.isdigit()]
        plan = iter([(each, int(seed)) for each in scenarios])
    else:
        print(f"campaign seed {arguments.seed}", file=sys.stderr)
        plan = schedule(scenarios, arguments.seed)
    if not scenarios:
        print("no such scenario or round; --list names the scenarios", file=sys.stderr)
        return 2

    faults: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    remarks: Counter[str] = Counter()
    idle_rounds = 0
    for each, round_seed in plan:
        before = faults.total()
        outcomes[play(each, round_seed, faults, remarks)] += 1
        idle_rounds = idle_rounds + 1 if faults.total() == before else 0
        stuck = idle_rounds > sum(other.weight for other in scenarios)
        if faults.total() >= arguments.faults or stuck or (outcomes["failed"] and not arguments.keep_going):
            break
    for kind, count in sorted(faults.items()):
        print(f"{count:6} {kind}")
    print(f"{faults.total():6} faults in {outcomes.total()} rounds")
    for remark, count in sorted(remarks.items()):
        print(f"{count:6} {remark}")
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed, {outcomes['skipped']} skipped")
    return 1 if outcomes["failed"] or not outcomes["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
