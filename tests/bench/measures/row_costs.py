"""Small changes to large rows, schemas and databases, whose cost should follow the change."""

import os
import sqlite3
import statistics
import time
from contextlib import closing
from typing import Callable

from harness import connect, dump, query

from ..bank import Bank
from ..run import Case, Figures, Run, measure
from ..sizes import MB, MIB
from ..systems.redoubt import Redoubt
from ..systems.sqlite import Sqlite
from ..usage import cpu_seconds, evict

Work = Callable[[sqlite3.Connection], object]

_LAST_MARK = "SELECT coalesce(max(id), 0) FROM marks"
_FILES = "CREATE TABLE files(id INTEGER PRIMARY KEY, hits, body)"
_FILL_COMMITS = 64


def _timed_to_replica(primary: Redoubt, replica: Redoubt, works: list[Work]) -> Figures:
    """Does each work, and waits until the replica shows it. Times are medians, and CPU is the mean."""
    with closing(connect(primary.path)) as db, closing(connect(replica.path, "ro")) as copy:
        db.execute("PRAGMA synchronous = NORMAL")
        (mark,), = db.execute(_LAST_MARK)
        copy.execute(_LAST_MARK).fetchall()
        primary.run.settle()
        cpu = {"source_cpu": primary.process(), "replica_cpu": replica.process()}
        before = {name: cpu_seconds(process) for name, process in cpu.items()}
        own, whole = [], []
        for mark, work in enumerate(works, mark + 1):
            start = time.monotonic()
            work(db)
            own.append(time.monotonic() - start)
            db.execute("INSERT INTO marks VALUES (?)", (mark,))
            while copy.execute(_LAST_MARK).fetchall() != [(mark,)]:
                assert time.monotonic() < start + primary.patience, "the replica never showed the change"
                time.sleep(replica.poll_seconds)
            whole.append(time.monotonic() - start)
    return {"own": statistics.median(own) * 1e3, "ms": statistics.median(whole) * 1e3} | {
        name: (cpu_seconds(process) - before[name]) / len(works) * 1e3 for name, process in cpu.items()}


def _statement(sql: str) -> Work:
    return lambda db: db.execute(sql)


def _wal_bytes(run: Run, schema: str, work: Work) -> int:
    """What bare SQLite writes to a `-wal` that is never checkpointed."""
    database = Sqlite(run, run.cluster.folder / f"{run.name('sqlite')}.db", Bank(1))
    database.generate(schema)
    with closing(connect(database.path)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0")
        work(db)
        return os.path.getsize(f"{database.path}-wal")


@measure(log="Log, MiB", wal="`-wal`, MiB", share="Log, % of the `-wal`",
         ms="Until a table replica has all, ms")
def blob_changes(run: Run) -> None:
    """log written for small changes to a row with a large blob"""
    piece = 8 * MIB // _FILL_COMMITS // run.sizes.shrink

    def count_hits(db: sqlite3.Connection) -> None:
        for _ in range(200):
            db.execute("UPDATE files SET hits = hits + 1")

    def fill(db: sqlite3.Connection) -> None:
        for number in range(_FILL_COMMITS):
            with db.blobopen("files", "body", 1) as blob:
                blob.seek(number * piece)
                blob.write(os.urandom(piece))

    def trials(body: str, work: Work) -> Case:
        schema = f"{_FILES}; INSERT INTO files VALUES (1, 1000, {body})"
        wal = _wal_bytes(run, schema, work)
        while True:
            primary = Redoubt.primary(run, bank=Bank(1), schema=schema)
            replica = primary.follower(tables=True)
            before = primary.logged_bytes()
            figures = _timed_to_replica(primary, replica, [work])
            log = primary.logged_bytes() - before
            assert dump(replica.path, ["files"]) == dump(primary.path, ["files"]), "the replica differs"
            for site in (replica, primary):
                site.remove()
            yield figures | {"log": log / MIB, "wal": wal / MIB, "share": 100 * log / wal}

    run.interleave({
        "200 updates beside 1 MiB": trials(f"randomblob({MIB // run.sizes.shrink})", count_hits),
        "8 MiB filled in 64 commits": trials(f"zeroblob({piece * _FILL_COMMITS})", fill)})


_COLUMNS = dict(ms="Until a table replica shows it, ms", own="Of which the statement, ms",
                source_cpu="Source's CPU, ms", replica_cpu="Replica's CPU, ms")


@measure(_COLUMNS)
def wide_schema(run: Run) -> None:
    """one change to one of 2,000 tables"""
    tables = max(2000 // run.sizes.shrink, 2)

    def trials(definition: str, change: str, count: int) -> Case:
        schema = "".join(f"CREATE TABLE t{number}({definition.format(parent=max(number - 1, 0))});"
                         f"INSERT INTO t{number}(x) VALUES (1);" for number in range(tables))
        primary = Redoubt.primary(run, bank=Bank(1), schema=f"BEGIN; {schema} COMMIT")
        replica = primary.follower(tables=True)
        table = f"t{tables // 2}"
        while True:
            changes = [change.format(table=table, column=run.name("c")) for _ in range(count)]
            figures = _timed_to_replica(primary, replica, list(map(_statement, changes)))
            assert dump(replica.path, [table]) == dump(primary.path, [table]), "the replica differs"
            yield figures

    run.interleave({
        "ADD COLUMN, with foreign keys": trials("id INTEGER PRIMARY KEY, x REFERENCES t{parent}",
                                                "ALTER TABLE {table} ADD COLUMN {column}", 5),
        "INSERT, with AUTOINCREMENT": trials("id INTEGER PRIMARY KEY AUTOINCREMENT, x",
                                             "INSERT INTO {table}(x) VALUES (2)", 100)})


@measure(_COLUMNS)
def cold_delete(run: Run) -> None:
    """deleting a row with 1.2 KB of indexed text from 1.5 GB, none of it in the page cache"""
    def trials() -> Case:
        # Such a key overflows in the index but not in the table, so the freed page belongs to no row.
        schema = ("CREATE TABLE notes(body); CREATE INDEX by_body ON notes(body);"
                  + "INSERT INTO notes VALUES (hex(randomblob(600)));" * (run.sizes.repeats + 100))
        primary = Redoubt.primary(run, bank=Bank.of_size(1500 * MB // run.sizes.shrink), schema=schema)
        replica = primary.standby("--tables", "--include", "notes,marks")
        delete = _statement("DELETE FROM notes WHERE rowid = (SELECT min(rowid) FROM notes)")
        while True:
            primary.restart()  # It forgets what earlier trials taught it.
            primary.sync(replica)
            primary.wait_checkpointed()
            for path in (primary.path, *primary.node.snapshots()):
                evict(path)
            figures = _timed_to_replica(primary, replica, [delete])
            rows = "SELECT rowid, body FROM notes ORDER BY 1"
            assert query(replica.path, rows) == query(primary.path, rows), "the replica differs"
            yield figures

    run.interleave({"redoubt": trials()})
