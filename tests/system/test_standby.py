"""Seeding, following, reading and fencing a standby."""

import shutil
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from harness import BANK, assert_same_pages, bank, connect, execute, rounds, scalar, wait_until
from harness.database import insert_blobs, is_writable
from harness.node import lsa_key


def test_new_database_and_a_copy_of_another_name(cluster):
    primary = cluster.primary()
    standby = cluster.node("b", "--follow", primary.address, db=cluster.folder / "copy.db")
    standby.db.touch()
    standby.start().catch_up()
    execute(primary.db, "CREATE TABLE t(x); INSERT INTO t VALUES ('hello')")
    cluster.converge(primary, standby)
    assert scalar(standby.db, "SELECT x FROM t") == "hello"


def test_commit_arrives_without_being_asked_for(pair):
    primary, standby = pair
    bank.transfer(primary.db, "pushed")
    wait_until(lambda: bank.tokens(standby.db) == {"pushed"}, "the commit to show")


def test_several_standbys_seed_while_the_application_writes(cluster):
    primary = cluster.primary("--segment-size", "256KiB",
                              schema=BANK + "CREATE TABLE bulk(x);" + insert_blobs("bulk", 2000, 10_000))
    writer = cluster.bank_writer(primary, timeout=0, memo_bytes=2000)
    writer.advance(300)
    standbys = [cluster.standby(primary, name=name, wait=False) for name in "bcd"]
    for standby in standbys:
        standby.catch_up()
        cluster.bank_reader(standby).advance(2)
        assert standby.events("seed")
    writer.stop()
    cluster.converge(primary, *standbys)
    assert {entry["node"] for entry in primary.status()["followers"] if entry["connected"]} == set("bcd")


def test_archives_are_the_same_bytes_on_every_node(cluster):
    primary = cluster.primary("--segment-size", "64KiB", schema=BANK)
    standby = cluster.standby(primary, "--segment-size", "1MiB")
    bank.transfer(primary.db, *bank.names("t", 100), memo_bytes=4000)
    cluster.converge(primary, standby)
    archives = standby.segments()[:-1]
    assert len(archives) > 3
    for archive in archives:
        assert archive.read_bytes() == (primary.data_dir / "log" / archive.name).read_bytes()


def test_standby_started_before_its_primary(cluster):
    cluster.primary(name="key-maker").stop()
    primary = cluster.node("a")
    execute(primary.db, BANK)
    standby = cluster.node("b", "--follow", primary.address).start(wait=False)
    standby.wait_problem(primary.address)
    primary.start()
    cluster.converge(primary, standby)
    standby.wait_healthy()


@pytest.mark.parametrize("workers", [1, 8])
def test_readers_never_see_a_wrong_total_across_kills(cluster, workers):
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary, "--redo-workers", workers)
    writer = cluster.bank_writer(primary, pause=0.001)
    readers = [cluster.bank_reader(standby), cluster.bank_reader(standby, reconnect=True)]
    for _ in range(rounds(15, 100)):
        for reader in readers:
            reader.advance(2)
        standby.kill()
        writer.advance(10)
        standby.start(wait=False)
    writer.stop()
    cluster.converge(primary, standby)
    for reader in readers:
        reader.stop()
    assert not standby.events("reseed")


def test_long_reader_keeps_its_view_while_the_standby_goes_on(cluster, pair):
    primary, standby = pair
    with closing(connect(standby.db)) as reader:
        reader.execute("BEGIN")
        assert bank.audit(reader) == 0
        cluster.bank_writer(primary, count=500, pause=0, memo_bytes=10_000).finish()
        execute(primary.db, "VACUUM")
        cluster.converge(primary, standby)
        reader.execute("PRAGMA shrink_memory")
        assert bank.audit(reader) == 0
        reader.execute("COMMIT")
        assert bank.audit(reader) == 500


@pytest.mark.parametrize("daemon", ["running", "stop", "kill"])
def test_standby_refuses_local_writes(cluster, pair, daemon):
    primary, standby = pair
    execute(primary.db, "VACUUM")  # It rewrites the header that holds the fence.
    standby.catch_up()
    if daemon != "running":
        getattr(standby, daemon)()
    for statement in ("DELETE FROM account", "CREATE TABLE t(x)", "PRAGMA user_version = 1", "VACUUM",
                      "PRAGMA journal_mode = DELETE; DELETE FROM account"):
        with pytest.raises(sqlite3.OperationalError, match="readonly|locked"):
            execute(standby.db, statement, timeout=0.1)
    assert_same_pages(primary.db, standby.db)
    if daemon != "running":
        standby.start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)


def test_release_makes_a_backup_and_a_stopped_standby_ordinary(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, "kept")
    standby.catch_up()
    backup = cluster.folder / "backup.db"
    with closing(connect(standby.db)) as source, closing(connect(backup)) as target:
        source.backup(target)
    cluster.redoubt("release", standby.db, code=1)
    assert not is_writable(standby.db)
    standby.stop()
    for path in (backup, standby.db):
        cluster.redoubt("release", path)
        bank.transfer(path, "local")
        assert bank.tokens(path) == {"kept", "local"}
        assert scalar(path, "PRAGMA integrity_check") == "ok"


def test_released_file_is_not_overwritten_by_its_old_command_line(cluster, pair):
    primary, standby = pair
    standby.stop()
    cluster.redoubt("release", standby.db)
    bank.transfer(standby.db, "local")
    standby.refusal()
    assert bank.tokens(standby.db) == {"local"}


def test_either_daemon_restarts_and_resumes(cluster, pair):
    primary, standby = pair
    for number, node in enumerate([standby, primary, primary, standby]):
        bank.transfer(primary.db, f"t{number}")
        node.restart()
        primary.wait_writable()
        cluster.converge(primary, standby)
    assert not primary.events("gap") and not standby.events("reseed")


def test_sigterm_ships_what_is_committed(cluster, pair):
    primary, standby = pair
    primary.pause()
    bank.transfer(primary.db, *bank.names("late", 200))
    primary.stop()
    wait_until(lambda: len(bank.tokens(standby.db)) == 200, "the last commits to show")


def test_sigterm_says_when_a_standby_was_left_behind(pair):
    primary, standby = pair
    standby.pause()
    bank.transfer(primary.db, "late")
    before = primary.log()
    primary.process.stop()
    assert "standby b" in primary.log()[len(before):]


def test_status_follows_progress_and_silence(cluster):
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary, "--redo-workers", 3)
    start = primary.status()["flushed_lsa"]
    bank.transfer(primary.db, *bank.names("t", 50))
    standby.catch_up()
    status = standby.wait_for(lambda now: now["healthy"] and now["lag_bytes"] == 0, "to have no lag")
    assert (status["role"], status["state"], status["epoch"]) == ("standby", "standby", 1)
    assert lsa_key(start) < lsa_key(status["applied_lsa"]) <= lsa_key(status["flushed_lsa"])
    assert lsa_key(status["applied_lsa"]) <= lsa_key(status["min_unapplied_lsa"])
    assert len(status["redo_workers"]) == 3 and sum(worker["applied"]
                                                    for worker in status["redo_workers"]) > 50
    assert (primary.status()["role"], primary.status()["state"]) == ("primary", "active")

    standby.pause()
    bank.transfer(primary.db, "unseen")
    wait_until(lambda: primary.follower("b")["lag_seconds"] > 1, "the primary to see lag")
    assert primary.follower("b")["lag_bytes"] > 0
    standby.resume()
    standby.catch_up()

    primary.pause()
    standby.wait_problem(primary.address)
    assert standby.status()["lag_seconds"] > 1
    primary.resume()
    standby.wait_healthy()


def test_wait_for_an_lsa_and_its_timeout(pair):
    primary, standby = pair
    bank.transfer(primary.db, "first")
    primary.catch_up()
    standby.cli("wait", "--lsa", primary.status()["flushed_lsa"])
    assert bank.tokens(standby.db) == {"first"}
    assert standby.cli("wait", "--lsa", "1/99999:0", "--timeout", "200ms", code=1).err
    assert "not an LSA" in standby.cli("wait", "--lsa", "soon", code=2).err
    primary.kill()
    assert standby.cli("wait", "--timeout", "200ms", code=1).err


def test_delayed_standby_copies_at_once_and_applies_late(cluster):
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary)
    standby.options += ["--delay", "1h"]
    standby.restart()
    bank.transfer(primary.db, "mistake")
    primary.catch_up()
    end = lsa_key(primary.status()["flushed_lsa"])
    standby.wait_for(lambda status: lsa_key(status["flushed_lsa"]) >= end, "to copy the log")
    standby.kill()
    standby.start().wait_healthy()
    assert bank.tokens(standby.db) == set()
    assert bank.tokens(cluster.restore(standby)) == {"mistake"}

    standby.options[-1] = "2s"
    standby.restart()
    before = time.monotonic()
    bank.transfer(primary.db, "later")
    wait_until(lambda: "later" in bank.tokens(standby.db), "the delay to pass")
    assert time.monotonic() - before >= 2


def test_cascade_seeds_and_follows_through_a_standby(cluster, pair):
    primary, middle = pair
    writer = cluster.bank_writer(primary)
    last = cluster.standby(middle, name="c")
    middle.kill()
    writer.advance(20)
    middle.start()
    writer.stop()
    cluster.converge(primary, last, middle)
    assert last.status()["upstream"] == middle.address
    assert middle.follower("c")["connected"]


def test_wiped_standby_seeds_again(cluster, pair):
    primary, standby = pair
    standby.kill()
    shutil.rmtree(standby.db.parent)
    standby.db.parent.mkdir()
    bank.transfer(primary.db, "meanwhile")
    standby.start()
    cluster.converge(primary, standby)


def test_files_are_no_more_readable_than_the_database(cluster):
    primary = cluster.node("a", "--segment-size", "64KiB")
    execute(primary.db, BANK)
    primary.db.chmod(0o600)
    primary.start().wait_writable()
    standby = cluster.standby(primary)
    bank.transfer(primary.db, *bank.names("t", 30), memo_bytes=4000)
    standby.catch_up()
    restored = cluster.restore(standby)
    files = [cluster.key, restored, *primary.db.parent.rglob("*"), *standby.db.parent.rglob("*")]
    assert [path for path in files if path.is_file() and stat.S_IMODE(path.stat().st_mode) & 0o077] == []
