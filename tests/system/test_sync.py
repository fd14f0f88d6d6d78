"""`--sync`: guarded applications, real daemons and the in-sync set."""

import sqlite3

import pytest

from harness import bank, rounds, wait_until
from harness.roles import follows, settle, sync_pair, wait_in_sync

INSERT = "INSERT INTO transfer(token) VALUES (?)"


def test_forced_promotions_lose_no_acknowledged_commit(cluster):
    old, new = sync_pair(cluster)
    acknowledged = set()
    for number in range(rounds(16, 100)):
        writers = [cluster.bank_writer(old, guarded=True, persist=True, pause=0)
                   for _ in range(1 + number % 2)]
        writers[0].advance(3)
        old.kill()
        for writer in writers:
            writer.kill()
            acknowledged |= writer.acknowledged()
        new.cli("promote", "--force")
        assert acknowledged <= bank.tokens(new.db), f"round {number}"
        old.start(wait=False)
        wait_in_sync(new, old)
        old, new = new, old
    settle(cluster, old, new)


def test_commit_waits_for_every_member(cluster):
    primary, first = sync_pair(cluster, "--sync-timeout", "60s")
    second = cluster.standby(primary, name="c")
    wait_in_sync(primary, first, second)
    application = cluster.session(primary, guarded=True)
    application.execute(INSERT, ("both",))
    for standby in (first, second):
        standby.pause()
        application.send(INSERT, (f"without {standby}",))
        assert not application.answered(within=0.5)
        standby.resume()
        application.receive()
        standby.kill()
        assert f"without {standby}" in bank.tokens(cluster.restore(standby))
        standby.start().catch_up()
        wait_in_sync(primary, first, second)


def test_timeout_is_an_error_and_later_writes_fail_before_they_commit(cluster):
    primary, standby = sync_pair(cluster, "--sync-timeout", "1s")
    application = cluster.session(primary, guarded=True, timeout=1)
    application.execute("BEGIN")
    application.execute(INSERT, ("unknown",))
    standby.pause()
    with pytest.raises(sqlite3.OperationalError):
        application.execute("COMMIT")
    standby.kill()
    primary.wait_for(lambda status: not status["healthy"] and not status["followers"][0]["connected"],
                     "to miss its standby")
    with pytest.raises(sqlite3.OperationalError):
        application.execute(INSERT, ("refused",))
    assert "refused" not in bank.tokens(primary.db)
    standby.start()
    cluster.bank_writer(primary, guarded=True, persist=True).advance(3)


def test_writes_are_refused_while_the_daemon_is_down(cluster):
    primary, standby = sync_pair(cluster, "--sync-timeout", "2s")
    application = cluster.session(primary, guarded=True, timeout=0.1)
    application.execute(INSERT, ("before",))
    for end in (primary.kill, primary.stop):
        end()
        with pytest.raises(sqlite3.OperationalError):
            application.execute(INSERT, ("refused",))
        assert application.execute("SELECT count(*) FROM account") == [(bank.ACCOUNTS,)]
        wait_in_sync(primary.start(), standby)
        application.execute(INSERT, ("after",))
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) == {"before", "after"}


@pytest.mark.parametrize("way", ["clean stop", "forget"])
def test_standby_leaves_the_set_and_joins_again(cluster, way):
    primary, standby = sync_pair(cluster, "--min-in-sync", 0)
    if way == "clean stop":
        standby.stop()
    else:
        standby.kill()
        primary.cli("forget", "b")
    wait_in_sync(primary)
    cluster.bank_writer(primary, guarded=True, count=20).finish()
    primary.wait_problem("sync")
    writer = cluster.bank_writer(primary, guarded=True)
    wait_in_sync(primary, standby.start())
    primary.wait_healthy()
    writer.stop()
    cluster.converge(primary, standby)


def test_min_in_sync_refuses_to_go_on_alone(cluster):
    primary, standby = sync_pair(cluster, "--min-in-sync", 1, "--sync-timeout", "1s")
    standby.stop()
    primary.wait_problem()
    with pytest.raises(sqlite3.OperationalError):
        cluster.session(primary, guarded=True, timeout=0.1).execute(INSERT, ("alone",))
    assert bank.tokens(primary.db) == set()
    wait_in_sync(primary, standby.start())
    cluster.bank_writer(primary, guarded=True, persist=True).advance(3)


def test_killed_member_is_still_awaited_after_the_primary_restarts(cluster):
    primary, first = sync_pair(cluster, "--sync-timeout", "1s")
    second = cluster.standby(primary, name="c")
    wait_in_sync(primary, first, second)
    second.kill()
    primary.kill()
    primary.start()
    first.catch_up()
    with pytest.raises(sqlite3.OperationalError):
        cluster.session(primary, guarded=True, timeout=0.1).execute(INSERT, ("without c",))


def test_unguarded_commits_are_counted(cluster):
    primary, _ = sync_pair(cluster)
    writers = [cluster.bank_writer(primary, guarded=True, count=50, pause=0) for _ in range(4)]
    for writer in writers:
        writer.finish()
    assert primary.wait_healthy()["unguarded_commits"] == 0
    bank.transfer(primary.db, "one", "two")
    primary.wait_problem("guard")
    wait_until(lambda: primary.status()["unguarded_commits"] == 2, "both to be counted")


def test_mode_travels_with_a_switchover(cluster):
    old, new = sync_pair(cluster)
    writer = cluster.bank_writer(old, new, guarded=True, persist=True, timeout=0.05)
    for _ in range(6):
        writer.advance(5)
        new.cli("promote")
        follows(old, new)
        wait_in_sync(new, old)
        assert new.status()["sync"]
        old, new = new, old
    writer.stop()
    settle(cluster, old, new)
    held = bank.tokens(new.db)
    assert writer.acknowledged() <= held and not writer.refused() & held


def test_replaced_primary_acknowledges_nothing_more(cluster):
    old, new = sync_pair(cluster, "--sync-timeout", "2s")
    writer = cluster.bank_writer(old, guarded=True, persist=True)
    writer.advance(10)
    old.pause()
    new.cli("promote", "--force")
    old.resume()
    follows(old, new)
    wait_until(writer.refused, "the application to be refused")
    writer.stop()
    settle(cluster, new, old)
    assert writer.acknowledged() <= bank.tokens(new.db)


def test_wal_restarts_under_many_waiting_writers(cluster):
    """Each holds a read mark until it is acknowledged, so some mark is always taken."""
    primary, standby = sync_pair(cluster)
    writers = [cluster.bank_writer(primary, pause=0, guarded=True, memo_bytes=4000) for _ in range(8)]
    salts = set()

    def has_restarted_twice():
        assert primary.wal.stat().st_size < 320 << 20
        with open(primary.wal, "rb") as wal:
            salts.add(wal.read(24)[16:])
        return len(salts - {b""}) > 2

    wait_until(has_restarted_twice, "the -wal to restart")
    for writer in writers:
        writer.stop()
    cluster.converge(primary, standby)
