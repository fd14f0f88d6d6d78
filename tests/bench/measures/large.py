"""Large transactions and large databases."""

import time

from harness import execute, query
from harness.rows import audit_files

from ..bank import Bank
from ..run import Case, Run, counted, measure
from ..sizes import GB, GIB, MB, MIB
from ..systems.redoubt import Redoubt
from ..usage import evict, peak_mib
from .application import costed_tpcb

_SIZE_RATE = 1000


@measure(primary="Primary's peak, MiB", standby="Standby's peak, MiB", replica="Table replica's peak, MiB",
         seconds="Seconds until visible everywhere")
def large_transaction(run: Run) -> None:
    """peak memory for one 1 GiB transaction, and for a DELETE of 10 million rows"""
    def trial(before: Bank, statement: str, left: int, roles: list[str]) -> Case:
        primary = Redoubt.primary(run, bank=before)
        followers = {role: primary.follower(tables=role == "replica") for role in roles}
        start = time.monotonic()
        primary.execute(statement)
        primary.sync(*followers.values())
        figures = {"seconds": time.monotonic() - start}
        assert primary.query("SELECT count(*) FROM accounts") == [left]
        primary.compare(*followers.values())
        for role, site in {"primary": primary, **followers}.items():
            figures[role] = peak_mib(site.process())
            site.remove()
        yield figures

    inserted = Bank.of_size(GIB // run.sizes.shrink, noisy=True)
    deleted = 10_000_000 // run.sizes.shrink
    run.interleave({
        "INSERT of 1 GiB": trial(Bank(0), inserted.insert_accounts(), inserted.accounts, ["standby"]),
        # One row stays, so that SQLite cannot just empty the table.
        "DELETE of 10 million rows": trial(Bank(deleted + 1, blanks=0), "DELETE FROM accounts WHERE aid > 1",
                                           1, ["standby", "replica"]),
    }, repeats=1)


@measure(source="Source's peak, MiB", replica="Table replica's peak, MiB",
         audit="Peak of a standby with an audit log, MiB", seconds="Seconds until written everywhere")
def large_row(run: Run) -> None:
    """peak memory for a 200 MiB row that is inserted, updated beside its blob, and deleted"""
    def trial() -> Case:
        size, audit = 200 * MIB // run.sizes.shrink, run.cluster.folder / "audit"
        source = Redoubt.primary(run, bank=Bank(1), schema="CREATE TABLE files(hits, body)")
        readers = {"replica": source.follower(tables=True), "audit": source.standby("--audit-dir", audit)}
        seconds = 0.0
        for statement in (f"INSERT INTO files VALUES (0, randomblob({size}))", "UPDATE files SET hits = 1",
                          "DELETE FROM files"):
            start = time.monotonic()
            execute(source.path, statement)
            for reader in readers.values():
                reader.node.catch_up()
            seconds += time.monotonic() - start
            rows = "SELECT * FROM files"
            same = query(readers["replica"].path, rows) == query(source.path, rows)
            assert same, f"the replica differs after {statement}"
        assert sum(path.stat().st_size for path in audit_files(audit)) > size, "the audit log lacks the row"
        yield {"seconds": seconds} | {role: peak_mib(site.process())
                                      for role, site in {"source": source, **readers}.items()}

    run.interleave({"200 MiB": trial()}, repeats=1)


@measure(rate="Transactions/s")
def redo_pool(run: Run) -> None:
    """catch-up on 3 GiB with 1 to 16 workers, from a warm cache and from a cold one"""
    primary = Redoubt.primary(run, bank=Bank.of_size(3 * GIB // run.sizes.shrink))
    standby = primary.follower()
    options = standby.node.options
    backlog = run.sizes.backlog // 20

    def trials(workers: int, cold: bool) -> Case:
        while True:
            standby.stop()
            standby.node.options = [*options, "--redo-workers", str(workers)]
            standby.node.start().wait_healthy()
            primary.sync(standby)
            # Frozen and not stopped, since starting may read the database into the cache.
            standby.node.pause()
            primary.write_backlog(backlog)
            mark = primary.mark()
            primary.node.catch_up()
            primary.wait_checkpointed()
            if cold:
                evict(standby.path)
            seconds = standby.seconds_until_visible(mark, standby.node.resume)
            primary.check(standby, whole=False)
            yield {"rate": backlog / seconds}

    primary.compare(standby)  # Which also reads all of it into the cache.
    for cache in ("warm", "cold"):
        run.interleave({f"{cache}, {counted(workers, 'worker')}": trials(workers, cache == "cold")
                        for workers in run.sizes.redo_workers}, repeats=2 * run.sizes.repeats + 1)
    primary.compare(standby)


@measure(lag_median="Median lag, ms", lag_p99="p99 lag, ms", cpu="Primary's CPU a commit, µs",
         memory="Primary's peak, MiB", standby="Standby's peak, MiB")
def database_size(run: Run) -> None:
    """lag, cost of a commit and memory, from 100 MB to 10 GB"""
    sizes = {"100 MB": 100 * MB, "1 GB": GB, "10 GB": 10 * GB}
    # All are made first, so that no trial runs beside the making of another.
    primaries = {name: Redoubt.primary(run, bank=Bank.of_size(size // run.sizes.shrink), synchronous="FULL")
                 for name, size in sizes.items()}
    pairs = {name: (primary, primary.follower()) for name, primary in primaries.items()}

    def trials(primary: Redoubt, standby: Redoubt) -> Case:
        while True:
            figures = costed_tpcb(primary, rate=_SIZE_RATE, seconds=run.sizes.seconds * 2 / 3)
            primary.sync(standby)
            figures |= primary.lag(standby, run.sizes.seconds * 2 / 3)
            primary.check(standby, whole=False)
            for site in (primary, standby):
                site.wait_checkpointed()
            yield figures | {"standby": peak_mib(standby.process())}

    run.interleave({name: trials(*pair) for name, pair in pairs.items()})
    for primary, standby in pairs.values():
        primary.compare(standby)
