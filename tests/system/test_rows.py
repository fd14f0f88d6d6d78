"""The replica, the replayed audit log and the folded change stream each equal the source."""

import math
import random
import struct
from contextlib import closing

import pytest

from harness import connect, dump, execute, query, rounds, sample
from harness.database import insert_blobs
from harness.rows import RowUsers, changes, replay_audit
from harness.sqlites import SQLITES

FILL = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"

# Each is a schema, then commits.
HARD_CASES = {
    "unique values trade places": [
        "CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE ON CONFLICT REPLACE, v)",
        "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)",
        "BEGIN; UPDATE t SET u = 'x' WHERE id = 1; UPDATE t SET u = 'a' WHERE id = 2;"
        " UPDATE t SET u = 'b' WHERE id = 1; COMMIT", "INSERT INTO t VALUES (4, 'c', 4)"
    ],
    "keys trade places": [
        "CREATE TABLE t(k TEXT PRIMARY KEY, v);"
        " INSERT INTO t VALUES ('a', 1), ('b', 2), (NULL, 3), (NULL, 4)",
        "BEGIN; UPDATE t SET k = 'x' WHERE v = 1; UPDATE t SET k = 'a' WHERE v = 2;"
        " UPDATE t SET k = 'b' WHERE v = 1; COMMIT", "DELETE FROM t WHERE v = 3"
    ],
    "without rowid, with rows in interior pages": [
        "CREATE TABLE t(a COLLATE nocase, b, v, PRIMARY KEY (a DESC, b)) WITHOUT ROWID",
        FILL.format(3000) + "INSERT INTO t SELECT 'K' || i, i % 3 * 0.5, randomblob(i % 900) FROM n",
        "UPDATE t SET a = lower(a) WHERE b = 0", "UPDATE t SET v = randomblob(5000) WHERE a LIKE 'k1_'",
        "DELETE FROM t WHERE b = 0.5"
    ],
    "overflow pages change under their leaf": [
        "CREATE TABLE t(id INTEGER PRIMARY KEY, big, tail); CREATE INDEX wide ON t(big);" + FILL.format(40) +
        "INSERT INTO t SELECT i, randomblob(20000), 'aaaa' FROM n",
        "UPDATE t SET tail = 'bbbb' WHERE id = 17", "UPDATE t SET tail = 'cccc' WHERE id % 7 = 0"
    ],
    "a value larger than any message": [
        "CREATE TABLE t(x, y)", "INSERT INTO t VALUES (randomblob(6000000), hex(randomblob(1500000)))",
        "UPDATE t SET y = 1", "DELETE FROM t"
    ],
    "short records and defaults": [
        "CREATE TABLE t(a); INSERT INTO t VALUES (1), (2), (3)", "ALTER TABLE t ADD COLUMN r REAL DEFAULT 3",
        "ALTER TABLE t ADD COLUMN s TEXT DEFAULT 'it''s'", "UPDATE t SET a = 9 WHERE a = 1",
        "DELETE FROM t WHERE a = 2", "ALTER TABLE t DROP COLUMN r"
    ],
    "generated columns": [
        "CREATE TABLE t(a, v AS (a + 1), s AS (a * 2) STORED, b UNIQUE)",
        "INSERT INTO t(a, b) VALUES (1, 1), (2, 2)", "UPDATE t SET a = a + 10", "UPDATE t SET b = b + 5"
    ],
    "counters": [
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, v)", "INSERT INTO t(v) VALUES (1), (2)",
        "BEGIN; INSERT INTO t(v) VALUES (3); DELETE FROM t WHERE v = 3; COMMIT",
        "UPDATE sqlite_sequence SET seq = 100", "ALTER TABLE t RENAME TO u", "INSERT INTO u(v) VALUES (4)",
        "PRAGMA user_version = 7", "PRAGMA application_id = -5", "ANALYZE"
    ],
    "triggers, views and foreign keys": [
        "CREATE TABLE p(id INTEGER PRIMARY KEY); CREATE TABLE c(p REFERENCES p ON DELETE CASCADE);"
        " CREATE TABLE n(x)",
        "CREATE TRIGGER noting AFTER INSERT ON p BEGIN INSERT INTO n VALUES (random()); END",
        "CREATE VIEW v AS SELECT * FROM p JOIN c ON p = id",
        "INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1), (2)",
        "PRAGMA foreign_keys = ON; DELETE FROM p WHERE id = 1", "ALTER TABLE p RENAME TO parent",
        "ALTER TABLE parent RENAME COLUMN id TO key", "INSERT INTO parent VALUES (3)"
    ],
    "tables trade names": [
        "CREATE TABLE a(x); CREATE TABLE b(y, z); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2, 3)",
        "BEGIN; ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b;"
        " INSERT INTO b VALUES (4); COMMIT"
    ],
    "a rebuild, as ORMs make it": [
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a varchar(10)); CREATE INDEX i ON t(a);"
        " CREATE TABLE c(t REFERENCES t); INSERT INTO t(a) VALUES ('1'), ('2'); INSERT INTO c VALUES (1)",
        "BEGIN; CREATE TABLE new__t(id INTEGER PRIMARY KEY AUTOINCREMENT, a integer NOT NULL, b);"
        " INSERT INTO new__t SELECT id, a, 'new' FROM t; DROP TABLE t; ALTER TABLE new__t RENAME TO t;"
        " CREATE INDEX i ON t(a); COMMIT", "INSERT INTO t(a) VALUES (3)"
    ],
    "vacuum renumbers rows": [
        "CREATE TABLE t(x); CREATE TABLE k(id INTEGER PRIMARY KEY, y); CREATE INDEX i ON k(y)",
        FILL.format(500) + "INSERT INTO t SELECT i % 5 FROM n", "INSERT INTO k SELECT rowid, x FROM t",
        "DELETE FROM t WHERE rowid % 3 = 0", "VACUUM", "UPDATE t SET x = 9 WHERE rowid = 4"
    ],
    "virtual tables": [
        "CREATE TABLE t(x)", "CREATE VIRTUAL TABLE f USING fts5(body)",
        "CREATE VIRTUAL TABLE r USING rtree(id, a, b)",
        "INSERT INTO f VALUES ('hello world'), ('other words'); INSERT INTO r VALUES (1, 0, 1)",
        "DELETE FROM f WHERE rowid = 1", "ALTER TABLE f RENAME TO g", "INSERT INTO g VALUES ('more')",
        "DROP TABLE r"
    ],
    "names that look like SQL": [
        "CREATE TABLE t(x)", 'CREATE TABLE "a""; DROP TABLE t; --\n.quit\r\n"("b\n/\ngo\n", [c\'d], "*/ é")',
        'INSERT INTO "a""; DROP TABLE t; --\n.quit\r\n" VALUES (\'\n.quit\n\', \'; --\r\n\', 1)',
        'UPDATE "a""; DROP TABLE t; --\n.quit\r\n" SET "*/ é" = 2',
        "CREATE TABLE u(x) -- a comment at the end", "CREATE VIEW v AS SELECT * FROM u -- another",
        "CREATE INDEX i ON u(x) /* unclosed",
        "CREATE VIEW w AS SELECT x\n /\n 2\nGO\nFROM u"
    ],
    "UTF-16": [
        "PRAGMA encoding = 'UTF-16be'; CREATE TABLE é(k TEXT PRIMARY KEY, v) WITHOUT ROWID",
        "INSERT INTO é VALUES ('漢😀', char(65279) || 'x'), ('b', 'a' || char(0) || 'b')",
        "UPDATE é SET v = v || 'é'"
    ],
}


@pytest.mark.parametrize("steps", HARD_CASES.values(), ids=HARD_CASES)
def test_hard_case(cluster, steps):
    users = RowUsers(cluster, schema=steps[0])
    for script in steps[1:]:
        execute(users.primary.db, script)
    users.check()


@pytest.mark.parametrize("seed", range(rounds(6, 200)))
def test_random_schema_and_workload(cluster, seed):
    users = RowUsers(cluster, schema=f"""
        PRAGMA page_size = {512 << 3 * seed % 8}; PRAGMA auto_vacuum = {seed % 3}; CREATE TABLE t(a, b)""")
    cluster.random_writer(users.primary, seed, count=200, pause=0).finish()
    users.primary.stop()
    cluster.random_writer(users.primary, seed + 1000, count=20, pause=0).finish()
    users.primary.start()
    cluster.random_writer(users.primary, seed + 2000, count=50, pause=0).finish()
    users.check()


@pytest.mark.parametrize("application", SQLITES, ids=str)
@pytest.mark.parametrize("seed", range(rounds(3, 100)))
def test_random_formulas(cluster, application, seed):
    def write(path, seed, count):
        arguments = dict(path=str(path), seed=seed, count=count, pause=0, ddl=True, formulas=True,
                         setup="PRAGMA synchronous = OFF")
        cluster.application("random_writer", arguments, application.env).finish()

    source = cluster.folder / "source.db"
    execute(source, "CREATE TABLE t(a, b)")
    write(source, seed, count=seed % 3 * 60)
    users = RowUsers(cluster, source=source)
    write(users.primary.db, seed + 1000, count=150)
    users.replica.restart()
    users.primary.stop()
    write(users.primary.db, seed + 2000, count=30)
    users.primary.start()
    write(users.primary.db, seed + 3000, count=80)
    users.check_stored_values(application)


@pytest.mark.parametrize("name", ["sakila.db", "chinook.db"])
def test_sample_database(cluster, name):
    users = RowUsers(cluster, source=sample(name))
    cluster.random_writer(users.primary, 1, count=150, pause=0, ddl=False).finish()
    users.check()


def test_django_migrations(cluster):
    users = RowUsers(cluster)
    script = f"""
import django
from django.conf import settings
from django.core.management import call_command
database = dict(ENGINE="django.db.backends.sqlite3", NAME={str(users.primary.db)!r})
settings.configure(DATABASES=dict(default=database),
                   INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"], USE_TZ=True)
django.setup()
call_command("migrate")
from django.contrib.auth.models import User
User.objects.create(username="ada")
call_command("migrate", "auth", "0001")
call_command("migrate")
"""
    assert cluster.spawn(["/usr/bin/python3", "-c", script]).wait() == 0
    users.check()
    assert query(users.replica.db, "SELECT username FROM auth_user") == [("ada",)]


def test_every_value_replays_exactly(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE t(id INTEGER PRIMARY KEY, v, r REAL)")
    chance = random.Random(1)
    floats = [struct.unpack("d", chance.randbytes(8))[0]
              for _ in range(3000)] + [chance.random() for _ in range(3000)]
    floats = [each
              for each in floats if not math.isnan(each)] + [-0.0, 5e-324, math.inf, -math.inf, 1.0, 2.0**63]
    others = [2**63 - 1, -2**63, 2**53 + 1, "", "'\"\\\r\n\x1a\t", "a\0b", b"", b"\0\xff", None, "\u2028😀"]
    with closing(connect(users.primary.db)) as db:
        db.execute("BEGIN")
        db.executemany("INSERT INTO t(v, r) VALUES (?1, ?1)", [(each,) for each in floats + others])
        db.execute("INSERT INTO t(v) VALUES (CAST(x'c328ff00ed' AS text))")
        db.execute("COMMIT")
        db.execute("UPDATE t SET id = -id")
    users.check()


def test_columns_that_take_every_name_of_the_rowid(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE t(rowid, _rowid_, oid)")
    execute(users.primary.db, "INSERT INTO t VALUES (1, 1, 1), (1, 1, 1), (2, 2, 2), (1, 1, 1.0);"
            "DELETE FROM t WHERE typeof(oid) = 'real'; UPDATE t SET oid = 5 WHERE oid = 1 LIMIT 1")
    users.replica.catch_up()
    users.primary.catch_up()
    assert dump(users.replica.db, ["t"]) == dump(users.primary.db) == dump(
        replay_audit(cluster, users.audit, users.base))


def test_blob_io_under_a_stored_generated_column(cluster):
    users = RowUsers(
        cluster,
        schema="CREATE TABLE t(b, s AS (hex(substr(b, 1, 1))) STORED); INSERT INTO t VALUES (x'0102')")
    with closing(connect(users.primary.db)) as db:
        with db.blobopen("t", "b", 1) as blob:
            blob[0] = 9
        users.replica.catch_up()
        assert query(users.replica.db, "SELECT b FROM t") == [(b"\x09\x02",)]
        db.execute("DELETE FROM t")
    users.replica.catch_up()
    assert query(users.replica.db, "SELECT * FROM t") == []


def test_damaged_table_is_reported_and_the_standby_goes_on(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE good(x); CREATE TABLE bad(x); CREATE INDEX i ON bad(x);"
                     + insert_blobs("bad", 100, 100))
    standby = cluster.standby(users.primary)
    execute(users.primary.db,
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = 9999 WHERE name = 'bad'")
    standby.catch_up()
    standby.cli("verify")
    users.replica.wait_problem("bad", "reload")
    assert "bad" in users.replica.cli("wait", "--timeout", "100ms", code=1).err
    assert any(change["op"] == "reload" and "note" in change for change in changes(users.primary))
