"""What redoubt costs the application and its machine."""

from typing import Optional

from ..run import Case, Figures, Run, counted, measure
from ..sizes import MIB
from ..systems.redoubt import Redoubt
from ..systems.sqlite import Sqlite
from ..usage import cpu_seconds, peak_mib

_FAN_OUT_RATE = 500


def costed_tpcb(primary: Redoubt, standby: Optional[Redoubt] = None, **options: object) -> Figures:
    """A TPC-B trial, with what it cost the primary's daemon."""
    wal_sizes: list[int] = []

    def glance() -> None:
        wal_sizes.append(primary.node.wal.stat().st_size)

    if standby:
        options["copy"] = standby.reader
    cpu = cpu_seconds(primary.process())
    figures = primary.tpcb(glance, **options)
    glance()
    # Work that the daemon has put off until after the trial counts too.
    primary.node.catch_up()
    cpu = cpu_seconds(primary.process()) - cpu
    commits = max(figures["commits"], 1)
    return figures | {"cpu": cpu / commits * 1e6, "wal": max(wal_sizes) / MIB,
                      "memory": peak_mib(primary.process())}


def _bare(run: Run, synchronous: str, **options: object) -> Case:
    database = Sqlite.bare(run, synchronous=synchronous)
    while True:
        figures = database.tpcb(lambda: None, **options)
        database.check()
        yield figures


def _served(run: Run, synchronous: str, with_standby: bool, tables: bool = False, guarded: bool = False,
            **options: object) -> Case:
    primary = Redoubt.primary(run, synchronous=synchronous)
    if guarded:
        primary.guard()
    standby = primary.follower(tables) if with_standby else None
    while True:
        figures = costed_tpcb(primary, standby, **options)
        if standby:
            primary.check(standby)
        else:
            primary.check()
            primary.restore()
        yield figures


@measure(simulated_too=True, rate="Commits/s", cpu="Primary's CPU a commit, µs", wal="Largest `-wal`, MiB",
         lag_worst="Lag at the end, ms")
def commit_rate(run: Run) -> None:
    """one saturated writer, with and without redoubt"""
    cases, seconds = {}, 3 * run.sizes.seconds
    for level in ("NORMAL", "FULL"):
        cases[f"bare SQLite, {level}"] = _bare(run, level, seconds=seconds)
        cases[f"redoubt, {level}"] = _served(run, level, with_standby=False, seconds=seconds)
        cases[f"redoubt and a standby, {level}"] = _served(run, level, with_standby=True, seconds=seconds)
    cases["redoubt and a table replica, NORMAL"] = _served(run, "NORMAL", with_standby=True, tables=True)
    run.interleave(cases)


_PAUSES = dict(write_p999="Writer's p99.9, ms", write_worst="Writer's worst, ms",
               read_p999="Reader's p99.9, ms", read_worst="Reader's worst, ms", wal="Largest `-wal`, MiB")


def _pauses(run: Run, seconds: float) -> None:
    options = dict(reader=True, seconds=seconds)
    run.interleave({"bare SQLite": _bare(run, "NORMAL", **options),
                    "redoubt": _served(run, "NORMAL", False, False, False, **options),
                    "redoubt, guarded": _served(run, "NORMAL", False, False, True, **options)})


@measure(_PAUSES, simulated_too=True)
def pauses(run: Run) -> None:
    """the slowest transactions of a saturated writer and of a reader beside it"""
    _pauses(run, 2 * run.sizes.seconds)


@measure(_PAUSES, added_flush=0.02)
def hard_disk_pauses(run: Run) -> None:
    """the same, with simulated 20 ms flushes"""
    _pauses(run, 4 * run.sizes.seconds)


@measure(cpu="Primary's CPU a commit, µs", memory="Primary's peak memory, MiB", rate="Commits/s")
def fan_out(run: Run) -> None:
    """the primary's cost with 1 to 8 standbys"""
    def trials(count: int) -> Case:
        primary = Redoubt.primary(run)
        standbys = [primary.follower() for _ in range(count)]
        while True:
            figures = costed_tpcb(primary, rate=_FAN_OUT_RATE, seconds=run.sizes.seconds * 2 / 3)
            primary.check(*standbys)
            yield figures

    run.interleave({counted(count, "standby"): trials(count) for count in run.sizes.standbys})
