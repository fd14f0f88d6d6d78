"""What the figures are held against. A figure is named "measure/case/column", and stands for its median."""

import statistics
from dataclasses import dataclass
from typing import Mapping, Optional

from .results import Result

AT_MOST, AT_LEAST = "at most", "at least"


def samples(results: Mapping[str, Result], figure: str) -> list[float]:
    measure, case, column = figure.split("/")
    return results[measure].samples.get(case, {}).get(column, []) if measure in results else []


@dataclass(frozen=True)
class Aim:
    title: str
    unit: str
    figure: str
    direction: str
    limit: float  # Of the figure, or with `other` of its ratio to that one.
    other: str = ""  # The case that it is compared with.

    @property
    def other_figure(self) -> str:
        measure, _, column = self.figure.split("/")
        return f"{measure}/{self.other}/{column}"

    def value(self, results: Mapping[str, Result]) -> Optional[float]:
        """What is held against the limit; None if it was not measured."""
        ours = samples(results, self.figure)
        theirs = samples(results, self.other_figure) if self.other else [1]
        if not ours or not theirs:
            return None
        return statistics.median(ours) / max(statistics.median(theirs), 1e-9)

    def is_met(self, value: float) -> bool:
        return value <= self.limit if self.direction == AT_MOST else value >= self.limit


BESIDE_PEERS = [
    Aim("Commit to visible, median", "ms", "lag/redoubt/lag_median", AT_MOST, 1, "PostgreSQL"),
    Aim("Commit to visible, p99", "ms", "lag/redoubt/lag_p99", AT_MOST, 2, "PostgreSQL"),
    Aim("Commit to visible, median", "ms", "lag/redoubt/lag_median", AT_MOST, 0.1, "Litestream at 10 ms"),
    Aim("Commit rate, NORMAL", "/s", "commit-rate/redoubt, NORMAL/rate", AT_LEAST, 0.85,
        "bare SQLite, NORMAL"),
    Aim("Commit rate, FULL", "/s", "commit-rate/redoubt, FULL/rate", AT_LEAST, 0.9, "bare SQLite, FULL"),
    Aim("Catch-up", "/s", "catch-up/redoubt/rate", AT_LEAST, 1.5, "PostgreSQL"),
    Aim("Table apply", "/s", "table-apply/redoubt/rate", AT_LEAST, 4, "PostgreSQL logical"),
    Aim("Table apply, no row cache", "/s", "table-apply/redoubt, no row cache/rate", AT_LEAST, 2,
        "PostgreSQL logical"),
    Aim("Synchronous commits, 1 writer", "/s", "sync/redoubt, 1 writer/rate", AT_LEAST, 1.5,
        "PostgreSQL, 1 writer"),
    Aim("Synchronous commits, 8 writers", "/s", "sync/redoubt, 8 writers/rate", AT_LEAST, 1.5,
        "PostgreSQL, 8 writers"),
    Aim("Shipped for a transaction", "bytes", "shipping/redoubt/bytes", AT_MOST, 1, "PostgreSQL"),
    Aim("Seeding 500 MB", "s", "copy/redoubt seeds 500 MB/seconds", AT_MOST, 1, "pg_basebackup"),
    Aim("Restoring 500 MB", "s", "copy/redoubt restores 500 MB/seconds", AT_MOST, 0.25,
        "Litestream restores"),
    Aim("Forced promotion to first write", "ms", "promotion/redoubt/ms", AT_MOST, 1, "PostgreSQL"),
    Aim("Leader killed to first write", "s", "failover/redoubt, 2 s lease/seconds", AT_MOST, 0.6, "dqlite"),
]

_DELETE = "large-transaction/DELETE of 10 million rows"
_FLAT = 1.5
OWN = [
    Aim("Commit to visible, median", "ms", "lag/redoubt/lag_median", AT_MOST, 5),
    Aim("Commit to a table replica, median", "ms", "lag/redoubt, table replica/lag_median", AT_MOST, 5),
    Aim("Catch-up", "/s", "catch-up/redoubt/rate", AT_LEAST, 20_000),
    Aim("Table apply", "/s", "table-apply/redoubt/rate", AT_LEAST, 15_000),
    Aim("Change stream, rows", "/s", "changes/redoubt/rate", AT_LEAST, 100_000),
    Aim("First line of `changes --since`, 1 GB", "s", "changes-since/redoubt/seconds", AT_MOST, 2),
    Aim("Shipped for a transaction", "bytes", "shipping/redoubt/bytes", AT_MOST, 1024),
    *(Aim(f"Log beside `-wal`, {case}", "%", f"blob-changes/{case}/share", AT_MOST, 100)
      for case in ("200 updates beside 1 MiB", "8 MiB filled in 64 commits")),
    Aim("Synchronous commits, 8 writers", "/s", "sync/redoubt, 8 writers/rate", AT_LEAST, 1,
        "redoubt, 1 writer"),
    Aim("`-wal` under a saturated writer", "MiB", "commit-rate/redoubt, NORMAL/wal", AT_MOST, 32),
    *(Aim(f"1 GiB transaction, {role}", "MiB", f"large-transaction/INSERT of 1 GiB/{role}", AT_MOST, 128)
      for role in ("primary", "standby")),
    *(Aim(f"DELETE of 10 million rows, {role}", "MiB", f"{_DELETE}/{role}", AT_MOST, 128)
      for role in ("primary", "standby", "replica")),
    *(Aim(f"200 MiB row, {title}", "MiB", f"large-row/200 MiB/{role}", AT_MOST, 128 + 2 * 200)
      for role, title in (("source", "source"), ("replica", "table replica"), ("audit", "audit log"))),
    *(aim for title, case in (("Seeding", "redoubt seeds"), ("Restoring", "redoubt restores")) for aim in (
        Aim(f"{title} 1 GiB", "MB/s", f"copy-growth/{case} 1 GiB/rate", AT_LEAST, 200),
        Aim(f"{title} 1 GiB, time", "s", f"copy-growth/{case} 1 GiB/seconds", AT_MOST, 10, f"{case} 0.1 GiB"),
        Aim(f"{title} 1 GiB, memory", "MiB", f"copy-growth/{case} 1 GiB/memory", AT_MOST, 10,
            f"{case} 0.1 GiB"))),
    *(Aim(f"Switchover pause, {size}", "ms", f"switchover/{size}/ms", AT_MOST, 200)
      for size in ("10 MB", "1 GiB")),
    Aim("Failover, 2 s lease", "s", "failover/redoubt, 2 s lease/seconds", AT_MOST, 3),
    Aim("One idle database, CPU", "%", "idle/1 database/cpu", AT_MOST, 0.5),
    Aim("One idle database, memory", "MiB", "idle/1 database/memory", AT_MOST, 30),
    Aim("200 idle databases, CPU", "%", "idle/200 databases/cpu", AT_MOST, 5),
    Aim("200 idle databases, memory", "MiB", "idle/200 databases/memory", AT_MOST, 300),
    Aim("`/health` beside 1,000 idle connections", "ms", "http/1 database/health", AT_MOST, 50),
    Aim("The page with 1,500 databases", "ms", "http/1500 databases/page", AT_MOST, 1000),
    Aim("10 GB: lag", "ms", "database-size/10 GB/lag_median", AT_MOST, _FLAT, "100 MB"),
    Aim("10 GB: CPU a commit", "µs", "database-size/10 GB/cpu", AT_MOST, _FLAT, "100 MB"),
    Aim("10 GB: primary's memory", "MiB", "database-size/10 GB/memory", AT_MOST, _FLAT, "100 MB"),
    Aim("10 GB: standby's memory", "MiB", "database-size/10 GB/standby", AT_MOST, _FLAT, "100 MB"),
]
