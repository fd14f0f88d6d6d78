"""Checks that a table replica, an audit log and a change stream each say what the source's tables do."""

import base64
import re
import sqlite3
import tempfile
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Iterable, Iterator, Optional

from .cluster import Cluster
from .database import connect, dump, query, quote
from .node import Node
from .processes import run
from .sqlites import DEBIANS, SQLITES, Sqlite

INFO = "_redoubt_apply_info"
_STATEMENT_HEAD = re.compile(rb"-- (\S+) \| (\d+) \| (\d+) \| (\d+)\n")


def definitions(path: Path, triggers: bool = True) -> list[Any]:
    """Each object's kind and name, and each table's columns. The text of a definition may differ."""
    objects = query(path, "SELECT type, name FROM sqlite_schema WHERE name NOT LIKE 'sqlite^_%' ESCAPE '^'")
    objects = sorted(each for each in objects if each[1] != INFO and (triggers or each[0] != "trigger"))
    columns = [query(path, "SELECT name, pk FROM pragma_table_xinfo(?)", (name,))
               for kind, name in objects if kind == "table"]
    return [objects, columns, query(path, "SELECT * FROM pragma_user_version, pragma_application_id")]


def assert_same_rows(source: Path, copy: Path, triggers: bool = True, rowids: bool = True) -> None:
    wanted, found = dump(source, rowids=rowids), dump(copy, rowids=rowids)
    found.pop(INFO, None)
    assert found.keys() == wanted.keys()
    for table, rows in wanted.items():
        assert found[table] == rows, table
    assert definitions(copy, triggers) == definitions(source, triggers)
    assert query(copy, "PRAGMA integrity_check") == [("ok",)]


def stored_values(path: Path, rowids: bool = True) -> dict[str, list[str]]:
    """Each table's rows without their virtual columns, which are the reader's to compute."""
    with closing(connect(path, "ro")) as db:
        tables = db.execute(
            "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'shadow')"
            " AND name != ? AND name NOT GLOB 'sqlite_s[ct]*'", (INFO,)).fetchall()
        columns = {table: [quote(name) for name, in db.execute(
            "SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 2", (table,))] for table, _ in tables}
        db.text_factory = bytearray  # It may be invalid, and has to differ from a blob.
        values = {}
        for table, without_rowid in tables:
            numbered = rowids and not without_rowid and table != "sqlite_sequence"
            names = ", ".join(["_rowid_"] * numbered + columns[table])
            rows = sorted(map(repr, db.execute(f"SELECT {names} FROM {quote(table)}")))
            if rows or table != "sqlite_sequence":
                values[table] = [names, *rows]
        return values


def object_names(path: Path) -> set[str]:
    """Of the tables, indexes and views."""
    return {name for name, in query(path, "SELECT name FROM sqlite_schema WHERE type != 'trigger'"
                                          " AND name NOT GLOB 'sqlite_*'")} - {INFO}


def assert_same_stored_values(source: Path, copies: Iterable[Path], rowids: bool = True) -> None:
    wanted = stored_values(source, rowids)
    for copy in copies:
        found = stored_values(copy, rowids)
        assert found.keys() == wanted.keys(), (copy, found.keys(), wanted.keys())
        for table, rows in wanted.items():
            assert found[table] == rows, (copy, table, sorted(set(found[table]) ^ set(rows))[:4])


def assert_sound(copies: Iterable[Path]) -> None:
    """Among much else, every index holds what this SQLite would compute."""
    for copy in copies:
        assert (result := query(copy, "PRAGMA integrity_check")) == [("ok",)], (copy, result)


def audit_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.sql.*"), key=lambda path: int(path.suffix[1:]))


def audit_statements(folder: Path) -> list[tuple[int, bytes]]:
    """Each statement with its id, found by the lengths that stand before it."""
    statements = []
    for path in audit_files(folder):
        text, at = path.read_bytes(), 0
        while at < len(text):
            if head := _STATEMENT_HEAD.match(text, at):
                at = head.end() + (int(head[3]) and int(head[3]) + len("-- \n"))
                statements.append((int(head[2]), text[at:at + int(head[4])]))
                at += int(head[4])
                assert text[at - 1:at + 1] == b";\n"
            at = text.index(b"\n", at) + 1
    return statements


def copy_of(cluster: Cluster, base: Optional[Path]) -> Path:
    path = Path(tempfile.mkdtemp(prefix="copy-", dir=cluster.folder)) / "app.db"
    with closing(connect(path)) as copy:
        if base:
            with closing(connect(base, "ro")) as source:
                source.backup(copy)
    return path


def replay_audit(cluster: Cluster, folder: Path, base: Optional[Path] = None,
                 shell: Sqlite = DEBIANS) -> Path:
    """Replays the files as the manual says, on a copy of `base`, and checks that their ids have no gap."""
    ids = [number for number, _ in audit_statements(folder)]
    assert ids == list(range(1, len(ids) + 1))
    path = copy_of(cluster, base)
    # Flushes only take time. Saying so reads the schema, which this shell may not be able to parse yet.
    no_flushes = "PRAGMA writable_schema = ON; PRAGMA synchronous = OFF; PRAGMA writable_schema = RESET"
    run(["sh", "-c", f"""db=$1; shift; echo '{no_flushes};' | cat - "$@" |
         "$0" -bail -cmd '.dbconfig enable_trigger off' "$db" """,
         shell.shell, path, *audit_files(folder)]).expect(0)
    return path


def changes(node: Node, *options: object) -> list[dict[str, Any]]:
    return node.cli("changes", *options).json_lines()


def _parameter(value: Any) -> tuple[str, Any]:
    """The placeholder and the value that bind what the JSON stands for."""
    if not isinstance(value, dict):
        return "?", value
    (kind, text), = value.items()
    if kind in ("integer", "real"):
        return "?", int(text) if kind == "integer" else float(text)
    return "?" if kind == "blob" else "CAST(? AS text)", base64.b64decode(text)


def _fold_row(db: sqlite3.Connection, change: dict[str, Any]) -> None:
    table = quote(change["table"])
    stored = {name for name, in db.execute("SELECT name FROM pragma_table_info(?)", (change["table"],))}
    if change["op"] != "insert":
        known = {**change["key"], **change["old"]}
        marks, values = zip(*map(_parameter, known.values()))
        terms = [f"{quote(name)} COLLATE binary IS {mark}" for name, mark in zip(known, marks)]
        test = " AND ".join(f"({' AND '.join(terms[at:at + 100])})" for at in range(0, len(terms), 100))
        assert db.execute(f"DELETE FROM {table} WHERE {test}", values).rowcount == 1, change
    if change["op"] != "delete":
        row = {**change["key"], **{name: value for name, value in change["new"].items() if name in stored}}
        marks, values = zip(*map(_parameter, row.values()))
        db.execute(f"INSERT OR ABORT INTO {table}({', '.join(map(quote, row))}) VALUES ({', '.join(marks)})",
                   values)


@contextmanager
def _counters_kept(db: sqlite3.Connection) -> Iterator[None]:
    """An UPDATE never raises an AUTOINCREMENT counter, so the INSERT that stands for one must not."""
    counted = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'").fetchone()
    before = counted and db.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    yield
    if counted:
        db.execute("DELETE FROM sqlite_sequence")
        db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", before)


def fold_changes(cluster: Cluster, stream: Iterable[dict[str, Any]], base: Optional[Path] = None) -> Path:
    """Applies a change stream to a copy of `base`, checking every old row. Triggers are left out."""
    path = copy_of(cluster, base)
    fold_into(path, stream)
    return path


def fold_into(path: Path, stream: Iterable[dict[str, Any]]) -> None:
    with closing(connect(path)) as db:
        for name, in db.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {quote(name)}")
        db.executescript("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON")
        rows: list[dict[str, Any]] = []
        for change in stream:
            if change["op"] in ("insert", "update", "delete"):
                rows.append(change)
                continue
            # Rows may trade unique values, so all the old go before any of the new come.
            db.execute("BEGIN")
            for each in rows:
                if each["old"]:
                    _fold_row(db, {**each, "op": "delete"})
            for each in rows:
                if each["new"]:
                    with _counters_kept(db) if each["old"] else nullcontext():
                        _fold_row(db, {**each, "op": "insert"})
            db.execute("COMMIT")
            rows.clear()
            if change["sql"] and not re.match(r"CREATE\s+TRIGGER", change["sql"], re.IGNORECASE):
                script = change["sql"]
                if re.match(r"(INSERT INTO|UPDATE|DELETE FROM) sqlite_schema", script):
                    script = f"PRAGMA writable_schema = ON; {script}\n; PRAGMA writable_schema = RESET"
                db.executescript(script)
        assert not rows


class RowUsers:
    """A primary with all three users of its row changes. `base` is what it starts from."""

    def __init__(self, cluster: Cluster, *options: object, **first: Any) -> None:
        self.cluster = cluster
        self.audit = cluster.folder / "audit"
        self.primary = cluster.primary("--audit-dir", self.audit, "--audit-file-size", "200KiB", *options,
                                       **first)
        self.base = copy_of(cluster, self.primary.db)
        self.replica = cluster.standby(self.primary, "--tables", name="r")

    def check(self, fold: bool = True) -> None:
        source = self.primary.db
        self.replica.catch_up()
        assert_same_rows(source, self.replica.db, triggers=False)
        if fold:
            folded = fold_changes(self.cluster, changes(self.primary), self.base)
            assert_same_rows(source, folded, triggers=False, rowids=False)
        self.primary.catch_up()
        for replayed in self.replays():
            assert_same_rows(source, replayed)

    def replays(self) -> list[Path]:
        """The audit log, as each shell that is here replays it."""
        return [replay_audit(self.cluster, self.audit, self.base, each) for each in SQLITES if each.present]

    def left_out(self) -> list[str]:
        self.replica.catch_up()
        return list(self.replica.status()["table_apply"]["left_out"])

    def check_stored_values(self, application: Sqlite, fold: bool = True) -> None:
        """For any schema: the copies have the source's values, and the replica lists what it lacks."""
        source = self.primary.db
        self.primary.catch_up()
        listed = {sentence.split(": ")[0] for sentence in self.left_out()}
        names = application.call(object_names, source)
        assert names - object_names(self.replica.db) <= listed and object_names(self.replica.db) <= names
        copies = [self.replica.db, *self.replays()]
        application.call(assert_same_stored_values, source, copies)
        for reader in {DEBIANS, application}:
            reader.call(assert_sound, copies)
        if fold:
            folded = copy_of(self.cluster, self.base)
            application.call(fold_into, folded, changes(self.primary))
            application.call(assert_same_stored_values, source, [folded], False)
        assert self.primary.status()["healthy"] and self.replica.status()["healthy"]
