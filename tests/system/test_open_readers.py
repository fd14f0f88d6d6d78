"""A connection that stays open while its file goes over to another history must not keep the old schema."""

import shutil
import sqlite3

import pytest

from harness import assert_same_pages, execute, scalar, wait_until
from harness.database import insert_blobs
from harness.roles import settle

SCHEMA = "CREATE TABLE filler(x);"
READ = "SELECT * FROM posts"
# Both give their first table the same root page.
POSTS = "CREATE TABLE posts(text); INSERT INTO posts VALUES ('hello');"
PASSWORDS = "CREATE TABLE passwords(secret); INSERT INTO passwords VALUES ('hunter2');"


def open_reader(cluster, node):
    """It keeps the statement prepared."""
    reader = cluster.session(node)
    assert reader.execute(READ) == [("hello",)]
    return reader


def assert_sees_new_schema(reader):
    with pytest.raises(sqlite3.OperationalError, match="no such table: posts"):
        reader.execute(READ)
    assert reader.execute("SELECT * FROM passwords") == [("hunter2",)]


def fork(cluster, old, new, meanwhile=lambda: None):
    """`old` makes posts and is left dead, with a reader open; `new` is promoted without them."""
    new.catch_up()
    new.stop()
    execute(old.db, POSTS)
    meanwhile()
    old.catch_up()
    reader = open_reader(cluster, old)
    old.kill()
    new.start().cli("promote", "--force")
    return reader


def new_pair(cluster, *options):
    old = cluster.primary(*options, schema=SCHEMA)
    return old, cluster.standby(old)


@pytest.mark.parametrize("crash", [None, "rewind-noted", "rewind-undone", "rewind-cut"])
def test_both_sides_of_a_fork_make_a_table(cluster, crash):
    old, new = new_pair(cluster)
    reader = fork(cluster, old, new)
    execute(new.db, PASSWORDS)
    assert scalar(old.db, "PRAGMA schema_version") == scalar(new.db, "PRAGMA schema_version")
    if crash:
        old.start(wait=False, env={"REDOUBT_CRASH_AT": crash})
        assert old.process.wait() == -9
    old.start()
    settle(cluster, new, old)
    assert_sees_new_schema(reader)
    assert not old.events("reseed")
    old.cli("verify")
    assert_same_pages(new.db, cluster.restore(old))


@pytest.mark.parametrize("crash", [None, "unfenced"])
def test_the_other_table_comes_only_after_a_restart_and_a_promotion(cluster, crash):
    old, new = new_pair(cluster)
    reader = fork(cluster, old, new)
    old.start()
    settle(cluster, new, old)
    old.stop()
    old.start(env={"REDOUBT_CRASH_AT": crash or ""})
    settle(cluster, new, old)
    old.cli("promote", code=None if crash else 0)
    if crash:
        assert old.process.wait() == -9
        old.start()
    old.wait_writable()
    execute(old.db, PASSWORDS)
    assert_sees_new_schema(reader)
    settle(cluster, old, new)
    for node in (old, new):
        node.cli("verify")
        assert not node.events("reseed")
    assert_same_pages(old.db, cluster.restore(new))


def test_a_standby_is_rewound_twice_under_its_readers(cluster):
    old, new = new_pair(cluster)
    watcher = cluster.standby(old, name="c")
    new.wait_for(lambda status: len(status["members"]) == 3, "to know the members")
    readers = []

    def read_on_watcher():
        watcher.catch_up()
        readers.append(open_reader(cluster, watcher))
        watcher.stop()

    for _ in range(2):
        readers.append(fork(cluster, old, new, read_on_watcher))
        settle(cluster, new, old.start(), watcher.start())
        old, new = new, old
    execute(old.db, PASSWORDS)
    settle(cluster, old, new, watcher)
    for reader in readers:
        assert_sees_new_schema(reader)
    watcher.cli("verify")
    assert not watcher.events("reseed")


def test_a_reseed_in_place_of_a_rewind(cluster):
    old, new = new_pair(cluster, "--segment-size", "64KiB", "--max-log-size", "1MiB")
    first = old.segments()[-1]
    churn = insert_blobs("filler", 20, 3000) + "DELETE FROM filler"
    reader = fork(cluster, old, new, lambda: wait_until(
        lambda: execute(old.db, churn) or not first.exists(), "the log to pass the cap"))
    execute(new.db, PASSWORDS)
    settle(cluster, new, old.start())
    assert old.events("reseed")
    assert_sees_new_schema(reader)
    old.cli("verify")


@pytest.mark.parametrize("made", ["before it is adopted", "afterwards"])
def test_a_backup_is_adopted_under_a_standbys_reader(cluster, made):
    primary, standby = new_pair(cluster)
    backup = cluster.restore(primary)
    execute(primary.db, POSTS)
    standby.catch_up()
    reader = open_reader(cluster, standby)
    standby.stop()  # So that it gets all that follows in one batch.
    primary.stop()
    if made != "afterwards":
        execute(backup, PASSWORDS)
    primary.delete_database()
    shutil.copy(backup, primary.db)
    cluster.redoubt("adopt", primary.db)
    primary.start().cli("promote", "--force")
    if made == "afterwards":
        execute(primary.db, PASSWORDS)
    primary.catch_up()
    settle(cluster, primary, standby.start())
    assert_sees_new_schema(reader)


def test_a_rewound_file_is_released_as_an_ordinary_one(cluster):
    old, new = new_pair(cluster)
    reader = fork(cluster, old, new)
    settle(cluster, new, old.start())
    old.stop()
    cluster.redoubt("release", old.db)
    execute(old.db, PASSWORDS)
    assert_sees_new_schema(reader)
    reader.close()
    execute(old.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert old.db.read_bytes()[72:92] == bytes(20)
