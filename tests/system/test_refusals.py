"""Bad input gets a clear error and harms nothing; unusual input works."""

import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

from harness import BANK, REDOUBT, Cluster, bank, execute, pages
from harness.processes import run

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL"]


@pytest.fixture
def open_cluster():
    """A cluster in a folder that other users may enter."""
    if os.geteuid():
        pytest.skip("only root can act as another user")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        os.chown(folder, NOBODY, NOBODY)
        yield cluster


@pytest.mark.parametrize("content", [b"name,price\n" * 500, b"x", b"SQLite format 3\0" + b"\xff" * 5000])
def test_file_that_is_not_sqlite(cluster, content):
    node = cluster.node("a")
    node.db.write_bytes(content)
    said = node.refusal()
    assert str(node.db) in said and "not a" in said
    assert node.db.read_bytes() == content
    assert os.listdir(node.db.parent) == ["app.db"]


def test_folder_in_place_of_a_file(cluster):
    node = cluster.node("a")
    node.db.mkdir()
    assert str(node.db) in node.refusal()


def test_missing_file_without_create(cluster):
    node = cluster.node("a")
    assert "--create" in node.refusal()
    assert os.listdir(node.db.parent) == []


def test_standby_path_that_holds_another_database(cluster):
    primary = cluster.primary(schema=BANK)
    standby = cluster.node("b", "--follow", primary.address)
    execute(standby.db, "CREATE TABLE precious(x); INSERT INTO precious VALUES (1)")
    content = standby.db.read_bytes()
    assert str(standby.db) in standby.refusal()
    assert standby.db.read_bytes() == content


def test_standby_file_is_not_taken_for_a_new_primary(cluster, pair):
    _, standby = pair
    standby.stop()
    node = cluster.node("c")
    shutil.copyfile(standby.db, node.db)
    shutil.copyfile(standby.wal, node.wal)
    assert "release" in node.refusal()


def assert_holds_its_ground(standby, content):
    standby.wait_for(lambda status: "unreachable" not in status["problem"] and any(
        word in status["problem"] for word in ("another database", "ahead", "differ")), "to raise an alarm")
    assert not standby.status()["healthy"]
    standby.cli("wait", "--timeout", "300ms", code=1)
    assert pages(standby.db) == content


@pytest.mark.parametrize("fate", ["unrelated", "wiped", "data directory lost"])
def test_standby_of_a_primary_that_is_not_the_same(cluster, pair, fate):
    primary, standby = pair
    bank.transfer(primary.db, "precious")
    standby.catch_up()
    content = pages(standby.db)
    primary.stop()
    shutil.rmtree(primary.data_dir)
    if fate != "data directory lost":
        for path in primary.db.parent.iterdir():
            path.unlink()
    if fate == "unrelated":
        execute(primary.db, BANK)
    primary.options.append("--create")
    primary.start()
    execute(primary.db, "CREATE TABLE other(x)")
    assert_holds_its_ground(standby, content)
    primary.wait_problem("another database")
    assert not primary.status()["writable"]


@pytest.mark.parametrize("new_commits", [0, 200], ids=["behind the standby", "overtaking it"])
def test_standby_of_a_rolled_back_primary(cluster, pair, new_commits):
    """As when a virtual machine is reverted: the files are the same ones, with their earlier content."""
    primary, standby = pair
    primary.stop()
    earlier = {path: path.read_bytes() for path in primary.db.parent.rglob("*") if path.is_file()}
    primary.start().wait_writable()
    bank.transfer(primary.db, *bank.names("precious", 20))
    standby.catch_up()
    content = pages(standby.db)
    standby.stop()
    primary.stop()
    for path in primary.db.parent.rglob("*"):
        if path.is_file() and path not in earlier:
            path.unlink()
    for path, data in earlier.items():
        path.write_bytes(data)
    primary.start()
    bank.transfer(primary.db, *bank.names("other", new_commits))
    standby.start()
    assert_holds_its_ground(standby, content)
    primary.wait_problem()


@pytest.mark.parametrize("way", ["same path", "symlink", "hard link", "other data directory", "standby"])
def test_second_daemon_on_a_database(cluster, pair, way):
    primary, standby = pair
    path, options = primary.db, []
    if way.endswith("link"):
        path = cluster.folder / "link.db"
        (os.symlink if way == "symlink" else os.link)(primary.db, path)
    elif way == "other data directory":
        options = ["--data-dir", cluster.folder / "elsewhere"]
    elif way == "standby":
        path, options = standby.db, standby.options
    assert "another" in cluster.node("c", *options, db=path).refusal()
    if way == "hard link":
        path.unlink()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)


def test_second_daemon_on_a_port(cluster):
    first = cluster.primary(schema=BANK)
    second = cluster.node("b", "--create")
    second.address = first.address
    assert first.address in second.refusal()
    assert os.listdir(second.db.parent) == []
    first.wait_healthy()


def test_wrong_key(cluster):
    primary = cluster.primary(schema=BANK)
    stranger = cluster.node("stranger", "--create")
    stranger.key = cluster.folder / "other.key"
    stranger.start()
    assert "key" in cluster.redoubt("status", "--node", primary.address, "--key", stranger.key, code=1).err
    standby = cluster.node("b", "--follow", primary.address)
    standby.key = stranger.key
    standby.start(wait=False).wait_problem("key")
    assert not standby.db.exists() or standby.db.stat().st_size == 0
    assert primary.wait_healthy()["followers"] == []


@pytest.mark.parametrize("content", [None, "", "not a key\n"], ids=["missing", "empty", "text"])
def test_unusable_key(cluster, content):
    primary = cluster.primary(schema=BANK)
    standby = cluster.node("b", "--follow", primary.address)
    standby.key = cluster.folder / "other.key"
    if content is not None:
        standby.key.write_text(content)
    assert str(standby.key) in standby.refusal()
    assert str(standby.key) in standby.cli("status", code=1).err
    assert standby.key.exists() == (content is not None)


def test_primary_that_lost_its_key_does_not_make_another(cluster, pair):
    primary, _ = pair
    primary.stop()
    cluster.key.unlink()
    assert str(cluster.key) in primary.refusal()
    assert not cluster.key.exists()


@pytest.mark.parametrize("locked", ["file", "folder"])
def test_database_that_the_daemon_cannot_write(open_cluster, locked):
    node = open_cluster.node("a")
    execute(node.db, BANK)
    os.chown(node.db.parent if locked == "file" else node.db, NOBODY, NOBODY)
    content = node.db.read_bytes()
    program = shutil.copy(REDOUBT, open_cluster.folder)  # The checkout may be closed to other users.
    result = run([*AS_NOBODY, program, *node.command()[1:]]).expect(1)
    assert str(node.db.parent) in result.err and "user" in result.err
    assert node.db.read_bytes() == content


def test_daemon_run_as_root_leaves_the_application_able_to_write(open_cluster):
    primary = open_cluster.node("a")
    execute(primary.db, BANK)
    for path in (primary.db, primary.db.parent):
        os.chown(path, NOBODY, NOBODY)
    primary.db.chmod(0o600)
    primary.start().wait_writable()
    standby = open_cluster.standby(primary)
    for interrupt in (primary.catch_up, primary.kill, primary.start, primary.stop, primary.start):
        interrupt()
        run([*AS_NOBODY, "sqlite3", "-cmd", ".timeout 60000", primary.db,
             "INSERT INTO account(balance) VALUES (0)"]).expect(0)
    open_cluster.converge(primary, standby)


@pytest.mark.parametrize("name", ["a b 'c' \"d\"", "what?mode=ro#x%41%", "données-漢字", "file:{}$(x)*"])
def test_unusual_paths(cluster, name):
    folder = cluster.folder / name
    primary = cluster.primary(schema=BANK, db=folder / f"{name}.db")
    standby = cluster.standby(primary, db=folder / f"copy {name}.db")
    bank.transfer(primary.db, "first")
    primary.restart()
    cluster.converge(primary, standby)
    standby.cli("verify")
    restored = folder / f"restored {name}"
    cluster.redoubt("restore", standby.data_dir, restored)
    assert bank.tokens(restored) == {"first"}
    with pytest.raises(sqlite3.OperationalError):
        execute(standby.db, "DELETE FROM account", timeout=0)
    assert all(name in path.name for path in folder.iterdir())
