"""Running a measure: its cases take turns, and one that fails or is absent does not stop the others."""

import os
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Mapping, Optional, TypeVar

from harness import Cluster

from . import aims, simulation
from .results import Result
from .sizes import Sizes

T = TypeVar("T")
Figures = dict[str, float]
# A case sets its system up, then for each repeat runs one trial, checks the copies and yields the figures.
Case = Iterator[Figures]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Absent(Exception):
    """A peer is not installed."""


class Run:
    def __init__(self, cluster: Cluster, stack: ExitStack, sizes: Sizes, measure: "Measure",
                 result: Result) -> None:
        self.cluster = cluster
        self.stack = stack  # Unwound before the cluster kills what is left.
        self.sizes = sizes
        self.measure = measure
        self.result = result
        self._names = 0

    def name(self, kind: str) -> str:
        self._names += 1
        return f"{kind}{self._names}"

    def settle(self) -> None:
        """Writes out what the set-up left in the page cache, so that the trial does not pay for it."""
        if not self.sizes.is_smoke:
            os.sync()

    def unless_simulated(self, cases: dict[str, T]) -> dict[str, T]:
        """For programs that flush without the C library, and so would escape the delay."""
        return {} if self.measure.added_flush else cases

    def interleave(self, cases: Mapping[str, Case], repeats: Optional[int] = None) -> None:
        """Without `repeats`, it goes on for longer while the trials disagree on whether an aim is met."""
        self.result.samples.update({name: {} for name in cases})
        for done in range(repeats or self.sizes.repeats * (1 if self.sizes.is_smoke else 3)):
            if not repeats and done >= self.sizes.repeats and not any(
                    aim.is_close({self.measure.name: self.result})
                    for aim in aims.BESIDE_PEERS + aims.SIMULATED):
                break
            for name, case in cases.items():
                if name not in self.result.absent and name not in self.result.failed:
                    self._take_turn(name, case)

    def _take_turn(self, name: str, case: Case) -> None:
        try:
            figures = next(case)
        except Absent as reason:
            self.result.absent[name] = str(reason)
        except Exception as error:
            self.fail([name], error)
        else:
            for column in self.measure.columns:
                if column in figures:
                    self.result.samples[name].setdefault(column, []).append(float(f"{figures[column]:.6g}"))

    def fail(self, cases: list[str], error: Exception) -> None:
        """A fast wrong result is no result, so the cases lose their earlier figures too."""
        print(f"{', '.join(cases)} failed:", *traceback.format_exception(error), self.cluster.logs(8),
              file=sys.stderr)
        for name in cases:
            self.result.samples[name] = {}
            self.result.failed.setdefault(name, repr(error))


@dataclass
class Measure:
    name: str
    body: Callable[[Run], None]
    columns: dict[str, str]  # Each figure kept, and its heading.
    title: str
    added_flush: float  # Seconds. If there are any, round trips take longer too.

    def run(self, sizes: Sizes, scratch: Path, result: Result) -> None:
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="redoubt-bench-", dir=scratch) as folder:
            os.chmod(folder, 0o711)  # PostgreSQL will not run as root, so another user must pass through.
            run = Run(Cluster(Path(folder)), ExitStack(), sizes, self, result)
            try:
                with run.cluster, run.stack:
                    self.body(run)
            except Exception as error:
                run.fail(list(result.samples) or [self.name], error)
        result.seconds = round(time.monotonic() - start, 1)


MEASURES: dict[str, Measure] = {}


def measure(shared_columns: Optional[dict[str, str]] = None, *, simulated_too: bool = False,
            added_flush: float = 0, **own_columns: str) -> Callable[[Callable[[Run], None]], None]:
    columns = (shared_columns or {}) | own_columns

    def register(body: Callable[[Run], None]) -> None:
        name = body.__name__.replace("_", "-")
        MEASURES[name] = Measure(name, body, columns, str(body.__doc__), added_flush)
        if simulated_too:
            slow, title = simulation.PREFIX + name, "the same, with simulated 1 ms flushes and round trips"
            MEASURES[slow] = Measure(slow, body, columns, title, simulation.FLUSH_SECONDS)

    return register
