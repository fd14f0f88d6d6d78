"""Power cuts on real ext4, with SQLite's own files on it, at each write and flush of a commit's path."""

import signal
import sqlite3
from contextlib import suppress

import pytest

from harness import GUARD, execute, query, rounds, wait_until
from harness.etcd import Etcd
from harness.node import lsa_key
from harness.power import Disk, Fuse
from harness.roles import follows, saved_scripts, settle, wait_in_sync
from harness.trouble import SlowDisk

SCHEMA = "CREATE TABLE t(id INTEGER PRIMARY KEY, filler)"
INSERT = "INSERT INTO t VALUES (?, randomblob(?))"


def ids(node):
    return {row[0] for row in query(node.db, "SELECT id FROM t")}


def diverged(*nodes):
    return [path for node in nodes for path in node.data_dir.glob("diverged/*")]


def power_on(*disks):
    for disk in disks:
        wait_until(disk.power_on, f"{disk.path} to be let go")


def cut(node, disk):
    disk.cut_power()
    node.kill()
    power_on(disk)


def wait_settled(standby):
    """Until it knows that the primary has flushed all."""
    standby.cli("wait")


def pair_on_a_disk(cluster, *options, schema=SCHEMA):
    disk, slow = Disk(cluster, "a"), SlowDisk(cluster)
    primary = cluster.primary(*options, schema=schema, env=slow.env)
    standby = cluster.standby(primary)
    primary.wait_for(lambda status: len(status["members"]) == 2, "to know b")
    return primary, standby, disk, slow


@pytest.mark.parametrize("mode, victims", [("sync", "ab"), ("sync", "a"), ("sync", "b"), ("async", "ab"),
                                           ("etcd", "ab")])
def test_at_each_write_and_flush(cluster, mode, victims):
    disks = [Disk(cluster, name) for name in victims]
    fuse = Fuse(cluster, *disks)
    env = {name: fuse.env if name in victims else {} for name in "ab"}
    options = ["--sync"] * (mode == "sync")
    if mode == "etcd":
        options = [*Etcd(cluster).options(5), "--min-in-sync", 1]
    primary = cluster.primary(*options, schema=SCHEMA, env=env["a"])
    standby = cluster.standby(primary, *options, env=env["b"])
    preload = {**env["a"], "LD_PRELOAD": f"{GUARD} {env['a'].get('LD_PRELOAD', '')}"}
    wrapper = ["env", *(f"{name}={value}" for name, value in preload.items())]
    acknowledged, number = set(), 0
    step = rounds(1 if (mode, victims) == ("sync", "ab") else 3, 1)
    for call in range(1, rounds(30 if "a" in victims else 14, 150), step):
        wait_in_sync(primary, standby) if mode != "async" else follows(standby, primary)
        session = cluster.session(primary, wrapper=wrapper)
        # Without --sync, only SQLite's own flush makes a promise.
        session.execute(f"PRAGMA synchronous = {'FULL' if mode == 'async' else 'NORMAL'}")
        fuse.blow_at(call)
        with suppress(EOFError, BrokenPipeError, sqlite3.Error):
            while not fuse.blown:
                number += 1
                session.send(INSERT, (number, 5000 if number % 3 == 0 else 10))
                wait_until(lambda: session.answered(0.01) or fuse.blown, "the commit or the cut")
                if session.answered(0.05):
                    session.receive()
                    acknowledged.add(number)
        assert fuse.blown
        nodes = [node for node in (primary, standby) if node.name in victims]
        wait_until(lambda: not all(each.running for each in (session, *nodes)), "the cut to be over")
        for each in (session, *nodes):
            each.kill()
        power_on(*disks)
        fuse.blow_at()
        for node in nodes if call % 2 else reversed(nodes):
            node.start(wait=False)
        if mode == "etcd":
            primary, standby = wait_until(lambda: next(((one, other) for one, other in (
                (primary, standby), (standby, primary)) if (one.try_status() or {}).get("writable")), None),
                "a primary")
        settle(cluster, primary, standby)
        assert acknowledged <= ids(primary), f"cut at call {call}"
        assert not diverged(primary, standby), f"cut at call {call}"
    for node in (primary, standby):
        node.wait_healthy()
        node.cli("verify")


@pytest.fixture
def shipped_but_unflushed(cluster):
    """A primary that lost its power with row 1 flushed, and row 2 only on its standby."""
    primary, standby, disk, slow = pair_on_a_disk(cluster)
    session = cluster.session(primary)
    session.execute("PRAGMA synchronous = NORMAL")
    session.execute(INSERT, (1, 10))
    wait_settled(standby)
    slow.set(flush=60)
    session.execute(INSERT, (2, 10))
    wait_until(lambda: ids(standby) == {1, 2}, "the standby to show what the primary has not flushed")
    disk.cut_power()
    session.kill()
    cut(primary, disk)
    slow.set()
    return primary, standby


def test_the_primary_takes_its_commit_back_and_resumes_in_a_new_epoch(cluster, shipped_but_unflushed):
    primary, standby = shipped_but_unflushed
    primary.start()
    settle(cluster, primary, standby)
    assert primary.status()["epoch"] == 2 and ids(primary) == {1, 2} and not diverged(primary, standby)
    assert "the log gave them back" in primary.log()


def test_it_appends_nothing_until_every_member_has_answered(cluster, shipped_but_unflushed):
    primary, standby = shipped_but_unflushed
    standby.stop()
    before = primary.records()
    primary.start()
    assert not primary.wait_for(lambda status: "power cut" in status["problem"], "to say why")["writable"]
    assert primary.records() == before
    standby.start()
    settle(cluster, primary, standby)
    assert ids(primary) == {1, 2} and "rolled back" not in primary.log() + standby.log()


@pytest.mark.parametrize("command", [("promote", "--force"), ("forget", "b")])
def test_an_operator_can_go_on_without_a_member(cluster, shipped_but_unflushed, command):
    primary, standby = shipped_but_unflushed
    standby.stop()
    primary.start().cli(*command)
    primary.wait_writable()
    execute(primary.db, "INSERT INTO t VALUES (3, 0)")
    standby.start()
    settle(cluster, primary, standby)
    assert ids(standby) == {1, 3}
    assert ["VALUES(2," in script.read_text().replace(" ", "") for script in saved_scripts(standby)] == [True]


def test_a_returning_primary_follows_its_successor(cluster, shipped_but_unflushed):
    primary, standby = shipped_but_unflushed
    standby.cli("promote", "--force")
    execute(standby.db, "INSERT INTO t VALUES (3, 0)")
    primary.start()
    settle(cluster, standby, primary)
    assert standby.status()["epoch"] == 2 and ids(primary) == {1, 2, 3} and not diverged(primary, standby)


def test_a_replaced_primary_saves_no_sql_that_undoes_what_it_lost(cluster, shipped_but_unflushed):
    primary, standby = shipped_but_unflushed
    standby.cli("promote", "--force")
    execute(primary.db, "INSERT INTO t VALUES (3, 0)")
    primary.start(wait=False)
    settle(cluster, standby, primary)
    kept, = primary.data_dir.glob("diverged/*/app.db")
    assert ids(primary) == {1, 2} and not saved_scripts(primary)
    assert query(kept, "SELECT id FROM t") == [(1,), (3,)]


@pytest.mark.parametrize("flushed", [True, False])
def test_redo_never_undoes_a_later_commit(cluster, flushed):
    schema = SCHEMA + "; INSERT INTO t VALUES (1, 'idle')"
    primary, standby, disk, slow = pair_on_a_disk(cluster, schema=schema)
    wait_settled(standby)
    slow.set(flush=0 if flushed else 60)
    session = cluster.session(primary)
    session.execute("PRAGMA synchronous = FULL")
    session.execute("UPDATE t SET filler = 'busy'")
    wait_until(lambda: query(standby.db, "SELECT filler FROM t") == [("busy",)], "the standby to show it")
    if flushed:
        wait_settled(standby)
    disk.cut_power()
    session.kill()
    cut(primary, disk)
    slow.set()
    execute(primary.db, "UPDATE t SET filler = 'idle'")
    primary.start()
    settle(cluster, primary, standby)
    assert query(primary.db, "SELECT filler FROM t") == [("idle",)]
    assert bool(diverged(primary)) != flushed


@pytest.mark.parametrize("switched_over", [False, True])
def test_a_reverted_machine_is_not_taken_for_a_power_cut(cluster, switched_over):
    primary, standby, disk, _ = pair_on_a_disk(cluster)
    primary.pause()
    image = disk.take_image()
    primary.resume()
    execute(primary.db, "INSERT INTO t VALUES (1, 0)")
    wait_settled(standby)
    if switched_over:
        standby.cli("promote")
    primary.kill()
    disk.cut_power()
    wait_until(lambda: disk.power_on(image), "the disk to be let go")
    execute(primary.db, "INSERT INTO t VALUES (2, 0)")
    primary.start(wait=False)
    if not switched_over:
        primary.wait_for(lambda status: "rolled back" in status["problem"], "to raise the alarm")
        assert ids(standby) == {1}
        standby.cli("promote", "--force")
    settle(cluster, standby, primary)
    assert ids(primary) == {1} and diverged(primary)


def test_rows_wait_for_the_primarys_flush(cluster):
    slow = SlowDisk(cluster)
    primary = cluster.primary(schema=SCHEMA, env=slow.env)
    standby = cluster.standby(primary)
    primary.wait_for(lambda status: len(status["members"]) == 2, "to know b")
    replicas = [cluster.standby(source, "--tables", name=f"of-{source}") for source in (primary, standby)]
    slow.set(flush=4)
    before = primary.status()["flushed_lsa"]
    execute(primary.db, "INSERT INTO t VALUES (1, 0)")
    wait_until(lambda: ids(standby), "the standby to show it")
    standby.kill()
    standby.start()

    def has_been_flushed():
        shown = any(map(ids, replicas))
        flushed = primary.status()["flushed_lsa"] != before
        assert flushed or not shown
        return flushed

    wait_until(has_been_flushed, "the primary to flush it")
    slow.set()
    wait_until(lambda: all(ids(replica) for replica in replicas), "the replicas to show it")


def test_a_standby_whose_file_is_ahead_of_its_log_fetches_the_rest(cluster):
    disk, slow = Disk(cluster, "b"), SlowDisk(cluster)
    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary, "--data-dir", disk.path / "data", env=slow.env,
                              db=cluster.folder / "file" / "app.db")
    standby.wait_healthy()
    slow.set(flush=3)

    def is_ahead():
        execute(primary.db, "INSERT INTO t VALUES (NULL, 0)")
        status = standby.status()
        return lsa_key(status["applied_lsa"]) > lsa_key(status["flushed_lsa"]) and ids(standby)

    wait_until(is_ahead, "the standby to show what it has not flushed")
    cut(standby, disk)
    slow.set()
    standby.start()
    settle(cluster, primary, standby)
    assert not standby.events("reseed") and not list(standby.data_dir.glob("history/*"))


@pytest.mark.parametrize("point", ["tail-taken", "lost-commits-redone"])
def test_a_crash_while_resuming(cluster, shipped_but_unflushed, point):
    primary, standby = shipped_but_unflushed
    primary.start(wait=False, env={"REDOUBT_CRASH_AT": point})
    assert primary.process.wait() == -signal.SIGKILL
    primary.start()
    settle(cluster, primary, standby)
    assert ids(primary) == {1, 2} and not diverged(primary, standby)


@pytest.mark.parametrize("wal", ["kept", "gone"])
@pytest.mark.parametrize("survived", [True, False])
def test_an_application_that_is_back_before_the_daemon(cluster, survived, wal):
    """Each of its commits goes to the page that the last ones before the power cut went to."""
    primary, standby, disk, slow = pair_on_a_disk(cluster)
    session = cluster.session(primary)
    session.execute(INSERT, (1, 30))
    wait_settled(standby)
    slow.set(flush=60)
    session.execute(f"PRAGMA synchronous = {'FULL' if survived else 'OFF'}")
    for number in (2, 3):
        session.execute(INSERT, (number, 30))
    wait_until(lambda: 3 in ids(standby), "the standby to show what the primary has not flushed")
    disk.cut_power()
    session.kill()
    cut(primary, disk)
    slow.set()
    session = cluster.session(primary)
    for number in (4, 5, 6):
        session.execute(INSERT, (number, 30))
    if wal == "gone":
        session.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    primary.start()
    settle(cluster, primary, standby)
    assert ids(standby) == {1, 4, 5, 6} | ({2, 3} if survived else set())
    saved = [script.read_text().count("VALUES") for script in saved_scripts(primary)]
    # Without the -wal, nothing shows that they survived.
    assert saved == ([] if survived and wal == "kept" else [2]) and not diverged(standby)
