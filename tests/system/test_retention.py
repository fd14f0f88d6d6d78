"""Snapshots and archives go when nothing needs them, and not before."""

import itertools
import re
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import BANK, assert_same_pages, bank, execute, wait_until
from harness.advice import obey
from harness.database import connect, insert_blobs, scalar
from harness.settings import TSAN
from harness.trouble import SmallDisk

SMALL = ("--segment-size", "64KiB")
BLOBS = "CREATE TABLE t(x);" + insert_blobs("t", 1000, 3000)  # 4 MiB that do not compress.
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
    primary = cluster.primary(*SMALL, "--retain", "4s", schema=BANK)
    first = primary.segments()[0]
    states = []

    def write():
        began = time.monotonic()
        churn(primary)
        states.append((began, primary.status()["flushed_lsa"], bank.tokens(primary.db)))
        time.sleep(0.1)

    wait_until(lambda: write() or not first.exists(), "the oldest archive to go")
    assert primary.status()["healthy"] and not primary.events("window")
    primary.stop()
    stopped = time.monotonic()
    assert stopped - states[0][0] >= 3
    for _, lsa, tokens in [state for state in states if stopped - state[0] < 4][:3]:
        assert bank.tokens(cluster.restore(primary, "--to-lsa", lsa)) == tokens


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


def stored(node):
    """All that its log and snapshots hold."""
    files = []
    for path in node.segments() + node.snapshots():
        with suppress(FileNotFoundError):
            files.append(path.read_bytes())
    return b"".join(files)


@pytest.mark.parametrize("afterwards", ["idle", "trickle"])
def test_deleted_row_leaves_every_node_soon_after_the_window(cluster, afterwards):
    secret = "Qz7-vK2xW9-mP4"
    primary = cluster.primary("--retain", "2s", schema=f"{BANK} CREATE TABLE card(x);"
                              f"INSERT INTO card VALUES ('{secret}')")
    standby = cluster.standby(primary, "--retain", "2s")
    execute(primary.db, "PRAGMA secure_delete = ON; DELETE FROM card")
    standby.catch_up()
    assert secret in primary.cli("changes").out and secret.encode() in stored(standby)
    writer = cluster.bank_writer(primary, pause=0.2) if afterwards == "trickle" else None
    for node in (primary, standby):
        wait_until(lambda: secret.encode() not in stored(node), f"the row to leave {node}")
        assert secret not in node.cli("changes").out
    if writer:
        writer.stop()
    cluster.converge(primary, standby)
    for node in (primary, standby):
        node.kill()
        node.start().cli("verify")
        assert_same_pages(primary.db, cluster.restore(node))
    assert not standby.events("reseed") and (writer or not primary.events("gap"))


def test_idle_database_comes_to_rest(cluster):
    primary = cluster.primary("--retain", "1s", schema=BANK)
    bank.transfer(primary.db, "last")
    primary.catch_up()
    written = primary.segments()[-1]
    wait_until(lambda: not written.exists() and len(primary.snapshots()) == 1, "the last change to expire")
    files = primary.segments() + primary.snapshots()
    primary.restart()
    for _ in range(3):
        end = primary.status()["flushed_lsa"]
        primary.wait_for(lambda status: status["flushed_lsa"] != end, "to log a heartbeat")
    assert primary.segments() + primary.snapshots() == files
    assert_same_pages(primary.db, cluster.restore(primary))


def test_old_data_leaves_a_node_that_is_killed_often(cluster):
    primary = cluster.primary("--retain", "4s", schema=BANK)
    first = primary.snapshots()[0]

    def live_briefly():
        bank.transfer(primary.db, f"turn{next(_turns)}")
        time.sleep(1.5)
        primary.kill()
        primary.start()

    wait_until(lambda: live_briefly() or not first.exists(), "the first snapshot to go")


def total(path):
    return scalar(path, "SELECT sum(length(x)) FROM t")


def test_state_before_a_change_many_times_the_databases_size_stays(cluster):
    primary = cluster.primary("--segment-size", "1MiB", schema=BLOBS)
    before = primary.commits()[-1]["lsa"]
    for count in (2, 3):
        execute(primary.db, "UPDATE t SET x = randomblob(24000)")
        wait_until(lambda: len(primary.snapshots()) >= count, "another snapshot")
    assert total(cluster.restore(primary, "--to-lsa", before)) == 3_000_000
    assert primary.status()["healthy"] and not primary.events("window")


@pytest.mark.parametrize("upheaval", ["large change", "gap"])
def test_cap_shortens_the_window_aloud_and_spares_the_state_before(cluster, upheaval):
    primary = cluster.primary(*SMALL, "--max-log-size", "1MiB", schema=BANK + BLOBS)
    bank.transfer(primary.db, "precious")
    primary.catch_up()
    before = primary.commits()[-1]["lsa"]
    if upheaval == "gap":
        primary.stop()
        execute(primary.db, "UPDATE t SET x = 'oops' WHERE rowid = 1")
        primary.start()
    else:
        execute(primary.db, "UPDATE t SET x = randomblob(2000)")
    seen = set()
    churn_until(primary, lambda: seen.update(primary.snapshots()) or len(seen) > 5, "several cuts")
    primary.wait_problem("--max-log-size", "--retain")
    events = "\n".join(primary.events("window"))
    assert "is cut to" in events
    event = re.search(rf"before the {upheaval} .*`redoubt restore (\S+) (\S+) --to-lsa (\S+)`", events)
    folder, output, lsa = event.groups()
    assert lsa == before
    assert folder in cluster.redoubt("restore", primary.data_dir, "no.db", "--to-lsa", lsa, code=1).err
    obey(cluster, event[0], "restore")
    assert total(Path(output)) == 3_000_000
    assert bank.tokens(Path(output)) == {"precious"}

    primary.restart()
    primary.wait_problem("--max-log-size")
    primary.options[primary.options.index("1MiB")] = "1GiB"
    primary.restart()
    primary.wait_for(lambda status: status["healthy"] and primary.events("window"), "to end the problem")


def rewrite(path, times, pause=0.0):
    """Each time logs about 600 KB. Any error of SQLite's is raised."""
    with closing(connect(path)) as db:
        for turn in range(times):
            db.execute("UPDATE t SET x = randomblob(3000) WHERE rowid % 10 = ?", (turn % 10,))
            time.sleep(pause)


@pytest.mark.parametrize("pause", [0.02, 0])
def test_steady_updates_on_a_small_disk_never_fail(cluster, pause):
    if TSAN and not pause:
        pytest.skip("the writer fills the disk before the instrumented daemon has looked at it")
    SmallDisk(cluster, "a", megabytes=96)
    primary = cluster.primary(schema=BLOBS)
    rewrite(primary.db, 300, pause)
    primary.wait_problem("short of space", "--retain")
    assert any("is cut to" in text for text in primary.events("window"))
    wait_until(lambda: primary.cli("wait", code=None).code == 0, "it to log the last update")
    assert_same_pages(primary.db, cluster.restore(primary))


def test_standby_on_a_small_disk_keeps_up_and_recovers_its_window(cluster):
    disk = SmallDisk(cluster, "b", megabytes=128)
    disk.fill(leave=64 << 20)
    primary = cluster.primary("--segment-size", "1MiB", schema=BLOBS)
    standby = cluster.standby(primary)
    rewrite(primary.db, 120, pause=0.02)
    standby.wait_problem("short of space", "--retain")
    wait_until(lambda: standby.cli("wait", code=None).code == 0, "it to have all, after any pause for space")
    cluster.converge(primary, standby)
    assert primary.status()["healthy"] and not standby.events("reseed")
    disk.free()
    standby.wait_healthy()


def test_standby_gets_through_a_backlog_larger_than_its_disk(cluster):
    SmallDisk(cluster, "b", megabytes=64)
    primary = cluster.primary("--segment-size", "1MiB", schema=BLOBS)
    standby = cluster.standby(primary)
    standby.stop()
    rewrite(primary.db, 200, pause=0.01)
    standby.start(wait=False)
    wait_until(lambda: standby.cli("wait", code=None).code == 0, "it to catch up")
    assert_same_pages(primary.db, standby.db)


def test_change_too_large_to_log_leaves_the_application_its_space(cluster):
    disk = SmallDisk(cluster, "a", megabytes=64)
    primary = cluster.primary(schema=BANK + BLOBS)
    before = primary.commits()[-1]["lsa"]
    disk.fill(leave=16 << 20)
    execute(primary.db, "UPDATE t SET x = randomblob(2999)")
    primary.wait_problem("too little space")
    bank.transfer(primary.db, *bank.names("more", 50), memo_bytes=10_000)
    assert total(cluster.restore(primary, "--to-lsa", before)) == 3_000_000
    disk.free()
    wait_until(lambda: primary.cli("wait", code=None).code == 0, "it to log again")
    assert_same_pages(primary.db, cluster.restore(primary))


@pytest.mark.parametrize("segment_size", ["64KiB", "4MiB"], ids=["many snapshots", "one snapshot"])
def test_restart_on_a_full_disk_frees_space(cluster, segment_size):
    disk = SmallDisk(cluster, "a", megabytes=256)
    primary = cluster.primary("--segment-size", segment_size, schema=BLOBS)
    rewrite(primary.db, 56, pause=0.01)
    primary.catch_up()
    wait_until(lambda: segment_size == "4MiB" or len(primary.snapshots()) > 1, "another snapshot")
    primary.stop()
    assert (len(primary.snapshots()) == 1) == (segment_size == "4MiB")
    for name in ("diverged", "history"):
        (primary.data_dir / name).mkdir(exist_ok=True)
        (primary.data_dir / name / "kept").write_bytes(bytes(100_000))
    disk.fill()
    primary.options += ["--retain", "1s"]
    primary.start().wait_writable()
    assert shutil.disk_usage(disk.path).free > 8 << 20
    rewrite(primary.db, 2)
    primary.catch_up()
    wait_until(primary.snapshots, "a snapshot")
    assert_same_pages(primary.db, cluster.restore(primary))
    wait_until(lambda: not (primary.data_dir / "history/kept").exists(), "the history to go")
    assert (primary.data_dir / "diverged/kept").exists()
