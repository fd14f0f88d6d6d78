"""Automatic failover against a real etcd. The fault campaign adds partitions."""

import shutil

import pytest

from faults.site import Site
from harness import BANK, bank, wait_until
from harness.etcd import Etcd
from harness.roles import follows, settle
from harness.settings import REDOUBT, SABOTAGED


def in_sync(primary, *standbys):
    names = sorted(node.name for node in (primary, *standbys))
    primary.wait_for(lambda status: status["writable"] and status["election"]["lease_seconds"] > 0
                     and sorted(status["election"]["in_sync"]) == names, f"to lead {names}")


def obstacle(node, words):
    node.wait_for(lambda status: words in status["election"]["obstacle"], f"to say {words!r}")


def write(cluster, node):
    writer = cluster.bank_writer(node, guarded=True, persist=True, pause=0.02)
    writer.advance(3)
    return writer


def test_the_preferred_standby_takes_over_and_the_old_primary_rejoins(cluster):
    options = Etcd(cluster, tls=True).options()
    a = cluster.primary(*options, schema=BANK)
    b = cluster.standby(a, *options, "--priority", 200, "--delay", "1ms")
    c = cluster.standby(a, *options, name="c")
    # A node's file may have any name.
    d = cluster.standby(a, *options, "--priority", 150, name="d", db=cluster.folder / "d" / "other.db")
    in_sync(a, b, c, d)
    obstacle(b, "delayed")
    writer = write(cluster, a)
    writer.stop()
    settle(cluster, a, b, c, d)

    a.kill()
    d.wait_writable()
    assert writer.acknowledged() <= bank.tokens(d.db)
    a.start()
    write(cluster, d).stop()
    in_sync(d, a, b, c)
    settle(cluster, d, a, b, c)


def test_a_lost_standby_leaves_the_set_and_may_not_lead(cluster):
    etcd = Etcd(cluster)
    a = cluster.primary(*etcd.options(), "--min-in-sync", 0, schema=BANK)
    b = cluster.standby(a, *etcd.options())
    in_sync(a, b)
    b.kill()
    writer = write(cluster, a)
    writer.stop()
    assert etcd.record()["in_sync"] == []

    a.kill()
    b.start()
    b.wait_for(lambda status: status["election"]["etcd_reachable"] and not status["election"]["leader"],
               "to see the lease run out")
    obstacle(b, "in-sync set")
    assert b.status()["role"] == "standby"

    # The operator may overrule that, and what b lacked is saved.
    b.cli("promote", "--force")
    assert etcd.record()["leader"]["node"] == "b"
    a.start()
    in_sync(b, a)
    assert a.status()["diverged"]


def test_promote_goes_through_etcd_and_failover_can_be_paused(cluster):
    etcd = Etcd(cluster)
    a = cluster.primary(*etcd.options(), schema=BANK)
    b = cluster.standby(a, *etcd.options(), "--min-in-sync", 1)
    in_sync(a, b)
    writer = cluster.bank_writer(a, b, guarded=True, persist=True, pause=0.02)
    for epoch, (new, old) in enumerate([(b, a), (a, b)], start=2):
        writer.advance(3)
        new.cli("promote")
        assert (etcd.record()["epoch"], etcd.record()["leader"]["node"]) == (epoch, new.name)
        follows(old, new)
        in_sync(new, old)

    a.cli("failover", "pause")
    a.kill()
    b.wait_for(lambda status: not status["election"]["leader"], "to see the lease run out")
    obstacle(b, "paused")
    b.cli("failover", "resume")
    b.wait_for(lambda status: status["role"] == "primary", "to take over")
    b.wait_problem("min-in-sync")
    assert cluster.session(b, guarded=True).execute("PRAGMA redoubt_guard") == [("refusing",)]
    a.start()
    writer.advance(3)
    writer.stop()
    assert writer.acknowledged() <= bank.tokens(b.db)


def test_a_healthy_cluster_outlasts_etcd_and_rebuilds_its_record(cluster):
    etcd = Etcd(cluster)
    a = cluster.primary(*etcd.options(), schema=BANK)
    backup = cluster.folder / "backup"
    etcd.control("snapshot", "save", backup)
    b = cluster.standby(a, *etcd.options())
    in_sync(a, b)
    version = etcd.record()["version"]

    etcd.kill()
    writer = write(cluster, a)
    a.wait_for(lambda status: status["election"]["lease_seconds"] == 0, "to lose its lease")
    writer.advance(3)
    assert "etcd" in b.cli("promote", code=1).err
    a.restart()
    writer.advance(3)

    b.kill()
    etcd.restore(backup)
    a.wait_problem("record", "waiting for b")
    assert etcd.record()["version"] < version
    b.start()
    in_sync(a, b)
    assert etcd.record()["version"] > version
    writer.advance(3)


def test_an_emptied_node_cannot_take_its_old_place(cluster):
    etcd = Etcd(cluster)
    a = cluster.primary(*etcd.options())
    a.stop()
    record = etcd.record()
    a.delete_database()
    shutil.rmtree(a.data_dir)
    a.start(wait=False).wait_problem("another database")
    assert not a.status()["writable"]
    assert cluster.session(a, guarded=True).execute("PRAGMA redoubt_guard") == [("refusing",)]
    assert etcd.record() == record


@pytest.mark.parametrize("options, words", [
    (["--etcd", "127.0.0.1:1", "--lease-ttl", "1s"], "lease-ttl"),
    (["--etcd", "https://127.0.0.1:1"], "--etcd-ca"),
    (["--etcd", "127.0.0.1:1", "--etcd-cert", "x.pem"], "--etcd-key"),
    (["--etcd", " , "], "no endpoint"),
])
def test_bad_options_are_explained(cluster, options, words):
    assert words in cluster.node("a", "--create", *options).refusal(code=2)


@pytest.mark.parametrize("word", [b"REDOUBT_LOSE_DATA_BY", b"no-fencing", b"no-in-sync-rule"])
def test_only_the_tests_own_daemon_can_be_told_to_lose_data(word):
    assert [program for program in (REDOUBT, SABOTAGED) if word in program.read_bytes()] == [SABOTAGED]


def test_the_checker_notices_when_fencing_is_off(cluster):
    site = Site(cluster, sabotage="no-fencing")
    old = site.wait_whole()
    site.isolate(old)
    site.wait_write(site.others(old))
    wait_until(lambda: not any(follower["in_sync"] for follower in old.status()["followers"]),
               "it to go alone")
    site.wait_write([old])
    with pytest.raises(AssertionError, match="(?s)acknowledged commits are missing.*two nodes allowed"):
        site.check()


def test_the_checker_notices_when_the_in_sync_rule_is_off(cluster):
    site = Site(cluster, sabotage="no-in-sync-rule")
    old = site.wait_whole()
    # The cut outlasts the takeover, or the kernel would deliver what the dead daemon had sent.
    site.network.cut([site.hosts[old]], [site.hosts[standby] for standby in site.others(old)])
    in_sync(old)
    site.wait_write([old])
    old.kill()
    site.wait_write(site.others(old))
    with pytest.raises(AssertionError, match="acknowledged commits are missing"):
        site.check()


def test_a_node_without_etcd_does_not_lead_until_failover_is_ended(cluster):
    options = Etcd(cluster).options()
    primary = cluster.primary(*options, "--min-in-sync", 1, schema=BANK)
    standby = cluster.standby(primary, *options)
    primary.wait_healthy()
    primary.cli("failover", "pause")
    standby.options = ["--follow", primary.address]
    primary.options = []
    for node in (standby, primary):
        node.restart()
        node.wait_problem("--etcd", "--no-etcd")
        assert "--no-etcd" in node.cli("promote", "--force", code=1).err
    assert not primary.status()["writable"]

    for node in (standby, primary):
        node.options.append("--no-etcd")
        node.restart()
    assert primary.wait_healthy()["sync"]
    cluster.bank_writer(primary, guarded=True, count=3).finish()
