"""How fast a follower works through transactions that it has missed."""

import json
import subprocess
import time
from collections import Counter
from datetime import datetime, timezone
from functools import partial
from typing import Callable

from harness.processes import tied_to_us

from ..bank import Bank
from ..run import Case, Run, measure
from ..sizes import GB
from ..systems.postgres import Postgres, releases
from ..systems.redoubt import Redoubt
from ..systems.site import Site

_ROWS_A_TRANSACTION = 4


def _repeats(run: Run) -> int:
    """The trials are short, so there are more of them."""
    return 2 * run.sizes.repeats - 1


def _catching_up(run: Run, make: Callable[[], Site], tables: bool, row_cache: bool = True) -> Case:
    """Each repeat has a follower of its own, so that one backlog serves them all."""
    primary = make()
    followers = [primary.follower(tables) for _ in range(_repeats(run))]
    primary.write_backlog(run.sizes.backlog // 10)  # Takes PostgreSQL past its full-page images.
    primary.sync(*followers)
    for follower in followers:
        follower.stop()
    primary.write_backlog(run.sizes.backlog)
    mark = primary.mark()
    if isinstance(primary, Redoubt):
        primary.node.catch_up()
    for follower in followers:
        if tables and isinstance(primary, Redoubt):
            primary.wait_decoded() if row_cache else primary.restart()
        seconds = follower.seconds_until_visible(mark, follower.start)
        primary.check(follower)
        follower.stop()
        yield {"rate": run.sizes.backlog / seconds, "seconds": seconds}


@measure(simulated_too=True, rate="Transactions/s", seconds="Seconds")
def catch_up(run: Run) -> None:
    """a standby that starts 100,000 transactions behind"""
    run.interleave({"redoubt": _catching_up(run, lambda: Redoubt.primary(run), tables=False),
                    **{name: _catching_up(run, partial(Postgres.primary, run, programs), tables=False)
                       for name, programs in releases().items()}}, _repeats(run))


@measure(rate="Transactions/s", seconds="Seconds")
def table_apply(run: Run) -> None:
    """the same for a table replica, with and without the source's row cache"""
    run.interleave({
        "redoubt": _catching_up(run, lambda: Redoubt.primary(run), tables=True),
        "redoubt, no row cache": _catching_up(run, lambda: Redoubt.primary(run), tables=True,
                                              row_cache=False),
        **{f"{name}, logical": _catching_up(
            run, partial(Postgres.primary, run, programs, wal_level="logical"), tables=True)
           for name, programs in releases().items()},
    }, _repeats(run))


@measure(rate="Rows/s")
def changes(run: Run) -> None:
    """`redoubt changes` writing TPC-B's rows to a file as JSON"""
    def trials() -> Case:
        primary = Redoubt.primary(run)
        primary.write_backlog(run.sizes.backlog // _ROWS_A_TRANSACTION)
        primary.node.catch_up()
        path = run.cluster.folder / "changes.jsonl"
        while True:
            with open(path, "w") as output:
                run.settle()
                start = time.monotonic()
                subprocess.run(tied_to_us(primary.node.cli_command("changes")), stdout=output, check=True)
                seconds = time.monotonic() - start
            with open(path) as lines:
                rows = [row for row in map(json.loads, lines) if row["op"] in ("insert", "update")]
            inserted = [row["new"] for row in rows if row["table"] == "history"]
            moved: Counter[int] = Counter()
            for row in inserted:
                moved[row["aid"]] += row["delta"]
            accounts = [row["new"] for row in rows if row["table"] == "accounts"]
            balances = {row["aid"]: row["abalance"] for row in accounts}
            assert len(inserted) == primary.transfers, f"{len(inserted)} of {primary.transfers} came"
            assert moved == Counter(balances), "the streamed balances are not the streamed transfers' sums"
            assert primary.query("SELECT sum(aid * abalance) FROM accounts") == [
                sum(aid * balance for aid, balance in balances.items())], "the streamed balances are wrong"
            yield {"rate": len(rows) / seconds}

    run.interleave({"redoubt": trials()})


@measure(seconds="Seconds to the first line")
def changes_since(run: Run) -> None:
    """`redoubt changes --since` on 1 GB, for the last of 100,000 transactions since the snapshot"""
    def trials() -> Case:
        primary = Redoubt.primary(run, bank=Bank.of_size(GB // run.sizes.shrink))
        wanted = run.sizes.backlog // 100
        primary.write_backlog(run.sizes.backlog - wanted)
        primary.node.catch_up()
        since = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        primary.write_backlog(wanted)
        command = tied_to_us(primary.node.cli_command("changes", "--since", since))
        while True:
            primary.restart()
            assert len(primary.node.snapshots()) == 1, "a later snapshot would shorten the way"
            run.settle()
            start = time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
                assert reader.stdout
                first = reader.stdout.readline()
                seconds = time.monotonic() - start
                tables = Counter(json.loads(line)["table"] for line in [first, *reader.stdout])
            assert reader.returncode == 0, f"changes exited {reader.returncode}"
            assert tables["history"] == wanted, f"{tables['history']} of {wanted} came"
            yield {"seconds": seconds}

    run.interleave({"redoubt": trials()})
