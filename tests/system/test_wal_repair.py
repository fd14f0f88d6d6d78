"""Frames that SQLite before 3.50.2 leaves without checksums are mended, and damaged ones never."""

import os
import random
import select
import shutil
import signal
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from harness import assert_same_pages, pages, scalar
from harness.database import insert_blobs, is_writable
from harness.settings import PATIENCE

UNSUMMED = f"""
    INSERT INTO t VALUES (0); PRAGMA cache_size = 2; BEGIN; {insert_blobs("t", 50, 3000)}
    SAVEPOINT part; {insert_blobs("t", 200, 300)} UPDATE t SET x = randomblob(300) WHERE rowid > 150;
    ROLLBACK TO part; COMMIT; INSERT INTO t VALUES (1)"""


def pages_after_recovery(node, folder):
    """What SQLite would make of the files if every process died now."""
    copy = Path(tempfile.mkdtemp(dir=folder)) / node.db.name
    for file in (node.wal, node.db):
        shutil.copy(file, copy.parent)
    with suppress(sqlite3.DatabaseError):
        return pages(copy)


def write_unsummed(application, primary):
    for statement in UNSUMMED.split(";"):
        application.execute(statement)
    wal = primary.wal.read_bytes()
    if not any(wal[at + 8:at + 24] == bytes(16) for at in range(32, len(wal), 4120)):
        pytest.skip("this SQLite writes every checksum")


@pytest.fixture
def primary(cluster):
    return cluster.primary(schema="CREATE TABLE t(x)")


@pytest.mark.parametrize("ending", ["stop", "kill", "late start", "crash while mending", "switchover"])
def test_frames_without_checksums_survive_the_daemon(cluster, primary, ending):
    standby = cluster.standby(primary)
    down = ending in ("late start", "crash while mending")
    primary.stop() if down else primary.pause()
    application = cluster.session(primary)
    write_unsummed(application, primary)
    for _ in range(3 if ending == "crash while mending" else 0):
        primary.start(wait=False, env={"REDOUBT_CRASH_AT": "frame-mended"})
        assert primary.process.wait() == -9
    primary.start() if down else primary.resume()
    application.close()
    standby.cli("promote") if ending == "switchover" else standby.catch_up()
    primary.kill() if ending in ("kill", "switchover") else primary.stop()
    assert scalar(primary.db, "PRAGMA integrity_check") == "ok"
    assert_same_pages(standby.db, primary.db)
    assert is_writable(primary.db) == (ending != "switchover")


def test_a_shipped_commit_is_recoverable_while_a_reader_delays_the_repair(cluster, primary):
    standby = cluster.standby(primary)
    application, reader = cluster.session(primary), cluster.session(primary)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM t")
    primary.pause()
    write_unsummed(application, primary)
    primary.resume()
    for value in range(4):
        standby.catch_up()
        assert pages_after_recovery(primary, cluster.folder) == pages(standby.db)
        if value == 2:
            primary.kill()
        application.execute("INSERT INTO t VALUES (?)", [value])
        if value == 2:
            primary.start()


def test_frames_without_checksums_are_mended_in_a_backlog(cluster, primary):
    """Such a backlog is partly captured inside the gate, just before a checkpoint."""
    standby = cluster.standby(primary)
    application = cluster.session(primary)
    primary.pause()
    application.execute("CREATE TABLE bulk(x)")
    for _ in range(24):
        application.execute(insert_blobs("bulk", 250, 4000))
    write_unsummed(application, primary)
    application.execute("DELETE FROM bulk WHERE rowid BETWEEN 20 AND 150")
    primary.resume()
    standby.catch_up()
    primary.kill()
    assert pages_after_recovery(primary, cluster.folder) == pages(standby.db)


@pytest.mark.parametrize("before", ["nothing", "unsummed frames", "a delayed repair"])
def test_a_damaged_frame_is_neither_mended_nor_shipped(cluster, primary, before):
    standby = cluster.standby(primary)
    application, reader = cluster.session(primary), cluster.session(primary)
    application.execute("CREATE TABLE small(x)")
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM t")
    primary.pause()
    if before != "nothing":
        write_unsummed(application, primary)
        application.execute("INSERT INTO t VALUES (2)")
    if before == "a delayed repair":
        primary.resume()
        standby.catch_up()
        primary.pause()
    application.execute("INSERT INTO small VALUES ('good value')")
    at = primary.wal.read_bytes().index(b"good value")
    with open(primary.wal, "r+b") as wal:
        wal.seek(at)
        wal.write(b"evil")
    damaged = primary.wal.read_bytes()
    primary.resume()
    primary.wait_problem("is not what SQLite committed")
    primary.process.stop()
    primary.start(wait=False)
    primary.wait_problem("is not what SQLite committed")
    assert primary.wal.read_bytes() == damaged
    assert b"evil value" not in pages(standby.db)


def test_a_wiped_frame_header_is_not_taken_for_a_missing_checksum(cluster, primary):
    primary.stop()
    application = cluster.session(primary)
    for statement in ("INSERT INTO t VALUES (1)", "PRAGMA wal_checkpoint(TRUNCATE)",
                      "INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)"):
        application.execute(statement)
    with open(primary.wal, "r+b") as wal:
        wal.seek(32)
        wal.write(bytes(24))
    primary.start(wait=False)
    primary.wait_problem("frame 1 ", "is not what SQLite committed")


def test_frames_are_mended_under_a_running_application(cluster, primary):
    standby = cluster.standby(primary)
    application, reader = cluster.session(primary), cluster.session(primary)
    choices = random.Random(1)
    for _ in range(40):
        reading = choices.random() < 0.5
        if reading:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM t")
        for statement in f"DELETE FROM t; {UNSUMMED}; {UNSUMMED}".split(";"):
            application.execute(statement)
        if reading:
            reader.execute("COMMIT")
    standby.catch_up()
    primary.kill()
    assert pages_after_recovery(primary, cluster.folder) == pages(standby.db)
    assert "is not what SQLite committed" not in primary.log()


def keeper_of(node):
    children = Path(f"/proc/{node.process.pid}/task/{node.process.pid}/children").read_text().split()
    keeper, = (pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "wal-keeper\n")
    return int(keeper)


@pytest.mark.parametrize("first_back", ["application", "daemon", "daemon, no keeper", "stopped daemon"])
def test_commits_survive_a_frozen_daemon_that_is_killed(cluster, primary, first_back):
    """The application has closed the database, so alone it would have left no -wal."""
    primary.pause()
    application = cluster.session(primary)
    write_unsummed(application, primary)
    application.close()
    keeper = os.pidfd_open(keeper_of(primary))
    if first_back not in ("application", "daemon"):
        signal.pidfd_send_signal(keeper, signal.SIGKILL)
    primary.kill()
    if first_back != "daemon":
        assert select.select([keeper], [], [], PATIENCE)[0], "the keeper stays"
    os.close(keeper)
    if first_back != "application":
        primary.start(wait=False).wait_log("is node")
        primary.stop() if first_back == "stopped daemon" else primary.catch_up()
    assert scalar(primary.db, "SELECT count(*) FROM t") == 52
    assert scalar(primary.db, "PRAGMA integrity_check") == "ok"
