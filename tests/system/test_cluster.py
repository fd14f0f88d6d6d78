"""Who may lead and acknowledge, after the things that operators do to a cluster."""

import shutil
import sqlite3
import tarfile

import pytest

from harness import BANK, ROOT, bank, wait_until
from harness.etcd import Etcd
from harness.network import Network
from harness.roles import follows, settle, sync_pair, wait_in_sync

INSERT = "INSERT INTO transfer(token) VALUES (?)"


def refuses_writes(cluster, node):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        cluster.session(node, guarded=True).execute(INSERT, ("from one disk",))


def test_no_commit_is_acknowledged_from_one_disk(cluster):
    primary, standby = sync_pair(cluster)
    cluster.session(primary, guarded=True).execute(INSERT, ("from two",))
    standby.stop()
    primary.wait_problem("--min-in-sync 0")
    refuses_writes(cluster, primary)
    primary.kill()
    assert "--min-in-sync" in standby.start().cli("promote", "--force").out
    assert bank.tokens(standby.db) == bank.tokens(primary.db) == {"from two"}
    refuses_writes(cluster, standby)


@pytest.mark.parametrize("chosen", [0, 2])
def test_min_in_sync_travels_in_the_log(cluster, chosen):
    old = cluster.primary("--sync", "--min-in-sync", chosen, schema=BANK)
    new = cluster.standby(old)
    wait_in_sync(old, new)
    new.cli("promote")
    new.restart()
    wait_in_sync(new, old)
    assert new.status()["min_in_sync"] == chosen
    if chosen:
        refuses_writes(cluster, new)
    else:
        old.stop()
        cluster.session(new, guarded=True).execute(INSERT, ("alone",))


def test_a_pair_under_etcd_is_unhealthy_until_it_has_chosen(cluster):
    options = Etcd(cluster).options()
    primary = cluster.primary(*options, schema=BANK)
    standby = cluster.standby(primary, *options)
    for node in (primary, standby):
        node.wait_problem("failover", "read-only", "--min-in-sync 0")
    third = cluster.standby(primary, *options, name="c")
    for node in (primary, standby, third):
        node.wait_healthy()
    third.stop()
    primary.cli("forget", "c")
    primary.wait_problem("read-only")
    primary.cli("failover", "pause")
    primary.options += ["--min-in-sync", "1"]
    primary.restart()
    for node in (primary, standby):
        node.wait_healthy()


def test_a_restarted_primary_waits_for_every_member(cluster, pair):
    a, b = pair
    c = cluster.standby(a, name="c")
    for node in (b, c):
        node.wait_for(lambda status: len(status["members"]) == 3, "to know the members")
    a.kill()
    c.kill()
    b.cli("promote", "--force")
    b.pause()
    c.start()
    a.start()
    c.wait_for(lambda status: status["connected"], "to follow the old primary")
    a.wait_problem("hear from b;")
    assert not a.status()["writable"]
    b.resume()
    settle(cluster, b, a, c)


def copy_of(cluster, node, name, **changes):
    """Of a running node, as for a drill."""
    node.pause()
    folder = shutil.copytree(node.db.parent, cluster.folder / f"copy-{len(cluster.nodes)}")
    node.resume()
    return cluster.node(name, *node.options, db=folder / node.db.name, **changes)


@pytest.mark.parametrize("original, name", [(0, "a"), (0, "drill"), (1, "b"), (1, "drill")])
def test_a_copy_disturbs_no_one_and_is_named_as_one(cluster, original, name):
    pair = primary, standby = sync_pair(cluster)
    writer = cluster.bank_writer(primary, guarded=True)
    copy = copy_of(cluster, pair[original], name)
    said = copy.refusal()
    assert f"a copy of the data directory of {pair[original].name}" in said and "redoubt adopt" in said
    writer.advance(10)
    writer.stop()
    assert [member["node"] for member in primary.wait_healthy()["members"]] == ["a", "b"]

    cluster.redoubt("release", copy.db)
    shutil.rmtree(copy.data_dir)
    copy.options = []
    copy.start().wait_writable()
    bank.transfer(copy.db, "in the drill")
    settle(cluster, primary, standby)
    assert primary.status()["epoch"] == 1


@pytest.mark.parametrize("mode", ["sync", "etcd"])
def test_a_clone_of_a_primarys_disk_finds_its_original(cluster, mode):
    options = ["--min-in-sync", 1, *(Etcd(cluster).options() if mode == "etcd" else [])]
    primary, standby = sync_pair(cluster, *options)
    if mode == "etcd":
        primary.cli("failover", "pause")
    clone = cluster.node("a", *primary.options, db=cluster.folder / "clone/app.db")
    make_clone(primary, clone)
    writer = cluster.bank_writer(primary, guarded=True)
    assert f"a copy of the data directory of the node at {primary.address}" in clone.refusal()
    writer.advance(10)
    writer.stop()
    settle(cluster, primary, standby)
    primary.stop()
    assert "a copy" in clone.refusal()


@pytest.mark.parametrize("name", ["b", "c"])
def test_the_second_of_two_clones_of_a_standby_is_turned_away(cluster, name):
    """The first release noted no home, so these two cannot tell by themselves."""
    for folder in (cluster.folder, cluster.folder / "again"):
        with tarfile.open(ROOT / "tests/golden/format-1.tar.xz") as files:
            files.extractall(folder)
    primary = cluster.node("a")
    cluster.redoubt("keygen", cluster.key)
    first = cluster.standby(primary.start())
    second = cluster.standby(primary, name=name, db=cluster.folder / "again/b/app.db", wait=False)
    second.wait_problem("a copy of b", first.address)
    bank.transfer(primary.db, "four")
    settle(cluster, primary, first)
    assert first.status()["healthy"] and "four" not in bank.tokens(second.db)


def make_clone(original, clone):
    """The clone gets the very folder, as on a cloned disk. A copy that is put in its place is at home too."""
    original.stop()
    spare = clone.db.parent.with_name("spare")
    shutil.rmtree(clone.db.parent)
    shutil.copytree(original.db.parent, spare)
    original.db.parent.rename(clone.db.parent)
    spare.rename(original.db.parent)
    original.start().wait_healthy()


def test_a_real_move_needs_one_command(cluster):
    primary, standby = sync_pair(cluster)
    for node in (primary, standby):
        node.stop()
        node.db = shutil.copytree(node.db.parent, cluster.folder / f"new-{node.name}") / "app.db"
        assert f"redoubt adopt {node.db}" in node.refusal()
        cluster.redoubt("adopt", node.db)
        node.start()
        wait_in_sync(primary, standby)
    cluster.bank_writer(primary, guarded=True, count=3).finish()
    settle(cluster, primary, standby)
    assert not standby.events("reseed")


def test_a_move_that_left_the_wal_behind_erases_nothing(cluster):
    primary, standby = sync_pair(cluster)
    primary.stop()
    before_the_wal = primary.db.read_bytes()
    wait_in_sync(primary.start(), standby)
    writer = cluster.bank_writer(primary, guarded=True, count=5)
    writer.finish()
    primary.kill()
    primary.db = shutil.copytree(primary.db.parent, cluster.folder / "new", ignore=shutil.ignore_patterns(
        "*-wal", "*-shm")) / "app.db"
    primary.db.write_bytes(before_the_wal)
    cluster.redoubt("adopt", primary.db)
    assert "restore --in-place" in primary.refusal()
    assert writer.acknowledged() <= bank.tokens(standby.db)
    cluster.redoubt("restore", "--in-place", primary.db)
    wait_in_sync(primary.start(), standby)
    assert writer.acknowledged() <= bank.tokens(primary.db)


@pytest.mark.parametrize("loss", ["killed", "frozen"])
def test_a_standby_that_was_out_of_touch_doubts_a_restored_etcd(cluster, loss):
    etcd = Etcd(cluster)
    primary, standby = sync_pair(cluster, *etcd.options(), "--min-in-sync", 0)
    wait_until(lambda: etcd.record()["in_sync"], "the standby to be recorded")
    backup = cluster.folder / "backup"
    etcd.control("snapshot", "save", backup)
    standby.kill() if loss == "killed" else standby.pause()
    writer = cluster.bank_writer(primary, guarded=True, count=5)
    writer.finish()
    primary.kill()
    etcd.restore(backup)
    standby.start() if loss == "killed" else standby.resume()

    standby.wait_for(lambda status: status["election"]["etcd_reachable"] and not status["election"]["leader"],
                     "to see the lease run out")
    status = standby.wait_for(lambda status: "for a;" in status["problem"], "to wait for the primary")
    assert status["role"] == "standby" and not status["election"]["may_lead"]
    primary.start()
    leader, = wait_until(lambda: [node for node in (primary, standby) if node.status()["writable"]],
                         "a primary")
    assert writer.acknowledged() <= bank.tokens(leader.db)


def test_exec_starts_its_program_only_when_it_can_write(cluster):
    command = """sqlite3 "$REDOUBT_PATH" "INSERT INTO transfer(token) VALUES ('first')" && exec sleep 1000"""
    primary = cluster.primary("--sync", "--exec", command, schema=BANK)
    primary.wait_log("the application starts once this node takes writes")
    assert "starting the application" not in primary.log()
    standby = cluster.standby(primary)
    wait_until(lambda: bank.tokens(standby.db) == {"first"}, "the program's commit")
    assert primary.log().count("starting the application") == 1


def test_an_unguarded_application_is_stopped_before_the_lease_ends(cluster):
    network = Network(cluster)
    hosts = [network.host(name) for name in ("a", "b", "etcd")]
    options = [*Etcd(cluster, [(hosts[2].address, hosts[2].wrapper)]).options(), "--min-in-sync", 0]
    beats = cluster.folder / "beats"
    # It neither loads the guard nor minds SIGTERM.
    options += ["--exec", f"trap '' TERM; while :; do echo $REDOUBT_NODE >>'{beats}'; sleep 0.01; done"]
    old = cluster.primary(*options, schema=BANK, host=hosts[0].address, wrapper=hosts[0].wrapper)
    new = cluster.standby(old, *options, host=hosts[1].address, wrapper=hosts[1].wrapper)
    new.wait_for(lambda status: status["election"]["may_lead"], "to be able to take over")
    wait_until(beats.exists, "the application")

    network.cut(hosts[:1], hosts[1:])
    wait_until(lambda: beats.read_text().count("b") > 50, "the application to run on the new primary")
    assert "a" not in beats.read_text().partition("b")[2]
    assert "lost its lease" in old.events("lease")[0] and "lost its lease" in old.log()
    network.heal()
    follows(old, new)
