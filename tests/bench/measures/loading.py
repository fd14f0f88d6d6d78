"""A writer that outruns the daemon."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import connect, scalar
from harness.database import insert_blobs

from ..bank import Bank
from ..run import Case, Figures, Run, measure
from ..sizes import GIB, MB, MIB
from ..systems.redoubt import Redoubt
from ..systems.sqlite import Sqlite

_ROW_BYTES = 1000


def _load(database: Sqlite, batches: int, rows: int) -> Figures:
    def write() -> None:
        with closing(connect(database.path, timeout=0)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            for _ in range(batches):
                db.execute(insert_blobs("load", rows, _ROW_BYTES))

    with closing(connect(database.path)) as reader, ThreadPoolExecutor(1) as pool:
        reader.execute("CREATE TABLE load(x)")
        database.run.settle()
        start, reads, wal = time.monotonic(), [0.0], 0
        writer = pool.submit(write)
        while not writer.done():
            time.sleep(0.002)
            before = time.monotonic()
            reader.execute("SELECT * FROM branches").fetchall()
            reads.append(time.monotonic() - before)
            wal = max(wal, database.path.with_name(f"{database.path.name}-wal").stat().st_size)
        seconds = time.monotonic() - start
        writer.result()
    assert scalar(database.path, "SELECT count(*) FROM load") == batches * rows
    return {"rate": batches * rows * _ROW_BYTES / MB / seconds, "wal": wal / MIB,
            "read_worst": max(reads) * 1e3, "waiting": 100 * sum(reads) / seconds}


@measure(simulated_too=True, rate="MB/s", wal="Largest `-wal`, MiB", read_worst="Reader's worst, ms",
         waiting="Reader's time in queries, %")
def bulk_load(run: Run) -> None:
    """3 GiB of random rows, in transactions that follow each other without a pause"""
    def trial(served: bool, batch_bytes: int) -> Case:
        database = Redoubt.primary(run, bank=Bank(1)) if served else Sqlite.bare(run, Bank(1))
        total = 3 * GIB // run.sizes.shrink
        figures = _load(database, max(total // batch_bytes, 1), min(batch_bytes, total) // _ROW_BYTES)
        if isinstance(database, Redoubt):
            database.node.catch_up()
            database.node.cli("verify")
            database.remove()
        else:
            database.path.unlink()
        yield figures

    run.interleave({f"{name}, {size} MB each": trial(name == "redoubt", size * MB)
                    for size in (1, 50) for name in ("bare SQLite", "redoubt")}, repeats=1)
