"""How starts and commands grow with the database and with its log."""

import time
from typing import Callable

from harness import execute, wait_until
from harness.database import insert_blobs
from harness.processes import run as run_command

from ..bank import Bank
from ..run import Case, Run, counted, measure
from ..sizes import GB, MB
from ..systems.redoubt import Redoubt


def _seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


@measure(seconds="Seconds", stop="Of which the stop")
def restart(run: Run) -> None:
    """from stopping a primary under --sync to its next acknowledged commit"""
    def trials(size: int) -> Case:
        primary = Redoubt.primary(run, "--sync", bank=Bank.of_size(size // run.sizes.shrink))
        standby = primary.standby("--sync")
        while True:
            primary.wait_in_sync(standby)
            primary.tpcb(transactions=100)
            run.settle()
            start = time.monotonic()
            stop = _seconds(primary.stop)
            figures = primary.handover(None, primary.start)
            waiting_for_the_driver = figures["action_at"] - (start + stop)
            primary.check(standby, whole=False)
            yield {"seconds": figures["first_write_at"] - start - waiting_for_the_driver, "stop": stop}

    run.interleave({"500 MB": trials(500 * MB), "5 GB": trials(5 * GB)})


@measure(status="`status`, s", verify="`verify`, s", changes="`changes --since`, s", log="`log`, s",
         restore="`restore`, s", restart="A restart, s", seed="Seeding, s")
def segments(run: Run) -> None:
    """each command on a log of 600 segments, and of 6,000"""
    def trials(count: int) -> Case:
        primary = Redoubt.primary(run, "--segment-size", "64KiB", bank=Bank(1), schema="CREATE TABLE load(x)")
        node = primary.node
        while len(node.segments()) <= count // run.sizes.shrink + 1:
            execute(node.db, "DELETE FROM load;" + insert_blobs("load", 500, 1000))
            node.catch_up()
        since = node.commits()[-1]["time"]
        wait_until(lambda: not node.status()["activity"], "its snapshot")
        while True:
            standby = primary.unseeded()
            yield {"status": _seconds(node.status), "verify": _seconds(lambda: node.cli("verify")),
                   "changes": _seconds(lambda: node.cli("changes", "--since", since)),
                   "log": _seconds(lambda: run_command([node.program, "log", node.data_dir]).expect(0)),
                   "restore": primary.restore()["seconds"], "restart": _seconds(primary.restart),
                   "seed": standby.seconds_until_visible(primary.mark(), standby.start)}
            standby.remove()
            node.cli("forget", standby.node.name)

    run.interleave({counted(count, "segment"): trials(count) for count in (600, 6000)})
