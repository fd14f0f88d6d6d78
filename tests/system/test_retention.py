"""Snapshots and archives go when nothing needs them, and not before."""

import itertools

import pytest

from harness import BANK, assert_same_pages, bank, execute, wait_until
from harness.trouble import Clock

SMALL = ("--segment-size", "64KiB")
_turns = itertools.count()


def churn(node):
    """About 200 KB of log, in a database that stays small."""
    bank.transfer(node.db, f"churn{next(_turns)}")
    for _ in range(4):
        execute(node.db, "UPDATE account SET filler = randomblob(50)")
    node.catch_up()


def churn_until(node, condition, what):
    wait_until(lambda: churn(node) or condition(), what)


def test_old_log_and_snapshots_go_on_every_node(cluster):
    primary = cluster.primary(*SMALL, "--retain", "1s", schema=BANK)
    standby = cluster.standby(primary, "--retain", "1s")
    first = [path for node in (primary, standby) for path in (node.segments()[0], node.snapshots()[0])]
    churn_until(primary, lambda: not any(path.exists() for path in first), "the first files to go")
    cluster.converge(primary, standby, cluster.standby(primary, name="late"))
    for node in (primary, standby):
        assert_same_pages(primary.db, cluster.restore(node))
        node.kill()
        node.start().cli("verify")
    assert not standby.events("reseed")


def test_whole_window_stays_restorable(cluster):
    clock = Clock(cluster, "a")
    clock.set(-100 * 3600)
    primary = cluster.primary(*SMALL, "--retain", "24h", schema=BANK, env=clock.env)
    first = primary.segments()[0]
    held = {}
    for hours in range(90, 0, -10):
        clock.set(-hours * 3600)
        snapshots = primary.snapshots()
        churn_until(primary, lambda: hours % 30 or primary.snapshots()[-1:] != snapshots[-1:], "a snapshot")
        held[hours] = bank.tokens(primary.db)
    clock.set(0)
    churn_until(primary, lambda: not first.exists(), "the oldest archive to go")
    assert bank.tokens(cluster.restore(primary, "--to-time", "1439m ago")) == held[30]


@pytest.mark.parametrize("ending", ["returns", "forgotten"])
def test_log_is_kept_for_an_absent_follower(cluster, ending):
    primary = cluster.primary(*SMALL, "--retain", "1s", schema=BANK)
    standby = cluster.standby(primary)
    standby.stop()
    needed = primary.segments()[-1]
    primary.restart()
    seen = set()
    churn_until(primary, lambda: seen.update(primary.snapshots()) or len(seen) > 2, "two more snapshots")
    assert needed.exists()
    if ending == "forgotten":
        assert "nobody" in primary.cli("forget", "nobody", code=1).err
        primary.cli("forget", "b")
        assert not primary.follower("b")
        churn_until(primary, lambda: not needed.exists(), "the log to go")
    standby.start()
    cluster.converge(primary, standby)
    assert bool(standby.events("reseed")) == (ending == "forgotten")
    churn_until(primary, lambda: not needed.exists(), "the log to go")


def test_follower_dropped_at_the_cap_reseeds_under_its_readers(cluster):
    primary = cluster.primary(*SMALL, "--max-log-size", "1MiB", schema=BANK)
    standby = cluster.standby(primary)
    reader = cluster.bank_reader(standby, pause=0.01)
    reader.advance()
    standby.stop()
    needed = primary.segments()[-1]
    churn_until(primary, lambda: not needed.exists(), "the cap to drop the follower")
    primary.wait_for(lambda status: status["storage"]["log_bytes"] <= 1 << 20, "to keep to the cap")
    current = bank.tokens(primary.db)
    standby.start(wait=False).wait_healthy()
    assert bank.tokens(standby.db) == current
    assert standby.events("reseed")
    cluster.converge(primary, standby)
    wait_until(lambda: reader.notes("saw")[-1] == str(len(current)), "the open connection to see it too")
    reader.stop()


def test_idle_database_makes_no_snapshots(cluster):
    clock = Clock(cluster, "a")
    primary = cluster.primary("--retain", "1h", schema=BANK, env=clock.env)
    snapshots = primary.snapshots()
    for days in (1, 10):
        clock.set(days * 86400)
        primary.restart()
        heartbeats = primary.status()["flushed_lsa"]
        primary.wait_for(lambda status: status["flushed_lsa"] != heartbeats, "to log a heartbeat")
    assert len(snapshots) == 1 and primary.snapshots() == snapshots
    assert_same_pages(primary.db, cluster.restore(primary))
