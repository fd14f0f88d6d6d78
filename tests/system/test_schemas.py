"""Rows are exact for any schema, whichever SQLite wrote it."""

import sqlite3
from contextlib import closing

import pytest

from harness import assert_same_pages, connect, execute, query, rounds, scalar
from harness.rows import INFO, RowUsers, assert_same_rows, audit_files, changes, object_names, replay_audit
from harness.sqlites import CURRENT, DEBIANS, SQLITES

# Each is the application's SQLite, a schema with rows, later commits, and what a replica then lists.
CASES = {
    "a stored column that an older SQLite computes otherwise": (CURRENT, """
        CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, ts, day AS (strftime('%F', ts)) STORED UNIQUE);
        CREATE INDEX by_ts ON t(ts); CREATE TRIGGER noting AFTER DELETE ON t BEGIN SELECT 1; END;
        INSERT INTO t(ts) VALUES ('2026-01-02 03:04'), ('2026-02-03'), ('2026-03-04');
        DELETE FROM t WHERE id = 3""", [
        "INSERT INTO t(ts) VALUES ('2027-05-06')", "UPDATE t SET ts = '2020-01-01' WHERE id = 1",
        "ALTER TABLE t RENAME day TO date", "DELETE FROM t WHERE id = 2"], {"t.date"}),
    "an index on such an expression": (CURRENT, """
        CREATE TABLE t(ts, name TEXT); CREATE INDEX by_day ON t(strftime('%F', ts));
        CREATE INDEX by_name ON t(lower(name)) WHERE ts > 0; INSERT INTO t VALUES ('2026-01-02', 'A')""", [
        "INSERT INTO t VALUES ('2026-03-04', 'B')", "ALTER TABLE t RENAME TO u",
        "ALTER TABLE u RENAME ts TO at"], {"by_day"}),
    "views that every reader computes alike, and others": (CURRENT, """
        CREATE TABLE t(ts, n); CREATE VIEW iso AS SELECT strftime('%F', ts) FROM t;
        CREATE VIEW fine AS SELECT unixepoch(ts, 'subsec') FROM t;
        CREATE VIEW daily AS SELECT strftime('%Y-%m', ts), date(ts, '-1 day'), round(avg(n), 2) FROM t""", [
        "INSERT INTO t VALUES ('2026-01-02', 1.5)"], {"iso", "fine"}),
    "many tables with counters and foreign keys": (DEBIANS, "BEGIN;" + "".join(
        f"CREATE TABLE t{n}(id INTEGER PRIMARY KEY AUTOINCREMENT, up REFERENCES t{n // 2});"
        f"INSERT INTO t{n} VALUES (1, 1);" for n in range(rounds(200, 2000))) + "COMMIT", [
        "ALTER TABLE t7 ADD COLUMN c", "INSERT INTO t9(up) VALUES (1)", "ALTER TABLE t3 RENAME id TO key"],
        set()),
    "arguments on which versions differ": (CURRENT, """
        CREATE TABLE t(a TEXT, n); CREATE INDEX emptied ON t(replace(a, '', 'x'));
        CREATE INDEX counted ON t(substr(a, 1, n)); CREATE INDEX plain ON t(replace(a, '-', ''));
        CREATE INDEX host ON t(substr(a, instr(a, '@') + 1, 20))""", [
        "INSERT INTO t VALUES ('a@bcd', 4294967298)"], {"emptied", "counted"}),
    "a real that becomes text": (CURRENT, """
        CREATE TABLE t(r REAL, s TEXT AS (r) STORED, v TEXT AS (r)); CREATE INDEX i ON t(r || '');
        INSERT INTO t VALUES (0.1 + 0.2)""", ["INSERT INTO t VALUES (1.0 / 3)"], {"t.s", "t.v", "i"}),
    "a check with more arguments": (CURRENT, """
        CREATE TABLE t(doc CHECK (json_valid(doc, 8)), n CHECK (n > 0));
        INSERT INTO t VALUES (jsonb('[1]'), 1)""", [
        "INSERT INTO t VALUES (jsonb('{}'), 2)", "ALTER TABLE t ADD COLUMN m DEFAULT 1_000",
        "UPDATE t SET n = 3"], {"t.doc"}),
    "an index over JSONB, and a view that does not parse": (CURRENT, """
        CREATE TABLE t(doc, a, b); CREATE INDEX by_name ON t(doc->>'name');
        CREATE VIEW above AS SELECT * FROM joined; CREATE VIEW plain AS SELECT count(*), sum(b) FROM t;
        CREATE VIEW joined AS SELECT group_concat(a ORDER BY b) FROM t;
        CREATE TRIGGER instead INSTEAD OF DELETE ON joined BEGIN SELECT 1; END;
        CREATE TRIGGER newer AFTER DELETE ON t BEGIN SELECT group_concat(a ORDER BY b) FROM t; END;
        INSERT INTO t VALUES (jsonb('{"name": "x"}'), 1, 2)""", [
        """INSERT INTO t VALUES (jsonb('{"name": "y"}'), 3, 4)"""], {"by_name", "joined", "above"}),
    "a stored column with a newer function": (CURRENT, """
        CREATE TABLE t(k TEXT PRIMARY KEY, s AS (concat(k, v)) STORED, v) WITHOUT ROWID;
        INSERT INTO t VALUES ('a', 1), ('b', 2); ALTER TABLE t ADD COLUMN w REAL DEFAULT 2""", [
        "INSERT INTO t VALUES ('c', 3, 4)", "UPDATE t SET v = 9 WHERE k = 'a'"], {"t.s"}),
    "all that needs a virtual column goes with it": (CURRENT, """
        CREATE TABLE t(a, v AS (concat(a, 1)) UNIQUE, w AS (v IS NULL), n CHECK (w < 2), kept AS (a + 1));
        CREATE INDEX by_v ON t(v); CREATE VIEW every AS SELECT * FROM t; CREATE VIEW some AS SELECT a FROM t;
        INSERT INTO t(a) VALUES (1)""", [
        "ALTER TABLE t RENAME v TO x", "INSERT INTO t(a) VALUES (2)"],
        {"t.x", "t.w", "t.n", "by_v", "every"}),
    "what was left out is dropped": (CURRENT, """
        CREATE TABLE t(a, v AS (concat(a, 1)), s AS (concat(a, 2)) STORED); CREATE INDEX i ON t(v);
        CREATE VIEW every AS SELECT * FROM t; CREATE VIEW day AS SELECT json(a) FROM t;
        INSERT INTO t(a) VALUES (1)""", [
        "ALTER TABLE t ADD COLUMN w AS (octet_length(a))", "ALTER TABLE t DROP COLUMN w", "DROP INDEX i",
        "ALTER TABLE t DROP COLUMN v", "ALTER TABLE t DROP COLUMN s", "DROP VIEW day",
        "ALTER TABLE t ADD COLUMN v DEFAULT 5", "CREATE INDEX i ON t(v)", "INSERT INTO t VALUES (2, 3)"],
        set()),
    "a strict table with a generated column of another type": (DEBIANS, """
        CREATE TABLE t(a INT, b ANY, half INT AS (a / 2.0) STORED) STRICT""", [
        "INSERT INTO t VALUES (5, '007')", "ALTER TABLE t DROP COLUMN half", "ALTER TABLE t ADD COLUMN c ANY",
        "INSERT INTO t VALUES (3, '1.0', '08')", "ALTER TABLE t ADD COLUMN third INT AS (a / 3.0)",
        "INSERT INTO t VALUES (4, '2.0', '09')"], {"t"}),
    "rows that break a check": (DEBIANS, """
        CREATE TABLE t(n CHECK (n > 0))""", [
        "PRAGMA ignore_check_constraints = ON; INSERT INTO t VALUES (-1);"
        "ALTER TABLE t ADD COLUMN m CHECK (m > 0) DEFAULT 0"], set()),
    "a virtual table": (CURRENT, """
        CREATE VIRTUAL TABLE f USING fts5(body); INSERT INTO f VALUES ('one')""", [
        "INSERT INTO f VALUES ('two')", "CREATE VIRTUAL TABLE r USING rtree(id, a, b)", "DROP TABLE r"],
        set()),
    "an ALTER TABLE beside broken views and triggers": (DEBIANS, """
        CREATE TABLE t(a, b); CREATE TABLE gone(x); CREATE TABLE u(y); INSERT INTO t VALUES (1, 2);
        CREATE VIEW on_gone AS SELECT x FROM gone; CREATE VIEW on_t AS SELECT a FROM t;
        CREATE VIEW above AS SELECT * FROM on_t""", [
        "BEGIN; ALTER TABLE t RENAME b TO c; DROP TABLE gone; COMMIT",
        "PRAGMA legacy_alter_table = ON; ALTER TABLE t RENAME TO t2",
        "PRAGMA writable_schema = ON; ALTER TABLE u RENAME y TO z"], set()),
    "rows of sqlite_sequence that are no counters": (DEBIANS, """
        CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TABLE plain(x);
        INSERT INTO t VALUES (1); INSERT INTO sqlite_sequence VALUES (NULL, 5), ('later', 50)""", [
        "INSERT INTO sqlite_sequence VALUES (NULL, 6), (7, x'00'), ('plain', 1), ('t', 'twice')",
        "INSERT INTO t VALUES (2)", "DELETE FROM sqlite_sequence WHERE seq = 5",
        "CREATE TABLE later(id INTEGER PRIMARY KEY AUTOINCREMENT)", "INSERT INTO later VALUES (NULL)",
        "ALTER TABLE t RENAME TO u", "DROP TABLE plain", "INSERT INTO u VALUES (9)"], set()),
    "a key of a thousand columns": (DEBIANS, """
        CREATE TABLE t({0}, v, PRIMARY KEY ({0})) WITHOUT ROWID;
        INSERT INTO t VALUES ({1}, 1), ({2}, 2)""".format(
        ", ".join(f"c{n}" for n in range(1000)), ", ".join("1" * 1000), ", ".join("2" * 1000)), [
        "UPDATE t SET v = 3 WHERE v = 1", "DELETE FROM t WHERE v = 2"], set()),
    "a key with its own collation": (DEBIANS, """
        CREATE TABLE t(k, j COLLATE nocase, v,
                       PRIMARY KEY (k COLLATE nocase, j COLLATE binary)) WITHOUT ROWID;
        INSERT INTO t VALUES ('a', 'x', 1), ('A', 'X', 2), ('b', 'x', 3)""", [
        "UPDATE t SET v = 9 WHERE v = 1", "DELETE FROM t WHERE v = 2", "UPDATE t SET k = 'B' WHERE v = 3"],
        set()),
}


def listed(users):
    return {sentence.split(": ")[0] for sentence in users.left_out()}


def users_of(cluster, application, schema, already_there):
    """The schema is either in the first snapshot, and so in the replay's base, or made under the daemon."""
    source = cluster.folder / "source.db"
    application.call(execute, source, schema if already_there else "PRAGMA user_version = 1")
    users = RowUsers(cluster, source=source)
    if not already_there:
        application.call(execute, users.primary.db, schema)
    return users


@pytest.mark.parametrize("already_there", [True, False], ids=["in the base", "made later"])
@pytest.mark.parametrize("case", CASES)
def test_schema(cluster, case, already_there):
    application, schema, commits, left_out = CASES[case]
    users = users_of(cluster, application, schema, already_there)
    for number, script in enumerate(commits):
        if number == 1:
            users.replica.catch_up()
            for node in (users.primary, users.replica):
                node.restart()
        application.call(execute, users.primary.db, script)
    users.check_stored_values(application)
    assert listed(users) == left_out
    assert not any(change["op"] == "reload" for change in changes(users.primary))

    users.replica.cli("reload", "*")
    users.replica.cli("verify")
    assert listed(users) == left_out


@pytest.mark.parametrize("already_there", [True, False], ids=["in the base", "made later"])
def test_applications_own_collation_and_function(cluster, already_there):
    def as_application(path, script):
        with closing(connect(path)) as db:
            db.create_collation("backwards", lambda a, b: (a < b) - (a > b))
            db.create_function("twice", 1, lambda x: 2 * x, deterministic=True)
            db.executescript(script)

    schema = """
        CREATE TABLE t(k TEXT COLLATE backwards PRIMARY KEY, n CHECK (twice(n) < 99),
                       u COLLATE backwards UNIQUE, s AS (twice(n)) STORED,
                       d DEFAULT (twice(2))) WITHOUT ROWID;
        CREATE INDEX i ON t(twice(n)); CREATE INDEX j ON t(u);
        INSERT INTO t(k, n) VALUES ('a', 1), ('b', 2), ('c', 3);"""
    as_application(cluster.folder / "source.db", schema if already_there else "PRAGMA user_version = 1")
    users = RowUsers(cluster, source=cluster.folder / "source.db")
    as_application(users.primary.db, ("" if already_there else schema) + """
        UPDATE t SET n = 7 WHERE k = 'b'; ALTER TABLE t RENAME n TO m; DELETE FROM t WHERE k = 'c'""")
    assert listed(users) == {"t.k", "t.m", "t.u", "t.s", "t.d", "i", "j"}
    users.primary.catch_up()
    for copy in (users.replica.db, *users.replays()):
        assert query(copy, "SELECT k, m, s, d FROM t ORDER BY k") == [("a", 1, 2, 4), ("b", 7, 14, 4)]
        assert query(copy, "PRAGMA integrity_check") == [("ok",)]


def test_replay_keeps_what_is_safe_and_says_what_it_does_not(cluster):
    users = RowUsers(cluster)
    safe = "CREATE TABLE t(a TEXT CHECK (date(a) NOT NULL), s AS (upper(a)) STORED, at DEFAULT (datetime()))"
    index = "CREATE INDEX i ON t(round(a))"
    execute(users.primary.db, f"{safe}; {index}; CREATE VIEW v AS SELECT date(a) FROM t;"
            "INSERT INTO t(a) VALUES ('2026-01-02')")
    users.check_stored_values(DEBIANS)
    for replayed in users.replays():
        assert scalar(replayed, "SELECT sql FROM sqlite_schema WHERE name = 't'") == safe
        assert object_names(replayed) == {"t", "v"}
    assert f"-- at the source: {index}\n-- i: " in audit_files(users.audit)[0].read_text()
    assert {safe, index} < {change["sql"] for change in changes(users.primary)}


def test_own_index_under_the_name_of_one_left_out(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE t(a); CREATE INDEX i ON t(date(a))")
    execute(users.replica.db, "CREATE INDEX i ON t(a)")
    users.replica.cli("reload", "t")
    execute(users.primary.db, "DROP INDEX i")
    assert listed(users) == set() and object_names(users.replica.db) == {"t", "i"}


def test_node_serves_a_file_that_its_sqlite_cannot_parse(cluster):
    source = cluster.folder / "source.db"
    CURRENT.call(execute, source,
                 "CREATE TABLE t(a); CREATE VIEW v AS SELECT group_concat(a ORDER BY a) FROM t")
    with pytest.raises(sqlite3.DatabaseError, match="malformed"):
        query(source, "SELECT * FROM t")
    primary = cluster.primary(source=source)
    standby = cluster.standby(primary)
    CURRENT.call(execute, primary.db, "INSERT INTO t VALUES (1)")
    standby.catch_up()
    lsa = primary.commits()[-1]["lsa"]
    for node in (primary, standby):
        node.cli("verify")
    CURRENT.call(assert_same_pages, primary.db, standby.db, cluster.restore(primary))

    standby.cli("promote")
    standby.wait_writable()
    CURRENT.call(execute, standby.db, "INSERT INTO t VALUES (2)")
    cluster.redoubt("restore", standby.db, "--in-place", "--to-lsa", lsa)
    primary.catch_up()
    assert CURRENT.call(query, primary.db, "SELECT * FROM v") == [("1",)]


@pytest.mark.parametrize("columns, key", [
    ("rowid, v", "_rowid_"), ("rowid, _rowid_, v", "oid"), ("rowid, _rowid_, oid, _rowid__, v", "_rowid___")])
def test_key_of_a_table_with_a_column_named_rowid(cluster, columns, key):
    primary = cluster.primary(schema=f"CREATE TABLE t({columns})")
    execute(primary.db, "INSERT INTO t(rowid, v) VALUES ('mine', 5)")
    primary.catch_up()
    insert, = (change for change in changes(primary) if change["op"] == "insert")
    assert insert["key"] == {key: 1} and insert["new"]["rowid"] == "mine"


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_long_values_replay_from_pieces(cluster, encoding):
    users = RowUsers(cluster, schema=f"PRAGMA encoding = '{encoding}'; CREATE TABLE t(k PRIMARY KEY, v)")
    with closing(connect(users.primary.db)) as db:
        for text in ("a😀'\n" * 40000, "é" * 16383 + "\\n\n", "a" * 32767 + "\\t\t", "\0" * 70000):
            db.execute("INSERT INTO t VALUES (?, randomblob(100000))", (text,))
        db.execute("UPDATE t SET v = k")
    users.check()


def test_replicas_audit_log_replays_into_the_sources_encoding(cluster):
    primary = cluster.primary(schema="""
        PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(v); INSERT INTO t VALUES ('é' || char(1))""")
    cluster.standby(primary, "--tables", "--audit-dir", cluster.folder / "audit")
    for shell in SQLITES:
        if shell.present:
            assert_same_rows(primary.db, replay_audit(cluster, cluster.folder / "audit", shell=shell))


def test_database_that_began_empty_replays_into_its_later_encoding(cluster):
    users = RowUsers(cluster)
    execute(users.primary.db, "PRAGMA encoding = 'UTF-16be'; CREATE TABLE t(v);"
            "INSERT INTO t VALUES ('é' || char(1))")
    assert scalar(users.primary.db, "PRAGMA encoding") == "UTF-16be"
    users.check()


def test_audit_text_finds_rows_through_the_keys_index(cluster):
    users = RowUsers(cluster, schema="""
        CREATE TABLE t(k, v, PRIMARY KEY (k COLLATE nocase)) WITHOUT ROWID; INSERT INTO t VALUES ('a', 1)""")
    execute(users.primary.db, "UPDATE t SET v = 2")
    users.check()
    lines = audit_files(users.audit)[0].read_text().splitlines()
    update, = (line for line in lines if line.startswith("UPDATE"))
    assert "USING PRIMARY KEY" in query(users.base, f"EXPLAIN QUERY PLAN {update}")[0][3]


def test_shadow_tables_of_known_modules_are_told_from_others(cluster):
    shadows = ["docs_chunks", "docs_rowids", "docs_info", "docs_auxiliary", "docs_vector_chunks00",
               "docs_metadatachunks01", "docs_metadatatext01", "words_vocab"]
    primary = cluster.primary(schema="".join(
        f"CREATE TABLE {name}(x);" for name in [*shadows, "docs_notes", "docs_chunks2", "words_list"]) + """
        PRAGMA writable_schema = ON; INSERT INTO sqlite_schema VALUES
        ('table', 'docs', 'docs', 0, 'CREATE VIRTUAL TABLE docs USING vec0(v float[4])'),
        ('table', 'words', 'words', 0, 'CREATE VIRTUAL TABLE words USING spellfix1')""")
    replica = cluster.standby(primary, "--tables", "--include", "docs,words")
    assert object_names(replica.db) == {"docs", "words", *shadows}


def test_deleted_rows_leave_no_trace_in_a_replica(cluster):
    users = RowUsers(cluster, schema="""
        CREATE TABLE t(x); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
        INSERT INTO t SELECT 'hunter2' FROM n""")
    execute(users.primary.db, "DELETE FROM t")
    users.replica.catch_up()
    with closing(connect(users.replica.db, "ro")) as db:
        assert db.execute(f"SELECT deletes FROM {INFO}").fetchall() == [(2000,)]
        assert b"hunter2" not in db.serialize()
