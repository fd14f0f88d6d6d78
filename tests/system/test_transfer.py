"""What crosses a link, and what a seed or a restart reads and writes."""

import os
import re
import time
from pathlib import Path

import pytest

from harness import execute, rounds, scalar, wait_until
from harness.database import insert_blobs
from harness.groups import group_node
from harness.roles import settle, wait_in_sync
from harness.slow_link import SlowLink
from harness.trouble import SmallDisk, flip_byte

SCHEMA = "CREATE TABLE t(x);"
LARGE = SCHEMA + insert_blobs("t", 24_000, 1000)


def behind_a_link(cluster, *options, schema=SCHEMA):
    primary = cluster.node("a", *options)
    link = SlowLink(cluster, primary.address)
    primary.options += ["--advertise", link.address]
    execute(primary.db, schema)
    primary.start()
    standby = cluster.node("b", "--follow", link.address).start()
    standby.catch_up()
    standby.wait_healthy()
    return primary, standby, link


def counter(node, name):
    return int(re.search(rf"{name}: (\d+)", Path(f"/proc/{node.process.pid}/io").read_text())[1])


def test_a_backlog_crosses_a_slow_link_once(cluster):
    primary, standby, link = behind_a_link(cluster)
    standby.stop()
    backlog = rounds(500_000, 800_000)
    execute(primary.db, f"INSERT INTO t VALUES (randomblob({backlog}))")
    link.bytes_per_second, before = 512_000 / 8, link.delivered
    standby.start()
    wait_until(lambda: scalar(standby.db, "SELECT count(*) FROM t") == 1, "the row to arrive")
    assert link.delivered - before < backlog * 1.1


def test_a_large_synchronous_commit_on_a_slow_link_fails_no_later_one(cluster):
    primary, standby, link = behind_a_link(cluster, "--sync", "--sync-timeout", "60s")
    wait_in_sync(primary, standby)
    link.bytes_per_second, before = 512_000 / 8, link.delivered
    session = cluster.session(primary, guarded=True)
    for size in (450_000, 10):
        session.execute("INSERT INTO t VALUES (randomblob(?))", (size,))
    assert link.delivered - before < 450_000 * 1.1 and not primary.events("follower-lost")


def test_many_databases_share_a_slow_link(cluster):
    names, size = [f"db{number}" for number in range(60)], rounds(150_000, 600_000)
    primary = group_node(cluster, "a", names)
    link = SlowLink(cluster, primary.address)
    primary.settings["advertise"] = link.address
    primary.start(wait=False).wait_all(lambda status: status["writable"], "to start")
    standby = group_node(cluster, "b", names, follow=link.address)
    standby.start(wait=False)
    standby.wait_all(lambda status: status["healthy"], "to be seeded")
    link.bytes_per_second, before = 10e6 / 8, link.delivered
    for name in names:
        execute(primary.path(name), f"{SCHEMA} INSERT INTO t VALUES (randomblob({size}))")
    for name in names:
        wait_until(lambda: scalar(standby.path(name), "SELECT count(*) FROM sqlite_schema WHERE name = 't'")
                   and scalar(standby.path(name), "SELECT count(*) FROM t"), f"{name} to arrive")
    assert link.delivered - before < len(names) * size * 1.15


def test_a_reseed_fetches_only_the_pages_that_differ(cluster):
    primary, standby, link = behind_a_link(cluster, schema=LARGE)
    assert link.delivered > 24e6
    standby.stop()
    for segment in standby.segments():
        segment.write_bytes(b"")
    flip_byte(standby.db, 10_000_000)
    execute(primary.db, "UPDATE t SET x = randomblob(1000) WHERE rowid % 1000 = 0")
    before = link.delivered
    standby.start()
    wait_until(lambda: standby.events("reseed"), "a reseed")
    settle(cluster, primary, standby)
    standby.wait_healthy()
    standby.cli("verify")
    assert link.delivered - before < 0.5e6


def test_a_seed_is_written_once_before_it_can_be_read(cluster):
    primary = cluster.primary(schema=LARGE)
    standby = cluster.node("b", "--follow", primary.address)
    standby.start(wait=False, env={"REDOUBT_CRASH_AT": "install-placed"})
    os.waitid(os.P_PID, standby.process.pid, os.WEXITED | os.WNOWAIT)
    assert counter(standby, "wchar") < primary.db.stat().st_size * 1.1
    assert scalar(standby.db, "SELECT count(*) FROM t") == 24_000
    standby.process.wait()
    standby.start().wait_healthy()
    assert scalar(cluster.restore(standby), "SELECT count(*) FROM t") == 24_000
    assert sorted(path.name for path in standby.db.parent.iterdir() if "seed" in path.name) == []


def test_a_reseed_at_another_page_size_takes_nothing_for_known(cluster):
    emptied = """;PRAGMA secure_delete = ON; INSERT INTO t VALUES (randomblob({}));
        DELETE FROM t WHERE rowid > {};"""
    primary = cluster.primary(schema=SCHEMA + insert_blobs("t", 1, 400_000) + emptied.format(2_000_000, 1))
    standby = cluster.standby(primary)
    standby.wait_healthy()
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; DELETE FROM t; PRAGMA page_size = 1024; VACUUM;"
            "PRAGMA journal_mode = WAL;" + emptied.format(500_000, 0))
    primary.start()
    wait_until(lambda: standby.events("reseed"), "a reseed")
    standby.wait_healthy()
    settle(cluster, primary, standby)
    assert len(standby.events("reseed")) == 1 and not standby.events("damage")


def test_a_seed_that_does_not_fit_says_so_and_leaves_the_disk_alone(cluster):
    primary = cluster.primary(schema=LARGE)
    SmallDisk(cluster, "b", 20)
    standby = cluster.node("b", "--follow", primary.address).start(wait=False)
    standby.wait_for(lambda status: "a seed needs" in status["problem"], "to name the space")
    assert "disk is full" not in standby.log()


def test_a_reseed_that_was_cut_short_leaves_nothing_behind(cluster, pair):
    primary, standby = pair
    standby.stop()
    staged = standby.db.with_name("app.db-seed.partial")
    staged.write_bytes(standby.db.read_bytes())
    standby.start().wait_healthy()
    assert not staged.exists()


@pytest.mark.parametrize("role", ["primary", "standby"])
def test_a_clean_restart_does_not_wait_for_a_scan(cluster, role):
    primary = cluster.primary(schema=LARGE)
    standby = cluster.standby(primary)
    standby.wait_healthy()
    node = primary if role == "primary" else standby
    session = cluster.session(primary)
    session.execute("UPDATE t SET x = 1 WHERE rowid = 7")
    standby.catch_up()
    node.stop()
    session.execute("UPDATE t SET x = 2 WHERE rowid = 20000")
    started = time.monotonic()
    node.start().wait_healthy()
    # A few seconds later it reads the file after all, in the background.
    assert counter(node, "rchar") < 12e6 or time.monotonic() - started > 5
    settle(cluster, primary, standby)
    wait_until(lambda: counter(node, "rchar") > 24e6, "the file to be checked")
    node.cli("verify")


@pytest.mark.parametrize("victim", ["the database", "the checksums"])
def test_damage_during_a_clean_stop_brings_the_scan_back(cluster, victim):
    primary = cluster.primary(schema=LARGE)
    primary.stop()
    if victim == "the checksums":
        flip_byte(primary.data_dir / "checksums", 1000)
        primary.start().wait_healthy()
        assert counter(primary, "rchar") > 24e6
    else:
        flip_byte(primary.db, 10_000_000)
        assert "differs from its log" in primary.refusal()
