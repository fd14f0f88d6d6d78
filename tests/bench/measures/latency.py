"""One commit's way to a standby: how long it takes, and how many bytes."""

from functools import partial
from pathlib import Path
from typing import Callable, Optional

from ..run import Case, Run, counted, measure
from ..systems.dqlite import Dqlite
from ..systems.litestream import Litestream
from ..systems.postgres import Postgres, releases
from ..systems.redoubt import Redoubt
from ..systems.site import Site
from ..usage import bytes_received_from

_STEADY_RATE = 200
_TUNED = "10ms"


@measure(simulated_too=True, lag_median="Median, ms", lag_p99="p99, ms",
         whole_median="Median from the INSERT's start, ms")
def lag(run: Run) -> None:
    """from COMMIT's return until a standby's reader sees the row"""
    seconds = 2 * run.sizes.seconds

    def streaming(make: Callable[[], Site], tables: bool = False) -> Case:
        primary = make()
        standby = primary.follower(tables)
        while True:
            figures = primary.lag(standby, seconds)
            primary.check(standby)
            yield figures

    def litestream(interval: Optional[str]) -> Case:
        primary = Litestream(run, synchronous="FULL", interval=interval)
        copy = primary.follower()
        while True:
            figures = primary.lag(copy, seconds if interval else run.sizes.seconds)
            primary.compare(copy)
            with primary.paused():
                yield figures

    run.interleave({
        "redoubt": streaming(lambda: Redoubt.primary(run, synchronous="FULL")),
        **{name: streaming(partial(Postgres.primary, run, programs))
           for name, programs in releases().items()},
        **run.unless_simulated({"Litestream at 10 ms": litestream(_TUNED),
                                **({} if run.sizes.is_smoke else {"Litestream": litestream(None)})}),
        "redoubt, NORMAL": streaming(lambda: Redoubt.primary(run)),
        "redoubt, table replica": streaming(lambda: Redoubt.primary(run, synchronous="FULL"), tables=True),
    })


def _redoubt_pair(run: Run, *options: object) -> list[Site]:
    primary = Redoubt.primary(run, "--sync", *options)
    standby = primary.standby("--sync", *options)
    primary.wait_in_sync(standby)
    return [primary, standby]


def _postgres_pair(run: Run, programs: Path, **settings: str) -> list[Site]:
    primary = Postgres.primary(run, programs, None, **settings)
    standby = primary.follower()
    primary.require_standby()
    return [primary, standby]


@measure(simulated_too=True, rate="Commits/s", write_median="Median, ms", write_p99="p99, ms")
def sync(run: Run) -> None:
    """commits that wait until another node has flushed them"""
    def dqlite() -> list[Site]:
        return [Dqlite(run)]

    started: dict[Callable[[], list[Site]], list[Site]] = {}

    def trials(make: Callable[[], list[Site]], writers: int) -> Case:
        primary, *copies = started[make] = started.get(make) or make()
        while True:
            figures = primary.tpcb(writers=writers)
            primary.check(*copies)
            yield figures

    systems: dict[str, Callable[[], list[Site]]] = {
        "redoubt": partial(_redoubt_pair, run),
        **{name: partial(_postgres_pair, run, programs) for name, programs in releases().items()},
        **run.unless_simulated({"dqlite": dqlite})}
    run.interleave({f"{name}, {counted(writers, 'writer')}": trials(make, writers)
                    for writers in (1, 8) for name, make in systems.items()})


@measure(simulated_too=True, rate="Commits/s", write_p99="p99, ms", write_worst="Worst, ms",
         upkeep="Timed checkpoints or snapshots")
def sustained(run: Run) -> None:
    """one synchronous writer for 35 s, across a timed checkpoint or snapshot"""
    def upkeep_so_far(site: Site) -> int:
        if isinstance(site, Postgres):
            return site.checkpoints()
        assert isinstance(site, Redoubt)
        return site.node.log().count("took a snapshot")

    def trial(make: Callable[[], list[Site]]) -> Case:
        primary, standby = make()
        before = upkeep_so_far(primary)
        figures = primary.tpcb(seconds=35 / run.sizes.shrink)
        figures["upkeep"] = upkeep_so_far(primary) - before
        assert figures["upkeep"] or run.sizes.is_smoke, "no checkpoint or snapshot fell into the trial"
        primary.check(standby)
        standby.stop()
        primary.stop()
        yield figures

    run.interleave({"redoubt": trial(partial(_redoubt_pair, run, "--retain", "90s")),
                    **{name: trial(partial(_postgres_pair, run, programs, checkpoint_timeout="30s"))
                       for name, programs in releases().items()}}, repeats=1)


@measure(bytes="Bytes a transaction")
def shipping(run: Run) -> None:
    """bytes that a standby receives for each TPC-B transaction"""
    transactions = int(_STEADY_RATE * run.sizes.seconds * 2 / 3)

    def trial(primary: Site, copy: Site, counter: Callable[[], int]) -> dict[str, float]:
        before = counter()
        primary.tpcb(transactions=transactions, rate=_STEADY_RATE)
        primary.check(copy)
        shipped = counter() - before
        assert shipped > 0, "no bytes were counted"
        return {"bytes": shipped / transactions}

    def redoubt() -> Case:
        primary = Redoubt.primary(run)
        standby = primary.follower()
        while True:
            yield trial(primary, standby, lambda: bytes_received_from(primary.node.address))

    def postgres(programs: Path) -> Case:
        primary = Postgres.primary(run, programs)
        standby = primary.follower()
        # Each page's first change after a checkpoint logs all of it. Get those, and the splitting of full
        # pages, out of the way.
        primary.write_backlog(run.sizes.backlog // 5)
        primary.sync(standby)
        while True:
            yield trial(primary, standby, lambda: bytes_received_from(primary.address))

    def litestream() -> Case:
        primary = Litestream(run, interval=_TUNED)
        copy = primary.follower()
        while True:
            figures = trial(primary, copy, primary.shipped_bytes)
            with primary.paused():
                yield figures

    run.interleave({"redoubt": redoubt(),
                    **{name: postgres(programs) for name, programs in releases().items()},
                    "Litestream at 10 ms": litestream()})
