"""`redoubt restore DB --in-place`."""

import re
import shlex
import sqlite3

import pytest

from harness import BANK, REDOUBT, assert_same_pages, bank, dump, execute, pages, scalar, wait_until
from harness.files import WAYS_OUT, refuses_file, wait_wal_empty
from harness.rows import assert_same_rows


def make_mistake(primary):
    """Returns the rows before it, and its commit."""
    bank.transfer(primary.db, *bank.names("good", 30), memo_bytes=1000)
    rows = dump(primary.db)
    execute(primary.db, "DROP TABLE transfer")
    primary.catch_up()
    return rows, primary.commits()[-1]


@pytest.mark.parametrize("mode", ["--no-sync", "--sync"])
def test_mistake_is_taken_back_under_a_running_application(cluster, mode):
    primary = cluster.primary(mode, schema=BANK)
    standby, replica = cluster.standby(primary), cluster.standby(primary, "--tables", name="r")
    rows, mistake = make_mistake(primary)
    standby.catch_up()
    sessions = [cluster.session(node, guarded=True) for node in (primary, standby)]
    for session in sessions:
        with pytest.raises(sqlite3.OperationalError, match="no such table"):
            session.execute("SELECT * FROM transfer")
    commits, unguarded = len(primary.commits()), primary.status()["unguarded_commits"]

    said = cluster.redoubt("restore", primary.db, "--in-place", "--before", mistake["lsa"]).out
    assert len(primary.commits()) == commits + 1 and primary.commits()[-1]["lsa"] in said
    assert primary.status()["unguarded_commits"] == unguarded
    cluster.converge(primary, standby)
    replica.catch_up()
    assert dump(primary.db) == rows and not standby.events("reseed")
    assert_same_rows(primary.db, replica.db)
    for session in sessions:
        assert session.execute("SELECT count(*) FROM transfer") == [(30,)]
    assert not list(primary.db.parent.glob("*partial*"))

    for node in (primary, standby):
        assert "transfer" not in dump(cluster.restore(node, "--to-lsa", mistake["lsa"]))
    cluster.redoubt(*shlex.split(re.search("`redoubt (.*)`", said)[1]))
    assert "transfer" not in dump(primary.db)


def test_nothing_that_it_overwrites_is_lost_beside_a_writer(cluster, pair):
    primary, standby = pair
    start = primary.commits()[-1]["lsa"]
    writer = cluster.bank_writer(primary, pause=0.001)
    writer.advance(100)
    said = cluster.redoubt("restore", primary.db, "--in-place", "--to-lsa", start).out
    writer.advance(10)
    writer.stop()
    cluster.converge(primary, standby)
    overwritten = bank.tokens(cluster.restore(primary, "--before", re.search(r"new commit (\S+);", said)[1]))
    assert len(overwritten) >= 100 and not overwritten & bank.tokens(standby.db)
    assert overwritten | bank.tokens(standby.db) == writer.acknowledged()


@pytest.mark.parametrize("daemon", ["stopped", "refusing", "stopped after a refusal"])
def test_earlier_moment_without_a_daemon_that_captures(cluster, pair, daemon):
    primary, standby = pair
    rows, mistake = make_mistake(primary)
    standby.catch_up()
    reader = cluster.session(standby)
    reader.execute("SELECT * FROM counter")
    wait_wal_empty(primary)
    if daemon != "refusing":
        primary.stop()
    if daemon != "stopped":
        primary.db.write_bytes(b"junk" * 100)
        primary.wait_problem(*WAYS_OUT) if primary.running else refuses_file(primary)
    commits = primary.commits()

    cluster.redoubt("restore", primary.db, "--in-place", "--to-time", commits[-2]["time"])
    assert dump(primary.db) == rows
    assert [path.read_bytes() for path in primary.data_dir.glob("diverged/*/*")] == (
        [] if daemon == "stopped" else [b"junk" * 100])
    if not primary.running:
        assert primary.commits() == commits
        primary.start()
    primary.wait_writable()
    cluster.converge(primary, standby)
    assert len(primary.commits()) == len(commits) + 1 and not standby.events("reseed")
    assert reader.execute("SELECT count(*) FROM transfer") == [(30,)]
    assert "transfer" not in dump(cluster.restore(standby, "--to-lsa", mistake["lsa"]))


def test_commits_that_were_never_logged_are_kept(cluster):
    primary = cluster.primary(schema=BANK)
    primary.stop()
    application = cluster.session(primary)
    application.execute("INSERT INTO transfer(token) VALUES ('unlogged')")
    said = cluster.redoubt("restore", primary.db, "--in-place", code=1).err
    assert f"process {application.pid}" in said
    application.kill()
    said = cluster.redoubt("restore", primary.db, "--in-place").out
    kept, = primary.data_dir.glob("diverged/*/app.db")
    assert str(kept.parent) in said and bank.tokens(kept) == {"unlogged"} and not bank.tokens(primary.db)


def test_application_may_start_before_the_daemon(cluster, pair):
    primary, standby = pair
    primary.stop()
    primary.delete_database()
    refuses_file(primary)
    cluster.redoubt("restore", primary.db, "--in-place")
    bank.transfer(primary.db, "early")
    cluster.converge(primary.start(), standby)
    assert bank.tokens(standby.db) == {"early"}


def test_connection_that_held_no_lock_sees_the_restored_file(cluster, pair):
    primary, standby = pair
    _, mistake = make_mistake(primary)
    primary.stop()
    pooled = cluster.session(primary)
    pooled.execute("SELECT 1")
    cluster.redoubt("restore", primary.db, "--in-place", "--before", mistake["lsa"])
    pooled.execute("INSERT INTO transfer(token) VALUES ('pooled')")
    cluster.converge(primary.start(), standby)
    assert len(bank.tokens(standby.db)) == 31 and scalar(standby.db, "PRAGMA integrity_check") == "ok"


def test_one_runs_at_a_time(cluster):
    primary = cluster.primary(schema=BANK)
    rows, mistake = make_mistake(primary)
    blocker = cluster.session(primary)
    blocker.execute("BEGIN IMMEDIATE")
    words = ["restore", primary.db, "--in-place", "--before", mistake["lsa"]]
    first = cluster.spawn([REDOUBT, *words])
    wait_until(lambda: list(primary.db.parent.glob("*.partial")), "the first to get under way")
    assert "already" in cluster.redoubt(*words, code=1).err
    blocker.execute("COMMIT")
    assert first.wait() == 0 and dump(primary.db) == rows


def test_data_directory_of_another_database_is_refused(cluster):
    primary = cluster.primary(schema=BANK)
    other = primary.db.with_name("users.db")
    execute(other, "CREATE TABLE users(x)")
    for path in (other, primary.db.with_name("ap.db")):
        said = cluster.redoubt("restore", path, "--in-place", "--data-dir", primary.data_dir, code=1).err
        assert "is not where" in said
    assert list(dump(other)) == ["users"] and not (primary.data_dir / "damage").exists()


def test_interrupted_restore_is_not_taken_for_a_gap(cluster):
    primary = cluster.primary(schema=BANK)
    primary.stop()
    bank.transfer(primary.db, "unlogged")
    doomed = {"REDOUBT_CRASH_AT": "restore-prepared"}
    cluster.redoubt("restore", primary.db, "--in-place", code=-9, env=doomed)
    assert "was being restored" in refuses_file(primary)
    cluster.redoubt("restore", primary.db, "--in-place")
    primary.start().wait_healthy()


def test_with_no_moment_a_sound_database_is_left_alone(cluster, pair):
    primary, _ = pair
    bank.transfer(primary.db, "latest")
    content = pages(primary.db)
    assert "already" in cluster.redoubt("restore", primary.db, "--in-place").out
    assert pages(primary.db) == content


def test_it_overwrites_nothing_that_the_daemon_has_not_logged(cluster):
    primary = cluster.primary(schema=BANK)
    start = primary.commits()[-1]["lsa"]
    primary.pause()
    bank.transfer(primary.db, "unlogged")
    assert "not logged" in cluster.redoubt("restore", primary.db, "--in-place", "--to-lsa", start, code=1).err
    assert bank.tokens(primary.db) == {"unlogged"}


def test_it_is_refused_where_guarded_writes_are(cluster):
    primary = cluster.primary("--sync", "--min-in-sync", 1, schema=BANK)
    start = primary.commits()[-1]["lsa"]
    assert "no writes" in cluster.redoubt("restore", primary.db, "--in-place", "--to-lsa", start, code=1).err


def test_what_it_cannot_do_is_refused(cluster, pair):
    primary, standby = pair
    start = primary.commits()[-1]["lsa"]
    assert "the primary, a" in cluster.redoubt("restore", standby.db, "--in-place", code=1).err
    assert "database itself" in cluster.redoubt("restore", primary.data_dir, "--in-place", code=2).err
    for words in (["out.db", "--in-place"], [], ["--in-place", "--before", start, "--to-lsa", start]):
        cluster.redoubt("restore", primary.db, *words, code=2)
    assert "range" in cluster.redoubt("restore", primary.db, "--in-place", "--before", start, code=1).err
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
    primary.start()
    assert "page size" in cluster.redoubt("restore", primary.db, "--in-place", "--to-lsa", start, code=1).err
    assert scalar(primary.db, "PRAGMA page_size") == 1024


def test_advice_works_as_printed(cluster):
    primary = cluster.primary("--data-dir", cluster.folder / "it's $here", schema=BANK,
                              db=cluster.folder / "my files" / "app.db")
    primary.stop()
    primary.delete_database()
    cluster.redoubt(*shlex.split(re.search("`redoubt (restore .*?)`", refuses_file(primary))[1]))
    assert_same_pages(primary.start().db, cluster.restore(primary))
