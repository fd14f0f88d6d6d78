"""Replaying diverged commits on a primary that went on without them."""

import shutil
import subprocess

import pytest

from harness import REDOUBT, dump, execute, query, scalar
from harness.database import insert_blobs
from harness.roles import saved_scripts, settle
from harness.sqlites import SQLITES

SCHEMA = """
    CREATE TABLE note(text);
    CREATE TABLE account(id INTEGER PRIMARY KEY, name TEXT COLLATE nocase UNIQUE, balance, photo);
    INSERT INTO account VALUES (1, 'ann', 100, zeroblob(50000)), (2, 'bob', 0.1, NULL);
    CREATE TABLE setting(key TEXT PRIMARY KEY ON CONFLICT REPLACE, value) WITHOUT ROWID;
    INSERT INTO setting VALUES ('colour', 'red');
    CREATE TABLE event(what); INSERT INTO event VALUES ('first');
    CREATE TABLE ticket(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO ticket VALUES (1);
    CREATE TABLE "odd ""name'
go"(a PRIMARY KEY, "b\r\nc"); INSERT INTO "odd ""name'
go" VALUES (1, 1);
    CREATE VIEW rich AS SELECT * FROM account;
"""
ODD = '"odd ""name\'\ngo"'
TAKE = "UPDATE account SET balance = balance - 10 WHERE id = 1"
ADD = "UPDATE account SET balance = balance + 500 WHERE id = 1"
GONE = "DELETE FROM account WHERE id = 1"
RENAME = "UPDATE account SET name = 'anna' WHERE id = 1"
NEW_COLUMN = "ALTER TABLE account ADD COLUMN mail; UPDATE account SET mail = 'x'"

# What the old primary did; and each thing that the new one may have done, with what the message names.
CONFLICTS = {
    "update": (TAKE, "account", [ADD, GONE, RENAME, "UPDATE account SET photo = x'00'",
                                 "UPDATE account SET name = 'ANN' WHERE id = 1", "DROP TABLE account",
                                 "DROP VIEW rich; ALTER TABLE account DROP COLUMN photo"]),
    "update of a unique column": (RENAME, "account", [ADD, GONE, NEW_COLUMN]),
    "delete": (GONE, "account", [ADD, GONE, NEW_COLUMN, "UPDATE account SET photo = randomblob(50000)"]),
    "row without a key": ("DELETE FROM event", "event", ["DELETE FROM event; INSERT INTO event VALUES (2)"]),
    "insert that would replace": ("INSERT INTO setting VALUES ('size', 1)", "setting",
                                  ["INSERT INTO setting VALUES ('size', 2)"]),
    "drop": ("DROP TABLE setting", "setting", ["INSERT INTO setting VALUES ('size', 2)",
                                               "UPDATE setting SET value = 'blue'",
                                               "ALTER TABLE setting ADD COLUMN more DEFAULT 1"]),
    "drop of a column": ("ALTER TABLE setting DROP COLUMN value", "setting",
                         ["UPDATE setting SET value = 1"]),
    "migration": ("CREATE TABLE next(what NOT NULL); INSERT INTO next SELECT * FROM event; DROP TABLE event;"
                  "ALTER TABLE next RENAME TO event", "event", ["INSERT INTO event VALUES ('second')"]),
    "view": ("DROP VIEW rich", "rich", ["DROP VIEW rich; CREATE VIEW rich AS SELECT 1"]),
    "counter": ("INSERT INTO ticket VALUES (5); DELETE FROM ticket WHERE id = 5", "ticket",
                ["INSERT INTO ticket VALUES (9); DELETE FROM ticket WHERE id = 9"]),
    "user_version": ("PRAGMA user_version = 1", "user_version", ["PRAGMA user_version = 2"]),
    "odd names": (f"UPDATE {ODD} SET \"b\r\nc\" = 2", "odd \"name'", [f"DELETE FROM {ODD}"]),
}
SHELLS = [sqlite.shell for sqlite in SQLITES if sqlite.present]


def diverge(cluster, *commits, schema=SCHEMA):
    """Returns the new primary, and the script of the commits that it lacks."""
    old = cluster.primary(schema=schema)
    new = cluster.standby(old)
    new.stop()
    for sql in commits:
        execute(old.db, f"BEGIN; {sql}; COMMIT")
    old.catch_up()
    lost = dump(old.db)
    old.kill()
    new.start().cli("promote", "--force")
    settle(cluster, new, old.start())
    script, = saved_scripts(old)
    return new, script, lost


def replay_as_the_runbook_says(shell, script, database):
    command = [REDOUBT, "run", "--", shell, "-bail", "-cmd", ".dbconfig enable_trigger off", database]
    return subprocess.run(command, input=script.read_bytes(), capture_output=True)


def copy_after(cluster, database, sql):
    copy = cluster.folder / "copy.db"
    shutil.copy(database, copy)
    execute(copy, sql)
    return copy


@pytest.mark.parametrize("shell", SHELLS)
def test_a_balance_that_both_sides_changed_is_not_overwritten(cluster, shell):
    new, script, _ = diverge(cluster, "INSERT INTO note VALUES ('before')",
                             f"INSERT INTO note VALUES ('with it'); {TAKE}",
                             "INSERT INTO note VALUES ('after')")
    execute(new.db, ADD)
    result = replay_as_the_runbook_says(shell, script, new.db)
    assert result.returncode != 0 and b"conflict in account: a row has changed or gone" in result.stderr
    assert scalar(new.db, "SELECT balance FROM account WHERE id = 1") == 600
    assert query(new.db, "SELECT * FROM note") == [("before",)]
    assert script.stat().st_size < 10_000  # The photo is not in it.


@pytest.mark.parametrize("case", CONFLICTS)
def test_each_kind_of_conflict_stops_the_commit(cluster, case):
    lost_sql, name, rivals = CONFLICTS[case]
    new, script, lost = diverge(cluster, f"INSERT INTO note VALUES ('with it'); {lost_sql}")
    at_fork = cluster.restore(new)
    for shell in SHELLS:
        for rival in rivals:
            copy = copy_after(cluster, at_fork, rival)
            before = dump(copy)
            result = replay_as_the_runbook_says(shell, script, copy)
            assert result.returncode != 0 and name.encode() in result.stderr, (rival, result.stderr)
            assert dump(copy) == before, rival
            execute(copy, "PRAGMA journal_mode = DELETE")
        unrelated = "UPDATE account SET balance = 7 WHERE id = 2"
        copy = copy_after(cluster, at_fork, unrelated)
        result = replay_as_the_runbook_says(shell, script, copy)
        assert result.returncode == 0, result.stderr
        execute(copy, "UPDATE account SET balance = 0.1 WHERE id = 2; PRAGMA journal_mode = DELETE")
        assert dump(copy) == lost


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16be"])
def test_no_conflict_is_seen_where_there_is_none(cluster, encoding):
    schema = f"""PRAGMA encoding = '{encoding}'; {SCHEMA}
        CREATE TABLE computed(a REAL, b AS (a * 2) STORED, c AS (a + 1), "true" TEXT);
        INSERT INTO computed VALUES (1e-301 / 3, CAST(x'ff00d8' AS TEXT)), (2, printf('%3000s', 'é'));
        CREATE TABLE child(id REFERENCES account); CREATE INDEX by_id ON child(id);
        CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('one two');"""
    new, script, lost = diverge(
        cluster, "UPDATE computed SET a = a + 1", "DELETE FROM computed",
        "UPDATE words SET body = 'three'", "DROP TABLE words", f"ALTER TABLE {ODD} ADD COLUMN d DEFAULT 1.5",
        f"UPDATE {ODD} SET d = 2", f"DROP TABLE {ODD}", "ALTER TABLE account RENAME TO holder",
        "ALTER TABLE holder ADD COLUMN n DEFAULT 'x'; UPDATE holder SET n = 'y', name = name || '!'",
        "DROP VIEW rich; DROP INDEX by_id", "ALTER TABLE holder DROP COLUMN balance", "DROP TABLE child",
        "ALTER TABLE ticket RENAME TO pass; UPDATE sqlite_sequence SET seq = 0", "PRAGMA application_id = 7",
        schema=schema)
    for shell in SHELLS:
        copy = cluster.restore(new)
        result = replay_as_the_runbook_says(shell, script, copy)
        assert result.returncode == 0, result.stderr
        assert dump(copy) == lost


def test_a_drop_of_too_much_to_compare_waits_until_its_check_is_deleted(cluster):
    schema = "CREATE TABLE bulk(x);" + insert_blobs("bulk", 35, 1 << 20, "zeroblob")
    new, script, lost = diverge(cluster, "DROP TABLE bulk", schema=schema)
    result = replay_as_the_runbook_says(SHELLS[0], script, new.db)
    assert result.returncode != 0 and b"conflict in bulk" in result.stderr
    lines = script.read_text().splitlines(keepends=True)
    script.write_text("".join(line for line in lines if not line.startswith("INSERT INTO temp.")))
    assert replay_as_the_runbook_says(SHELLS[0], script, new.db).returncode == 0
    assert dump(new.db) == lost
