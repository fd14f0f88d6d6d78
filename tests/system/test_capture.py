"""Whatever an application does to its database reaches the standby, and the application notices nothing."""

import itertools
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from harness import (BANK, Workload, assert_same_pages, bank, connect, dump, execute, query, rounds, sample,
                     scalar, wait_until)
from harness.database import insert_blobs
from harness.settings import TSAN
from harness.trouble import SmallDisk

MIB = 1 << 20


def assert_captured(cluster, primary, *standbys):
    """The copies are equal because each commit was captured, not because a merge or a reseed mended them."""
    cluster.converge(primary, *standbys)
    assert not primary.events("gap")
    for standby in standbys:
        assert not standby.events("reseed")


@pytest.mark.parametrize("name", ["chinook.db", "sakila.db"])
def test_sample_database_under_several_writers(cluster, name):
    primary = cluster.primary(source=sample(name))
    pause = 0.02 if TSAN else 0.002  # The daemon must be able to catch up.
    writers = [cluster.random_writer(primary, seed, pause=pause, ddl=False) for seed in range(3)]
    standby = cluster.standby(primary)
    for writer in writers:
        writer.advance(rounds(100, 1000))
    for writer in writers:
        writer.stop()
    assert_captured(cluster, primary, standby)
    assert standby.status()["commits"] > 100
    standby.cli("verify")


@pytest.mark.parametrize("seed", range(rounds(8, 72)))
def test_random_schema_and_workload(cluster, seed):
    """Seeds walk through every page size, auto_vacuum mode and text encoding."""
    encoding = ["UTF-8", "UTF-16le", "UTF-8", "UTF-16be", "UTF-8"][seed % 5]
    primary = cluster.primary("--segment-size", "1MiB", schema=f"""
        PRAGMA page_size = {512 << seed % 8}; PRAGMA auto_vacuum = {seed % 3}; PRAGMA encoding = '{encoding}';
        CREATE TABLE first(a, b)""")
    standbys = [cluster.standby(primary, "--redo-workers", workers, name=f"w{workers}") for workers in (1, 8)]
    for part, checkpoint_every in enumerate((1000, 5)):
        setup = f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {checkpoint_every}"
        cluster.random_writer(primary, 2 * seed + part, count=120, pause=0, setup=setup).finish()
        assert_captured(cluster, primary, *standbys)
    assert scalar(standbys[1].db, "PRAGMA page_size") == 512 << seed % 8
    assert scalar(standbys[1].db, "PRAGMA integrity_check") == "ok"


def test_each_kind_of_statement(cluster):
    primary = cluster.primary(schema="PRAGMA auto_vacuum = INCREMENTAL; CREATE TABLE t(x)")
    standby = cluster.standby(primary)
    fill = insert_blobs("t", 300, 3000)
    scripts = [
        fill,
        "CREATE INDEX i ON t(length(x)); CREATE VIEW v AS SELECT 1; ALTER TABLE t RENAME COLUMN x TO y",
        f"BEGIN; SAVEPOINT s; {fill} ROLLBACK TO s; INSERT INTO t VALUES (1); COMMIT",
        f"PRAGMA cache_size = 2; BEGIN; {fill} UPDATE t SET y = randomblob(2000); COMMIT",
        f"PRAGMA cache_size = 2; BEGIN; {fill} ROLLBACK; INSERT INTO t VALUES (2)",
        f"PRAGMA cache_size = 2; BEGIN; {fill} SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT",
        "DELETE FROM t WHERE rowid % 2; PRAGMA incremental_vacuum",
        f"PRAGMA auto_vacuum = FULL; DELETE FROM t; {fill}",
        "PRAGMA auto_vacuum = NONE; VACUUM; ANALYZE; REINDEX",
        "PRAGMA user_version = 7; PRAGMA application_id = 9",
        "CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('a quick fox')",
        f"BEGIN; {fill} DELETE FROM t; COMMIT",
        "DROP VIEW v; DROP TABLE t; DROP TABLE words; VACUUM",
    ]
    for script in scripts:
        execute(primary.db, script)
        cluster.converge(primary, standby)
    assert_captured(cluster, primary, standby)


def test_uncommitted_pages_in_the_wal_are_never_shipped(cluster, pair):
    primary, standby = pair
    application = cluster.session(primary)
    for statement in ("PRAGMA cache_size = 2", "BEGIN", "UPDATE account SET filler = randomblob(2000)"):
        application.execute(statement)
    assert primary.wal.stat().st_size > MIB // 2
    cluster.converge(primary, standby)
    application.kill()
    bank.transfer(primary.db, "after")
    assert_captured(cluster, primary, standby)
    assert scalar(standby.db, "SELECT max(length(filler)) FROM account") == 200


@pytest.mark.parametrize("mode", ["PASSIVE", "FULL", "RESTART", "TRUNCATE"])
def test_application_checkpoints(cluster, pair, mode):
    primary, standby = pair
    with closing(connect(primary.db)) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        workload = Workload(db, seed=len(mode))
        for _ in range(rounds(40, 400)):
            workload.run(3)
            busy = db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()[0][0]
            assert not busy or mode == "PASSIVE"
    assert_captured(cluster, primary, standby)


def test_checkpoints_from_one_process_while_another_writes(cluster, pair):
    primary, standby = pair
    writer = cluster.bank_writer(primary, pause=0.001)
    with closing(connect(primary.db)) as db:
        for mode in ["PASSIVE", "FULL", "RESTART", "TRUNCATE"] * rounds(15, 150):
            writer.advance(2)
            db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
    writer.stop()
    assert_captured(cluster, primary, standby)
    assert bank.tokens(standby.db) == writer.acknowledged()


def test_application_that_closes_its_last_connection_after_each_commit(cluster, pair):
    primary, standby = pair
    for token in bank.names("short", 100):
        bank.transfer(primary.db, token)
    subprocess.run(["sqlite3", primary.db, "UPDATE account SET filler = 'shell'"], check=True)
    assert_captured(cluster, primary, standby)
    assert len(bank.tokens(standby.db)) == 100


def test_database_is_switched_to_wal_and_gains_nothing_else(cluster):
    primary = cluster.node("a")
    execute(primary.db, BANK)
    schema, rows = query(primary.db, "SELECT * FROM sqlite_schema"), dump(primary.db)
    primary.start().wait_writable()
    assert "WAL" in primary.log()
    assert scalar(primary.db, "PRAGMA journal_mode") == "wal"
    assert (query(primary.db, "SELECT * FROM sqlite_schema"), dump(primary.db)) == (schema, rows)


def test_application_cannot_leave_wal_mode_under_the_daemon(cluster, pair):
    primary, standby = pair
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        execute(primary.db, "PRAGMA journal_mode = DELETE", timeout=0)
    bank.transfer(primary.db, "after")
    assert_captured(cluster, primary, standby)


def test_growth_past_the_lock_byte_page_and_back(cluster):
    """SQLite never uses the page at 1 GiB, so it is in the file but never in the -wal."""
    primary = cluster.primary(schema=f"""
        PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL; PRAGMA synchronous = OFF;
        CREATE TABLE t(x); {insert_blobs("t", 1010, MIB, "zeroblob")}""")
    standby = cluster.standby(primary)
    lock_byte_page = (1 << 30) // 65536 + 1
    assert scalar(standby.db, "PRAGMA page_count") < lock_byte_page
    execute(primary.db, insert_blobs("t", 10, MIB) * 2)
    assert_captured(cluster, primary, standby)
    assert scalar(standby.db, "PRAGMA page_count") > lock_byte_page
    standby.kill()
    standby.start()
    execute(primary.db, "DELETE FROM t WHERE rowid > 1010")
    standby.catch_up()
    assert scalar(standby.db, "PRAGMA page_count") == scalar(primary.db, "PRAGMA page_count") < lock_byte_page
    standby.cli("verify")
    assert not standby.events("reseed")


@pytest.mark.alone
@pytest.mark.parametrize("standby_is", ["running", "frozen"])
def test_100000_commits_with_no_busy_timeout(cluster, standby_is):
    primary = cluster.primary(schema="CREATE TABLE t(id INTEGER PRIMARY KEY, x)")
    standby = cluster.standby(primary)
    if standby_is == "frozen":
        standby.pause()
    largest_wal = 0
    with closing(connect(primary.db, timeout=0)) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        for number in range(100_000):
            db.execute("INSERT INTO t(x) VALUES (?)", (f"row {number}",))
            if number % 100 == 99:
                largest_wal = max(largest_wal, primary.wal.stat().st_size)
    if not TSAN:  # The bound needs a daemon that is faster than the writer, which is not instrumented.
        assert largest_wal < 360 * MIB  # It has restarted: the commits come to 400 MiB.
    standby.resume()
    assert_captured(cluster, primary, standby)
    assert standby.wal.stat().st_size < 32 * MIB


def test_long_reader_on_the_primary_delays_nothing(cluster, pair):
    primary, standby = pair
    reader = cluster.session(primary)
    reader.execute("BEGIN")
    assert reader.execute("SELECT transfers FROM counter") == [(0,)]
    cluster.bank_writer(primary, count=1500, pause=0, timeout=0).finish()
    assert_captured(cluster, primary, standby)
    assert reader.execute("SELECT transfers FROM counter") == [(0,)]


@pytest.mark.skipif(TSAN, reason="it needs 8 MiB captured and backfilled within the gate's half second")
def test_long_wal_is_restarted_under_long_transactions_and_shrinks_again(cluster):
    """Back to back, they leave no moment for the brief gate. The long one comes at an eighth of the disk."""
    SmallDisk(cluster, "a", 3072)
    primary = cluster.primary(schema=f"""
        PRAGMA page_size = 65536; CREATE TABLE t(x); {insert_blobs("t", 8, MIB, "zeroblob")}""")
    standby = cluster.standby(primary)
    letters = itertools.cycle("ab")

    def salts():
        with open(primary.wal, "rb") as wal:
            return wal.read(24)[16:]

    with closing(connect(primary.db, timeout=0)) as db:
        def rewrite(think):
            db.execute("BEGIN")
            db.execute("UPDATE t SET x = ?", (next(letters) * MIB,))
            time.sleep(think)
            db.execute("COMMIT")

        db.execute("PRAGMA synchronous = OFF")
        with closing(connect(primary.db)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM t")
            while primary.wal.stat().st_size < 512 * MIB:
                rewrite(think=0)
        first = salts()
        while salts() == first:
            assert primary.wal.stat().st_size < 1536 * MIB
            rewrite(think=0.2)
    wait_until(lambda: primary.wal.stat().st_size <= 64 * MIB, "the -wal to shrink")
    assert_captured(cluster, primary, standby)
    primary.kill()
    assert_same_pages(primary.db, standby.db)
