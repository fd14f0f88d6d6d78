"""What the figures are held against. A figure is named "measure/case/column", and stands for its median."""

import fnmatch
import itertools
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
    other: str = ""  # The case that it is compared with. With a *, it is the best of those that match.

    def rival(self, results: Mapping[str, Result]) -> str:
        measure, _, column = self.figure.split("/")
        cases = results[measure].samples if measure in results else {}
        medians = {case: statistics.median(cases[case][column]) for case in fnmatch.filter(cases, self.other)
                   if column in cases[case]}
        best = min if self.direction == AT_MOST else max
        return best(medians, key=medians.__getitem__) if medians else self.other

    def rival_figure(self, results: Mapping[str, Result]) -> str:
        measure, _, column = self.figure.split("/")
        return f"{measure}/{self.rival(results)}/{column}"

    def is_close(self, results: Mapping[str, Result]) -> bool:
        """Whether some trials meet it and others miss it."""
        theirs = samples(results, self.rival_figure(results)) if self.other else itertools.repeat(1)
        return len({self.is_met(ours / max(other, 1e-9))
                    for ours, other in zip(samples(results, self.figure), theirs)}) > 1

    def value(self, results: Mapping[str, Result]) -> Optional[float]:
        """What is held against the limit; None if it was not measured."""
        ours = samples(results, self.figure)
        theirs = samples(results, self.rival_figure(results)) if self.other else [1]
        if not ours or not theirs:
            return None
        return statistics.median(ours) / max(statistics.median(theirs), 1e-9)

    def is_met(self, value: float) -> bool:
        return value <= self.limit if self.direction == AT_MOST else value >= self.limit


def _on_both_disks(prefix: str, lag: float, one_writer: float, eight_writers: float, reader: float,
                   reader_in_load: float) -> list[Aim]:
    return [
        Aim("Commit to visible, median", "ms", f"{prefix}lag/redoubt/lag_median", AT_MOST, lag, _POSTGRES),
        Aim("Commit to visible, p99", "ms", f"{prefix}lag/redoubt/lag_p99", AT_MOST, 1, _POSTGRES),
        *(Aim(f"Synchronous commits, {writers}", "/s", f"{prefix}sync/redoubt, {writers}/rate", AT_LEAST,
              limit, f"{_POSTGRES}, {writers}")
          for writers, limit in (("1 writer", one_writer), ("8 writers", eight_writers))),
        Aim("Catch-up", "/s", f"{prefix}catch-up/redoubt/rate", AT_LEAST, 3, _POSTGRES),
        Aim("Seeding 500 MB", "s", f"{prefix}copy/redoubt seeds 500 MB/seconds", AT_MOST, 0.5,
            "pg_basebackup *"),
        *(Aim(f"Commit rate, {level}", "/s", f"{prefix}commit-rate/redoubt, {level}/rate", AT_LEAST, 0.95,
              f"bare SQLite, {level}") for level in ("NORMAL", "FULL")),
        *(Aim(f"Bulk load, {size}", "MB/s", f"{prefix}bulk-load/redoubt, {size}/rate", AT_LEAST, 0.95,
              f"bare SQLite, {size}") for size in _BATCHES),
        Aim("Reader's p99.9 beside a saturated writer", "ms", f"{prefix}pauses/redoubt/read_p999", AT_MOST,
            reader),
        *(Aim(f"Reader's worst in a bulk load, {size}", "ms", f"{prefix}bulk-load/redoubt, {size}/read_worst",
              AT_MOST, reader_in_load) for size in _BATCHES),
    ]


_POSTGRES = "PostgreSQL *"
_BATCHES = ("1 MB each", "50 MB each")
SIMULATED = _on_both_disks("slow-", lag=0.4, one_writer=2, eight_writers=5, reader=2, reader_in_load=100)
BESIDE_PEERS = [
    *_on_both_disks("", lag=0.7, one_writer=1.5, eight_writers=3, reader=1, reader_in_load=50),
    Aim("Commit to visible, median", "ms", "lag/redoubt/lag_median", AT_MOST, 0.1, "Litestream at 10 ms"),
    Aim("Table apply", "/s", "table-apply/redoubt/rate", AT_LEAST, 4, _POSTGRES),
    Aim("Table apply, no row cache", "/s", "table-apply/redoubt, no row cache/rate", AT_LEAST, 2, _POSTGRES),
    Aim("Shipped for a transaction", "bytes", "shipping/redoubt/bytes", AT_MOST, 1, _POSTGRES),
    Aim("Restoring 500 MB", "s", "copy/redoubt restores 500 MB/seconds", AT_MOST, 0.25,
        "Litestream restores"),
    Aim("Restoring 500 MB from S3", "s", "archive/redoubt/seconds", AT_MOST, 0.25, "Litestream"),
    Aim("Stored in S3", "MB", "archive/redoubt/stored", AT_MOST, 0.5, "Litestream"),
    Aim("Requests to S3 in 70 s", "requests", "archive/redoubt/requests", AT_MOST, 1, "Litestream"),
    Aim("Reads through the proxy", "/s", "proxy/redoubt/rate", AT_LEAST, 0.8, "HAProxy"),
    Aim("Forced promotion to first write", "ms", "promotion/redoubt/ms", AT_MOST, 1, _POSTGRES),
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
    Aim("`-wal` under a saturated writer", "MiB", "commit-rate/redoubt, NORMAL/wal", AT_MOST, 320),
    Aim("Clean restart of 5 GB under `--sync`", "s", "restart/5 GB/seconds", AT_MOST, 1),
    *(Aim(f"`{command}`, 6,000 segments", "s", f"segments/6000 segments/{column}", AT_MOST, 10,
          "600 segments")
      for command, column in (("verify", "verify"), ("changes --since", "changes"))),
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
    Aim("Added by the proxy to a read", "ms", "proxy/redoubt/read", AT_MOST, 0.2),
    Aim("Added by the proxy to a write under the guard", "ms", "proxy/redoubt/write", AT_MOST, 0.3),
    Aim("A switchover's pause, less the application's restart", "ms", "proxy-switchover/redoubt/excess",
        AT_MOST, 100),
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
