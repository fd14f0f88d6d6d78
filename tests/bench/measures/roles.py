"""How long writes stop when the primary moves."""

import random
import time
from pathlib import Path
from typing import Callable

from harness.archives import Archive
from harness.etcd import Etcd

from ..bank import Bank
from ..run import Case, Figures, Run, measure
from ..sizes import GIB, MB
from ..systems.dqlite import Dqlite
from ..systems.postgres import Postgres, releases
from ..systems.redoubt import Redoubt
from .archiving import start_store


def _since_action(figures: Figures) -> float:
    return figures["first_write_at"] - figures["action_at"]


@measure(ms="To the first write, ms")
def promotion(run: Run) -> None:
    """from the command that forces a promotion to the first write"""
    def redoubt() -> Case:
        primary = Redoubt.primary(run, synchronous="FULL")
        while True:
            standby = primary.follower()
            primary.write_backlog(run.sizes.backlog // 100)
            primary.check(standby)
            primary.node.kill()
            figures = standby.handover(None, lambda: standby.node.cli("promote", "--force"))
            standby.transfers = primary.transfers
            standby.check()
            primary = standby
            yield {"ms": _since_action(figures) * 1000}

    def postgres(programs: Path) -> Case:
        primary = Postgres.primary(run, programs)
        while True:
            standby = primary.follower()
            primary.write_backlog(run.sizes.backlog // 100)
            primary.check(standby)
            primary.kill()
            figures = standby.handover(None, standby.promote)
            standby.transfers = primary.transfers
            standby.check()
            primary = standby
            yield {"ms": _since_action(figures) * 1000}

    run.interleave({"redoubt": redoubt(),
                    **{name: postgres(programs) for name, programs in releases().items()}})


@measure(ms="Pause in writes, ms")
def switchover(run: Run) -> None:
    """from the last write on the old primary to the first on the new"""
    pairs = []

    def trials(size: int) -> Case:
        primary = Redoubt.primary(run, bank=Bank.of_size(size // run.sizes.shrink))
        standby = primary.follower()
        pairs.append((primary, standby))
        while True:
            figures = standby.handover(primary, lambda: standby.node.cli("promote"))
            primary, standby = standby, primary
            primary.check(standby, whole=False)
            yield {"ms": (figures["first_write_at"] - figures["last_write_at"]) * 1000}

    run.interleave({"10 MB": trials(10 * MB), "1 GiB": trials(GIB)}, 2 * run.sizes.repeats - 1)
    for first, second in pairs:
        first.compare(second)


@measure(seconds="To the first write, s")
def failover(run: Run) -> None:
    """from kill -9 of the leader to the first write on the next"""
    def etcd() -> list[object]:
        return [*Etcd(run.cluster).options(2), "--min-in-sync", 0]

    def bucket() -> list[object]:
        return Archive(run.cluster, start_store(run)).failover(2)

    def redoubt(arbiter: Callable[[], list[object]]) -> Case:
        # One writer stands for the application on both nodes, so it must not wait for the killed daemon.
        options = [*arbiter(), "--sync-timeout", "1s"]
        primary = Redoubt.primary(run, *options)
        standby = primary.standby(*options)
        while True:
            primary.wait_in_sync(standby)
            primary.tpcb(transactions=10)
            time.sleep(random.uniform(2, 2.5))  # A standby that has just started may not stand.
            figures = standby.handover(primary, primary.node.kill)
            standby.transfers = primary.transfers
            primary, standby = standby, primary
            standby.start()
            primary.wait_in_sync(standby)
            primary.check(standby)
            yield {"seconds": _since_action(figures)}

    def dqlite() -> Case:
        cluster = Dqlite(run)
        while True:
            cluster.tpcb(transactions=10)
            leader = cluster.leader()
            figures = cluster.handover(cluster, cluster.servers[leader].kill)
            cluster.check()
            cluster.start_node(leader)
            yield {"seconds": _since_action(figures)}

    run.interleave({"redoubt, 2 s lease": redoubt(etcd), "redoubt, by a bucket": redoubt(bucket),
                    "dqlite": dqlite()})
