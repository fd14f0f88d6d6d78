"""Databases that one application needs on one node change their primary together."""

import json
import shutil
import signal
import tarfile
from pathlib import Path

import pytest

from harness import BANK, ROOT, assert_same_pages, bank, execute, wait_until
from harness.database import is_writable
from harness.etcd import Etcd
from harness.groups import group_node, group_of_nodes


def etcd_settings(etcd, **more):
    return {"etcd": etcd.members[0].address, "lease_ttl": "2s", **more}


def settle_group(primary, *standbys):
    epochs = {status["epoch"] for status in primary.wait_grouped("primary").values()}
    for standby in standbys:
        standby.wait_all(lambda status: status["role"] == "standby" and status["connected"]
                         and status["epoch"] in epochs, f"to follow {primary}")
        for name in primary.databases:
            standby.cli("wait", "--database", name)
            assert_same_pages(primary.path(name), standby.path(name))
            assert not is_writable(standby.path(name))


def test_one_node_takes_all_in_a_failover(cluster):
    """Each standby is further on in one busy database, and the idle ones would go by name."""
    started = cluster.folder / "started"
    settings = etcd_settings(Etcd(cluster), exec=f"echo $REDOUBT_NODE >>'{started}'; exec sleep 1000")
    a, b, c = group_of_nodes(cluster, "abc", "wxyz", **settings)
    writers = {name: cluster.bank_writer(a.path(name), guarded=True, persist=True) for name in "wx"}
    for writer in writers.values():
        writer.advance(5)
    b.pause()
    bank.transfer(a.path("w"), *bank.names("never acknowledged", 30), memo_bytes=100_000)
    c.cli("wait", "--database", "w")
    a.kill()
    b.resume()

    winner = wait_until(lambda: next((node for node in (b, c) if node.status()["role"] == "primary"), None),
                        "a failover")
    loser = c if winner is b else b
    for name, writer in writers.items():
        writer.kill()
        assert writer.acknowledged() <= bank.tokens(winner.path(name))
    settle_group(winner, loser)
    wait_until(lambda: started.read_text().split() == ["a", winner.name], "the application to start there")
    settle_group(winner, loser, a.start())


@pytest.mark.parametrize("mode", ["async", "sync", "etcd"])
def test_promoting_one_database_moves_its_group(cluster, mode):
    settings = {"async": {}, "sync": {"sync": True}}.get(mode)
    if settings is None:
        settings = etcd_settings(Etcd(cluster), min_in_sync=1)
    old, new = group_of_nodes(cluster, "ab", "xyz", group="shop", **settings)
    writer = cluster.bank_writer(old.path("z"), new.path("z"), persist=True, guarded=mode != "async",
                                 timeout=0.05)
    for command in (["--database", "y"], ["--all"], ["--database", "x"]):
        writer.advance(5)
        new.cli("promote", *command)
        assert all(status["writable"] for status in new.statuses().values())
        assert not any(is_writable(old.path(name)) for name in "xyz")
        old.wait_grouped("standby")
        old, new = new, old
    writer.stop()
    settle_group(old, new)
    assert writer.acknowledged() <= bank.tokens(old.path("z"))


def test_a_switchover_that_is_called_off_moves_nothing(cluster):
    old, new = group_of_nodes(cluster, "ab", "xy", group="shop", sync=True)
    application = cluster.session(old.path("y"), guarded=True)
    application.execute("BEGIN IMMEDIATE")
    writer = cluster.bank_writer(old.path("x"), guarded=True)
    promotion = cluster.spawn(new.cli_command("promote", "--all"))
    old.wait_all(lambda status: status["state"] == "to-be-standby", "to begin stepping down")
    assert is_writable(old.path("x"))
    promotion.kill()
    old.wait_all(lambda status: status["state"] == "active", "to give that up")
    application.execute("ROLLBACK")
    writer.advance(3)
    writer.stop()
    settle_group(old, new)
    assert {(status["epoch"], status["unguarded_commits"]) for status in old.statuses().values()} == {(1, 0)}


@pytest.mark.parametrize("step", ["fenced", "stepped-down", "epoch-given-up", "epoch-owned", "epoch-opened"])
def test_a_crash_within_a_switchover_splits_nothing(cluster, step):
    old, new = group_of_nodes(cluster, "ab", "xyz", group="shop")
    victim = new if step in ("epoch-owned", "epoch-opened") else old
    victim.stop()
    victim.start(env={"REDOUBT_CRASH_AT": step})
    settle_group(old, new)
    new.cli("promote", "--all", code=None)
    assert victim.process.wait() == -signal.SIGKILL
    assert not all(any(is_writable(node.path(name)) for name in "xyz") for node in (old, new))
    victim.start()
    # Once a step-down is logged, the rest follows with no operator.
    settle_group(*((old, new) if step == "fenced" else (new, old)))


def test_a_crash_within_a_forced_promotion_is_finished_by_the_next_start(cluster):
    old, new = group_of_nodes(cluster, "ab", "xyz", group="shop")
    old.kill()
    new.stop()
    new.start(env={"REDOUBT_CRASH_AT": "epoch-opened"})
    new.wait_all(lambda status: status["role"], "to start")
    new.cli("promote", "--force", "--all", code=1)
    assert new.process.wait() == -signal.SIGKILL
    new.start().wait_all(lambda status: status["role"] == "primary", "to be opened")
    settle_group(new, old.start())


def test_a_node_that_lacks_a_database_takes_none(cluster):
    old = group_node(cluster, "a", "xy", group="shop")
    old.start().wait_grouped("primary")
    new = group_node(cluster, "b", "x", follow=old.address)
    new.start().wait_problem("x", "y", "together")
    assert "together" in new.cli("promote", code=1).err
    old.kill()
    assert "--partial" in new.cli("promote", "--force", code=1).err
    assert not is_writable(new.path("x"))
    new.cli("promote", "--force", "--partial")
    new.wait_grouped("primary")

    old.start()
    wait_until(lambda: {name: (status["role"], status["writable"]) for name, status in old.statuses().items()}
               == {"x": ("standby", False), "y": ("primary", True)}, "each to go its own way")


def test_the_group_travels_in_the_log(cluster):
    old = group_node(cluster, "a", "xy", group="shop")
    new = group_node(cluster, "b", "xy", follow=old.address)
    old.start()
    new.start().wait_grouped("standby")
    new.cli("promote", "--database", "x")
    settle_group(new, old)

    new.databases = {"x": {"group": "one"}, "y": {"group": "other"}}
    new.reload()
    old.databases = new.databases
    old.reload()
    old.wait_all(lambda status: status["healthy"] and status["group"]["databases"] == 1, "to be apart")
    old.cli("promote", "--database", "x")
    assert (is_writable(old.path("x")), is_writable(new.path("y"))) == (True, True)


def test_databases_in_different_roles_stay_apart_until_they_are_joined(cluster):
    a = group_node(cluster, "a", "xy")
    b = group_node(cluster, "b", "xy", follow=a.address)
    a.start()
    b.start().wait_all(lambda status: status["healthy"], "to follow")
    b.cli("promote", "--database", "y")
    for node in (a, b):
        node.settings["exec"] = "exec sleep 1000"
        node.restart()
    for node, name in ((a, "x"), (b, "y")):
        node.wait_problem("promote --all")
        wait_until(lambda: node.statuses()[name]["writable"], f"{name} to take writes")
    b.cli("promote", "--all")
    settle_group(b, a)


def test_a_database_is_added_and_removed_under_a_writer(cluster):
    etcd = Etcd(cluster)
    a, b = group_of_nodes(cluster, "ab", "xy", group="shop", **etcd_settings(etcd, min_in_sync=0))
    writer = cluster.bank_writer(a.path("x"), guarded=True)
    execute(a.path("z"), BANK)
    a.databases["z"] = {}
    a.reload()
    b.wait_problem("together")
    assert not b.status()["election"]["may_lead"]
    writer.advance(20)
    b.databases["z"] = {}
    b.reload()
    b.wait_all(lambda status: status["election"]["may_lead"], "to be able to take over")
    for node in (a, b):
        del node.databases["y"]
        node.reload()
    for node, role in ((a, "primary"), (b, "standby")):
        node.wait_grouped(role)
    b.wait_all(lambda status: status["election"]["may_lead"], "to be able to take over")
    writer.advance(20)
    writer.stop()
    a.kill()
    b.wait_all(lambda status: status["writable"], "to take over")
    assert writer.acknowledged() <= bank.tokens(b.path("x"))


def test_a_pair_of_the_first_release_under_etcd_becomes_a_group(cluster):
    """The archive has the stopped nodes a and b with the databases x and y, and etcd's keys."""
    with tarfile.open(ROOT / "tests/golden/etcd/format-1.tar.xz") as files:
        files.extractall(cluster.folder)
    etcd = Etcd(cluster)
    for key, value in json.loads((cluster.folder / "etcd.json").read_text()).items():
        etcd.control("put", key, value)
    cluster.redoubt("keygen", cluster.key)
    settings = etcd_settings(etcd, exec="exec sleep 1000", min_in_sync=0)
    a = group_node(cluster, "a", "xy", **settings)
    b = group_node(cluster, "b", "xy", follow=a.address, **settings)
    for node in (b, a):
        node.start()
    settle_group(a, b)
    assert {status["epoch"] for status in a.statuses().values()} == {1}
    b.wait_all(lambda status: status["election"]["may_lead"], "to be able to take over")
    a.kill()
    b.wait_all(lambda status: status["writable"], "to take over")
    assert [bank.tokens(b.path(name)) for name in "xy"] == [{"in x"}, {"in y"}]


def lose(node, database):
    node.kill()
    shutil.rmtree(f"{node.path(database)}-redoubt")
    for path in node.db.parent.glob(f"{database}.db*"):
        path.unlink()


@pytest.mark.parametrize("mode", ["etcd", "plain"])
def test_a_database_that_is_made_anew_does_not_replace_the_lost_one(cluster, mode):
    settings = etcd_settings(Etcd(cluster), min_in_sync=0) if mode == "etcd" else {}
    a, b = group_of_nodes(cluster, "ab", "xy", group="shop", **settings)
    bank.transfer(a.path("y"), "kept")
    b.cli("wait", "--database", "y")
    lose(a, "y")
    a.databases["y"] = {"create": True}
    a.start().wait_all(lambda status: not status["writable"] and not status["healthy"], "to take no writes")
    wait_until(lambda: "has lost its data" in a.statuses()["x"]["problem"], "the loss to be named")
    if mode == "plain":
        b.cli("promote", "--force", "--database", "x")
    b.wait_all(lambda status: status["writable"], "to take over")
    assert not a.statuses()["y"]["writable"]

    lose(a, "y")
    a.databases["y"] = {"follow": b.address}
    settle_group(b, a.start())
    assert "kept" in bank.tokens(a.path("y"))


def test_a_group_that_has_not_formed_is_unhealthy(cluster):
    a = group_node(cluster, "a", "xy")
    a.path("z").write_text("not a database")
    a.databases = {name: {"group": "shop"} for name in "xyz"}
    a.start()
    wait_until(lambda: "once z runs" in a.statuses().get("x", {}).get("problem", ""), "z to be named")
    a.databases["z"] = {"group": "other"}
    a.reload()
    wait_until(lambda: (status := a.statuses()["x"])["healthy"] and status["group"]["databases"] == 2,
               "x and y to be joined, though z does not run")


def test_a_pause_is_not_lost_by_a_split(cluster):
    a, b = group_of_nodes(cluster, "ab", "xy", group="shop", **etcd_settings(Etcd(cluster), min_in_sync=0))
    a.cli("failover", "pause", "--database", "x")
    a.wait_all(lambda status: status["election"]["paused"], "to see the pause")
    a.databases = {"x": {"group": "one"}, "y": {"group": "two"}}
    a.reload()
    wait_until(lambda: "reloaded the configuration" in a.log(), "the reload")
    for status in a.wait_grouped("primary").values():
        assert status["election"]["paused"]
    a.cli("failover", "resume", "--database", "x")
    a.wait_all(lambda status: status["group"]["name"] != "shop" and status["healthy"], "to be split")


def test_an_application_whose_groups_are_on_different_nodes_is_reported(cluster):
    nodes = [group_node(cluster, "a", "xy", exec="sleep 1000")]
    nodes.append(group_node(cluster, "b", "xy", exec="sleep 1000", follow=nodes[0].address))
    for node in nodes:
        node.databases = {"x": {"group": "one"}, "y": {"group": "two"}}
        node.start().wait_all(lambda status: status["healthy"], "to run")
    nodes[1].cli("promote", "--database", "y")
    for node in nodes:
        node.wait_all(lambda status: "promote --all" in status["problem"], "to say that nothing runs")
    nodes[1].cli("promote", "--all")
    for node in nodes:
        node.wait_all(lambda status: status["healthy"], "to be healthy")


@pytest.mark.parametrize("trouble", ["restart", "reload"])
def test_an_application_ends_with_the_lease_whatever_else_goes_on(cluster, trouble):
    """It ignores SIGTERM, and its time to stop is longer than the lease."""
    etcd, pids = Etcd(cluster), cluster.folder / "pids"
    script = f"trap '' TERM; echo $$ >>'{pids}'; while :; do sleep 0.1; done"
    a, b = group_of_nodes(cluster, "ab", "x", exec=script, **etcd_settings(etcd, min_in_sync=0))
    b.wait_all(lambda status: status["election"]["may_lead"], "to be able to take over")
    first = int(wait_until(lambda: pids.exists() and pids.read_text().strip(), "the application"))
    if trouble == "restart":
        a.process.signal(signal.SIGUSR1)
        wait_until(lambda: "stopping the application" in a.log(), "the restart to begin")
        a.path("x").unlink()
    else:
        # The changed option restarts the database, which is then refused.
        Path(f"{a.path('x')}-redoubt/table-replica").touch()
        a.settings["retain"] = "2d"
        a.reload()
    wait_until(lambda: len(pids.read_text().split()) > 1, "the other node's application")
    assert not Path(f"/proc/{first}").exists()
    for node in (a, b):
        node.kill()
