"""The application is never worse off than without redoubt: its commits, its files, its checkpoints."""

import os
import shutil
import signal
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import BANK, REDOUBT, Cluster, assert_same_pages, bank, connect, execute, rounds, scalar
from harness.database import insert_blobs
from harness.files import file_alone, wait_wal_empty
from harness.processes import run

MIB = 1 << 20
INSERT = "INSERT INTO transfer(token) VALUES (?)"


@pytest.mark.parametrize("moment", ["application closed", "application idle", "daemon stopped"])
def test_no_spent_wal_is_left(cluster, pair, moment):
    primary, standby = pair
    application = cluster.session(primary)
    application.execute(INSERT, ["only in the -wal"])
    standby.catch_up()
    if moment == "application closed":
        application.close()
    for node in pair:
        if moment == "daemon stopped":
            node.stop()
            assert node.wal.stat().st_size == 0
        wait_wal_empty(node)
        assert bank.tokens(file_alone(node, cluster.folder / f"{node}.db")) == {"only in the -wal"}


def test_long_wal_is_emptied_too(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    execute(primary.db, insert_blobs("t", 80, MIB, "zeroblob"))
    wait_wal_empty(primary)
    assert scalar(file_alone(primary, cluster.folder / "copy.db"), "SELECT count(*) FROM t") == 80


def test_emptying_the_wal_never_fails_a_writer(cluster, pair):
    """Each connection comes just as the daemon sets about the last one's -wal."""
    primary, standby = pair
    count = rounds(150, 1500)
    for number in range(count):
        with closing(connect(primary.db, timeout=0)) as db:
            db.execute(INSERT, [str(number)])
        time.sleep(0.015 + number % 40 / 1000)
    cluster.converge(primary, standby)
    assert len(bank.tokens(standby.db)) == count and not primary.events("gap")


def test_daemon_killed_while_it_empties_the_wal(cluster, pair):
    primary, standby = pair
    primary.stop()
    primary.start(env={"REDOUBT_CRASH_AT": "wal-index-emptied"})
    bank.transfer(primary.db, "before")
    assert primary.process.wait() == -signal.SIGKILL
    bank.transfer(primary.db, "after")
    cluster.converge(primary.start(), standby)
    assert bank.tokens(standby.db) == {"before", "after"}


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]], ids="".join)
def test_deleting_a_wal_that_only_the_daemon_kept_costs_nothing(cluster, pair, suffixes):
    primary, standby = pair
    primary.pause()
    bank.transfer(primary.db, *bank.names("t", 5))
    for suffix in suffixes:
        os.unlink(f"{primary.db}{suffix}")
    primary.resume()
    primary.wait_log("deleted while in use")
    primary.wait_healthy()
    cluster.converge(primary, standby)
    assert len(bank.tokens(primary.db)) == 5


@pytest.mark.parametrize("role", [0, 1], ids=["primary", "standby"])
def test_a_connection_that_is_left_with_a_deleted_shm_is_named_until_it_closes(cluster, pair, role):
    node = pair[role]
    reader = cluster.bank_reader(node)
    reader.advance(1)
    reader.pause()
    for suffix in ("-wal", "-shm"):
        os.unlink(f"{node.db}{suffix}")
    node.wait_problem(f"process {reader.pid}", "restart it")
    node.wait_for(lambda status: "while in use" not in status["problem"], "to have recovered otherwise")
    assert not node.status()["healthy"]
    reader.kill()
    node.wait_healthy()


def reserve_checksum_bytes(path):
    run(["sqlite3", path, ".filectrl reserve_bytes 8", "VACUUM"]).expect(0)


def test_database_of_the_checksum_vfs_is_refused_untouched(cluster):
    node = cluster.node("a")
    execute(node.db, BANK)
    reserve_checksum_bytes(node.db)
    content = node.db.read_bytes()
    assert "checksum VFS" in node.refusal()
    assert os.listdir(node.db.parent) == ["app.db"] and node.db.read_bytes() == content


def test_database_that_is_converted_to_the_checksum_vfs_is_given_up(cluster, pair):
    primary, standby = pair
    reserve_checksum_bytes(primary.db)
    primary.wait_problem("checksum VFS")
    bank.transfer(primary.db, "the application goes on")
    assert bank.tokens(primary.db) == {"the application goes on"} and standby.db.read_bytes()[20] == 0


@pytest.mark.parametrize("ending", ["resume", "kill"])
def test_commit_whose_frame_fails_its_checksum_is_not_erased(cluster, pair, ending):
    """SQLite's checksum VFS, in 3.40, changes a page after its frame is summed. Its checkpoint takes it."""
    primary, standby = pair
    primary.pause()
    execute(primary.db, "INSERT INTO transfer(token) VALUES ('as summed')")
    with open(primary.wal, "r+b") as wal:
        wal.seek(wal.read().index(b"as summed"))
        wal.write(b"rewritten")
    getattr(primary, ending)()
    wait_wal_empty(primary)
    assert bank.tokens(primary.db) == {"rewritten"} and not bank.tokens(standby.db)
    if ending == "resume":
        primary.wait_problem("is not what SQLite committed", "redoubt adopt")


def test_checkpoints_beside_a_writer_in_the_same_process(cluster, pair):
    """A checkpoint that waits for the daemon holds the write lock meanwhile."""
    primary, standby = pair
    done, outcomes = threading.Event(), []

    def write():
        with closing(connect(primary.db, timeout=1.5)) as db:
            db.execute("PRAGMA synchronous = OFF")
            while not done.wait(0.0002):
                try:
                    db.execute(INSERT, ["x" * 500])
                except sqlite3.Error as error:
                    outcomes.append(error)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        with closing(connect(primary.db, timeout=30)) as db:
            for _ in range(rounds(300, 3000)):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                time.sleep(0.01)
    finally:
        done.set()
        writer.join()
    assert not outcomes
    cluster.converge(primary, standby)
    assert not primary.events("gap")


@pytest.mark.parametrize("change", [os.utime, lambda path: os.chmod(path, 0o640)], ids=["touch", "chmod"])
def test_touching_the_file_has_no_effect(cluster, change):
    primary = cluster.primary("--sync", schema=BANK)
    standby = cluster.standby(primary)
    primary.wait_healthy()
    before = len(primary.log()), len(standby.log())
    writer = cluster.bank_writer(primary, guarded=True, pause=0, timeout=0, memo_bytes=4000)
    for _ in range(20):
        writer.advance(20)
        for node in (primary, standby):
            change(node.db)
    writer.stop()
    cluster.converge(primary, standby)
    assert "error" not in (primary.log()[before[0]:] + standby.log()[before[1]:]).lower()
    assert not primary.events("gap") and not standby.events("reseed")


@pytest.mark.parametrize("pause", [0, 0.002, 0.01, 0.03])
def test_stop_during_the_start_logs_the_commit_or_says_so(cluster, pause):
    primary = cluster.primary(schema=BANK + "CREATE TABLE bulk(x);" + insert_blobs("bulk", 30, MIB))
    primary.stop()
    bank.transfer(primary.db, "while down")
    primary.start(wait=False)
    while "is node" not in primary.log():  # No pause: the signal must land inside the start.
        assert primary.running
    time.sleep(pause)
    primary.stop()
    assert bank.tokens(cluster.restore(primary)) == {"while down"} or "may not be logged" in primary.log()


def test_stop_during_a_start_that_cannot_finish_says_so(cluster):
    primary = cluster.primary(schema=BANK)
    primary.stop()
    application = cluster.session(primary)
    application.execute("PRAGMA locking_mode = EXCLUSIVE")
    application.execute(INSERT, ["unlogged"])
    primary.start(wait=False).wait_log("is node")
    primary.stop()
    assert "may not be logged" in primary.log()


def test_standby_wal_is_bounded_under_overlapping_readers(cluster, pair):
    primary, standby = pair
    readers = [cluster.session(standby) for _ in range(2)]
    writer = cluster.bank_writer(primary, pause=0.0005, memo_bytes=60_000)
    readers[1].execute("BEGIN")
    largest = 0
    while primary.db.stat().st_size < 200 * MIB:
        readers[0].execute("BEGIN")
        readers[0].execute("SELECT * FROM counter")
        readers[1].execute("COMMIT")
        readers.reverse()
        time.sleep(0.05)
        largest = max(largest, standby.wal.stat().st_size)
    writer.stop()
    assert largest < 80 * MIB
    cluster.converge(primary, standby)


@pytest.mark.parametrize("which", [0, 1], ids=["primary", "standby"])
def test_long_reader_is_named(cluster, pair, which):
    node = pair[which]
    reader = cluster.session(node)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM counter")
    bank.transfer(pair[0].db, *bank.names("t", 40), memo_bytes=MIB)
    node.wait_problem(f"process {reader.pid} ", "-wal")
    reader.execute("COMMIT")
    node.wait_healthy()
    cluster.converge(*pair)


def as_user(user, *groups):
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={user}", f"--regid={user}", membership, "--pdeathsig=KILL"]


@pytest.fixture
def shared_node():
    """A node whose folder and program any user can reach. Its database is 1001:1001, mode 0660."""
    if os.geteuid() != 0:
        pytest.skip("changing users needs root")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        os.chmod(folder, 0o755)
        program = Path(shutil.copy(REDOUBT, folder))
        node = cluster.node("a")
        command = node.command
        node.command = lambda: [program if word == REDOUBT else word for word in command()]
        node.cli_command = lambda *words: [REDOUBT, *words, "--node", node.address, "--key", node.key]
        cluster.redoubt("keygen", cluster.key)
        cluster.key.chmod(0o644)
        execute(node.db, BANK)
        for path, mode in ((node.db.parent, 0o777), (node.db, 0o660)):
            os.chown(path, 1001, 1001)
            path.chmod(mode)
        yield cluster, node


def insert_as_owner(node):
    run([*as_user(1001), "sqlite3", node.db, "INSERT INTO transfer(token) VALUES ('x')"]).expect(0)


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_daemon_that_is_only_in_the_databases_group(shared_node, journal):
    cluster, node = shared_node
    execute(node.db, f"PRAGMA journal_mode = {journal}")
    node.wrapper = as_user(1002, 1001)
    for _ in range(2):
        node.start().wait_writable()
        insert_as_owner(node)
        node.stop()
        insert_as_owner(node)
    node.start().catch_up()
    assert scalar(cluster.restore(node), "SELECT count(*) FROM transfer") == 4


def test_usual_user_goes_on_after_root(shared_node):
    cluster, node = shared_node
    node.options += ["--sync", "--audit-dir", node.db.parent / "audit"]
    for wrapper in ([], as_user(1001), [], as_user(1001)):
        node.wrapper = wrapper
        node.start().wait_writable()
        insert_as_owner(node)
        node.catch_up()
        node.stop()
        cluster.redoubt("restore", node.db, "--in-place")
    assert {path.stat().st_uid for path in node.db.parent.rglob("*")} == {1001}
    assert scalar(node.db, "SELECT count(*) FROM transfer") == 4
    assert_same_pages(node.db, cluster.restore(node))


def test_daemon_that_would_shut_the_group_out_is_refused_untouched(shared_node):
    _, node = shared_node
    os.chown(node.db, 1002, 1001)
    content = node.db.read_bytes()
    node.wrapper = as_user(1002)
    assert "group 1001" in node.refusal()
    assert os.listdir(node.db.parent) == ["app.db"] and node.db.read_bytes() == content
