"""A commit that is written and not yet acknowledged, through whatever happens to its daemon."""

import shutil
import sqlite3

import pytest

from harness import bank, wait_until
from harness.etcd import Etcd
from harness.roles import follows, settle, sync_pair, wait_in_sync

TOKEN = "waiting"


def start_commit(cluster, primary, standby):
    """Leaves the standby dead, and without the commit."""
    session = cluster.session(primary, guarded=True)
    session.execute("BEGIN")
    session.execute("INSERT INTO transfer(token) VALUES (?)", (TOKEN,))
    standby.kill()
    session.send("COMMIT")
    wait_until(lambda: TOKEN in bank.tokens(primary.db), "the commit to show locally")
    return session


def expect_failure(session):
    with pytest.raises(sqlite3.OperationalError) as failure:
        session.receive()
    assert failure.value.sqlite_errorcode == sqlite3.SQLITE_IOERR_FSYNC


def expect_success_with_a_copy_on(cluster, standby, session):
    session.receive()
    standby.kill()
    assert TOKEN in bank.tokens(cluster.restore(standby))


def test_it_outlasts_the_wait_to_begin(cluster):
    primary, standby = sync_pair(cluster)
    session = start_commit(cluster, primary, standby)
    primary.wait_problem("waiting for b")
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        cluster.session(primary, guarded=True).execute("BEGIN IMMEDIATE")
    assert not session.answered(within=0.5)
    standby.start()
    expect_success_with_a_copy_on(cluster, standby, session)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_it_succeeds_once_a_later_run_has_made_it_safe(cluster, end):
    primary, standby = sync_pair(cluster)
    session = start_commit(cluster, primary, standby)
    getattr(primary.process, end)()
    primary.start(wait=False).wait_problem("confirmed")
    assert not session.answered(within=0.5)
    standby.start()
    expect_success_with_a_copy_on(cluster, standby, session)


def test_a_later_run_makes_safe_what_the_killed_one_never_captured(cluster):
    primary, standby = sync_pair(cluster)
    primary.pause()
    session = start_commit(cluster, primary, standby)
    primary.kill()
    standby.start(wait=False)
    assert not session.answered(within=0.5)
    primary.start()
    expect_success_with_a_copy_on(cluster, standby, session)


def test_it_fails_when_the_node_finds_itself_deposed(cluster):
    old, new = sync_pair(cluster)
    session = start_commit(cluster, old, new)
    old.kill()
    new.start(wait=False).wait_for(lambda status: status["role"] == "standby", "to be a standby")
    new.cli("promote", "--force")
    assert not session.answered()
    old.start(wait=False)
    expect_failure(session)
    follows(old, new)
    settle(cluster, new, old)
    assert TOKEN not in bank.tokens(old.db)


def test_it_fails_when_another_node_is_elected(cluster):
    old, new = sync_pair(cluster, *Etcd(cluster).options())
    new.wait_for(lambda status: status["election"]["may_lead"], "to be able to take over")
    session = cluster.session(old, guarded=True)
    session.execute("BEGIN")
    session.execute("INSERT INTO transfer(token) VALUES (?)", (TOKEN,))
    old.pause()
    session.send("COMMIT")
    wait_until(lambda: TOKEN in bank.tokens(old.db), "the commit to show locally")
    old.kill()
    new.wait_writable()
    old.start(wait=False)
    expect_failure(session)
    wait_in_sync(new, old)
    assert TOKEN not in bank.tokens(new.db)


def test_it_succeeds_when_its_own_node_is_elected_again(cluster):
    primary, standby = sync_pair(cluster, *Etcd(cluster).options(), "--min-in-sync", 1)
    primary.pause()
    session = start_commit(cluster, primary, standby)
    primary.kill()
    primary.start(wait=False).wait_problem("min-in-sync")
    assert not session.answered(within=0.5)
    standby.start()
    expect_success_with_a_copy_on(cluster, standby, session)


def test_a_switchover_goes_ahead_and_answers_it(cluster):
    old, lost = sync_pair(cluster)
    new = cluster.standby(old, name="c")
    wait_in_sync(old, lost, new)
    session = start_commit(cluster, old, lost)
    new.cli("promote")
    expect_failure(session)
    follows(old, new)
    assert TOKEN in bank.tokens(new.db)


@pytest.mark.parametrize("minimum", [0, 1])
def test_forgetting_the_standby_acknowledges_it_unless_a_copy_is_required(cluster, minimum):
    primary, standby = sync_pair(cluster, "--min-in-sync", minimum)
    session = start_commit(cluster, primary, standby)
    primary.wait_problem("waiting for b")
    primary.cli("forget", "b")
    if minimum == 0:
        assert session.receive() == []
        return
    primary.wait_problem("min-in-sync")
    assert not session.answered(within=0.5)
    standby.start()
    expect_success_with_a_copy_on(cluster, standby, session)


@pytest.mark.parametrize("way", ["release", "adopt", "--no-sync", "replace"])
def test_it_fails_when_the_operator_ends_the_promise(cluster, way):
    primary, standby = sync_pair(cluster)
    session = start_commit(cluster, primary, standby)
    primary.kill()
    if way == "--no-sync":
        primary.options = [way]
        primary.start(wait=False)
    elif way == "replace":
        shutil.move(shutil.copy(primary.db, cluster.folder / "copy"), primary.db)
    else:
        cluster.redoubt(way, primary.db)
    expect_failure(session)


def test_a_commit_to_a_file_that_the_daemon_does_not_have_open_is_not_acknowledged(cluster):
    """The standby has all that the daemon can find in its own file, so that would seem enough."""
    primary, standby = sync_pair(cluster, "--sync-timeout", "2s")
    copy = cluster.restore(primary)
    standby.pause()
    primary.pause()
    primary.delete_database()
    shutil.move(copy, primary.db)
    session = cluster.session(primary, guarded=True)
    assert session.execute("PRAGMA journal_mode") == [("wal",)]
    session.send("INSERT INTO transfer(token) VALUES (?)", (TOKEN,))
    wait_until(lambda: TOKEN in bank.tokens(primary.db), "the commit to show locally")
    primary.resume()
    expect_failure(session)
