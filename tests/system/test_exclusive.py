"""`redoubt run --exclusive`."""

import signal
import sys

import pytest

from harness import BANK, GUARD, bank, query, wait_until
from harness.etcd import Etcd
from harness.processes import run
from harness.proxies import Load, web_nodes
from harness.roles import sync_pair, wait_in_sync
from test_application import wait_gone

MIGRATION = """
import os, sqlite3, sys, time
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=1)
database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; CREATE TABLE added(x); COMMIT;"
                       + sys.argv[2])
print("migrated", os.getpid(), flush=True)
while sys.argv[3:] and not os.path.exists(sys.argv[3]):
    time.sleep(0.01)
"""


def migration(node, more="", *until):
    return [sys.executable, "-c", MIGRATION, node.db, more, *until]


def exclusively(node, command):
    return [*node.cli_command("run", "--exclusive"), "--", *command]


def start_migration(cluster, node):
    """It keeps its lock until the file that is returned exists."""
    release = cluster.folder / "release"
    process = cluster.spawn(exclusively(node, migration(node, "", release)))
    wait_until(lambda: "migrated" in process.log() or not process.running, "the migration")
    assert process.running, process.log()
    return process, release


def has_table(node):
    return query(node.db, "SELECT name FROM sqlite_master WHERE name = 'added'") != []


@pytest.mark.parametrize("more",
                         ["", "VACUUM", "PRAGMA journal_mode = DELETE; PRAGMA page_size = 8192; VACUUM"])
def test_a_tool_that_locks_the_database_runs_and_no_request_fails(cluster, more):
    primary, standby = web_nodes(cluster, "ab", "--sync", guarded=True)
    assert "database is locked" in run(migration(primary)).expect(1).err
    with Load([primary, standby]) as load:
        load.advance()
        run(exclusively(primary, migration(primary, more)), {"LD_PRELOAD": str(GUARD)}).expect(0)
        load.advance()
    assert not load.failures
    cluster.converge(primary, standby)
    assert has_table(standby) and primary.wait_healthy()["epoch"] == 1


def test_it_succeeds_only_once_the_standby_has_the_changes(cluster):
    primary, standby = sync_pair(cluster)
    process, release = start_migration(cluster, primary)
    assert "wait for it to end" in standby.cli("promote", code=1).err
    assert "under way" in run(exclusively(primary, ["true"])).expect(1).err
    standby.kill()
    release.touch()
    wait_until(lambda: "waiting for the changes to be acknowledged" in process.log(), "it to say so")
    standby.start()
    assert process.wait() == 0
    primary.kill()
    standby.cli("promote", "--force")
    assert has_table(standby)


def test_the_node_keeps_the_leadership(cluster):
    primary, standby = sync_pair(cluster, *Etcd(cluster).options(), "--min-in-sync", 0)
    process, release = start_migration(cluster, primary)
    primary.wait_for(lambda status: status["lag_seconds"] > 7, "several leases to pass")
    assert standby.status()["role"] == "standby"
    release.touch()
    assert process.wait() == 0
    cluster.converge(primary, standby)
    assert has_table(standby) and standby.status()["epoch"] == 1


def test_a_node_that_is_deposed_meanwhile_ends_the_command_and_keeps_its_changes_aside(cluster):
    old, new = sync_pair(cluster, *Etcd(cluster).options(), "--min-in-sync", 0)
    process, _ = start_migration(cluster, old)
    old.pause()
    new.wait_writable()
    old.resume()
    assert process.wait() == 1 and "not known to be safe" in process.log()
    wait_in_sync(new, old)
    assert not has_table(old) and old.status()["diverged"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_daemon_resumes_if_the_command_dies(cluster, pair, number):
    primary, standby = pair
    process, _ = start_migration(cluster, primary)
    process.signal(number)
    assert process.wait() == (143 if number == signal.SIGTERM else -number)
    primary.wait_writable()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    assert has_table(standby)


def test_a_signal_reaches_all_that_the_command_has_started(cluster, pair):
    process = cluster.spawn(exclusively(pair[0], ["sh", "-c", "sleep 999 & echo started $!; wait"]))
    wait_until(lambda: process.log().endswith("\n"), "the command to start")
    assert process.stop() == 143
    wait_gone(process.log().split()[1])


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_daemon_that_ends_meanwhile_merges_at_its_next_start(cluster, pair, end):
    primary, standby = pair
    process, _ = start_migration(cluster, primary)
    getattr(primary, end)()
    assert process.wait() == 1
    cluster.converge(primary.start(), standby)
    assert has_table(standby)


def test_a_failure_is_passed_on_and_a_standby_refuses(cluster):
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary)
    run(exclusively(primary, ["sh", "-c", "exit 7"])).expect(7)
    assert "cannot run no-such-program" in run(exclusively(primary, ["no-such-program"])).expect(127).err
    mark = cluster.folder / "mark"
    assert "not a primary" in run(exclusively(standby, ["touch", mark])).expect(1).err
    assert not mark.exists()


def test_a_command_that_empties_the_file_spreads_nothing(cluster, pair):
    primary, standby = pair
    assert "not known to be safe" in run(exclusively(primary, ["truncate", "-s0", primary.db])).expect(1).err
    assert query(standby.db, "SELECT count(*) FROM account") == [(500, )]
