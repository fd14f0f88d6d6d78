"""Looking at databases with SQLite alone, so that no check relies on redoubt.

Nothing here opens a database's file directly: closing such a descriptor would drop every lock that this
process's connections hold on it. Readers are read-only, so they never checkpoint what a test has set up.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Iterable, Optional, Sequence

from .settings import PATIENCE

Row = tuple[Any, ...]
FENCE_OFFSET = 18


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(path: Path, mode: str = "rwc", timeout: float = PATIENCE) -> sqlite3.Connection:
    """A connection in autocommit mode. `mode` is SQLite's: ro, rw or rwc."""
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None)


def execute(path: Path, script: str, timeout: float = PATIENCE) -> None:
    """Runs statements on a connection of their own, as a short-lived application would."""
    with closing(connect(path, timeout=timeout)) as db:
        db.executescript(script)


def query(path: Path, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
    with closing(connect(path, "ro")) as db:
        return db.execute(sql, parameters).fetchall()


def scalar(path: Path, sql: str, parameters: Sequence[Any] = ()) -> Any:
    return query(path, sql, parameters)[0][0]


def insert_blobs(table: str, count: int, size: int, kind: str = "randomblob") -> str:
    """SQL that adds rows to a table of one column."""
    return (f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
            f" INSERT INTO {table} SELECT {kind}({size}) FROM n;")


def is_writable(path: Path) -> bool:
    """Whether a new connection may write. Changes nothing."""
    with closing(connect(path, "rw", timeout=0)) as db:
        try:
            db.executescript("BEGIN IMMEDIATE; CREATE TABLE probe_for_writing(x); ROLLBACK")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY):
                raise
            return False
    return True


def pages(path: Path) -> bytearray:
    """Every page as a reader sees it now, free ones included, less what only a standby's header has."""
    with closing(connect(path, "ro")) as db:
        image = bytearray(db.serialize())
    image[FENCE_OFFSET] = 0
    if image[72:80] == b"redoubt\1":  # Its schema cookie leads the log's, as shared/sqlite/fence.h says.
        cookie, lead = (int.from_bytes(image[at:at + 4], "big") for at in (40, 80))
        image[40:44], image[72:84] = (cookie - lead).to_bytes(4, "big"), bytes(12)
    return image


def assert_same_pages(first: Path, *others: Path) -> None:
    wanted = pages(first)
    size = int.from_bytes(wanted[16:18], "big")
    size = 65536 if size == 1 else size
    for other in others:
        found = pages(other)
        if found != wanted:
            differing = [at // size + 1 for at in range(0, min(len(wanted), len(found)), size)
                         if wanted[at:at + size] != found[at:at + size]]
            raise AssertionError(f"{first} has {len(wanted) // size} pages and {other} {len(found) // size}; "
                                 f"{len(differing)} differ, starting with {differing[:10]}")


def dump(path: Path, tables: Optional[Iterable[str]] = None, rowids: bool = False) -> dict[str, list[Row]]:
    """The sorted rows of the named tables, or of all but virtual and statistics tables.

    Values are (type, value) pairs, so 1 differs from 1.0; text is given as bytes, as it may be invalid.
    """
    with closing(connect(path, "ro")) as db:
        db.execute("BEGIN")
        without_rowid = dict(db.execute(
            "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'shadow')"
            " AND (name NOT LIKE 'sqlite^_%' ESCAPE '^' OR name = 'sqlite_sequence')"))
        db.text_factory = lambda text: ("text", bytes(text))
        result = {}
        for name in without_rowid if tables is None else tables:
            numbered = rowids and not without_rowid[name] and name != "sqlite_sequence"
            columns = "_rowid_, *" if numbered else "*"
            rows = db.execute(f"SELECT {columns} FROM {quote(name)}")
            result[name] = sorted((tuple(map(_typed, row)) for row in rows), key=repr)
        return {name: rows for name, rows in result.items() if rows or name != "sqlite_sequence"}


def _typed(value: Any) -> Row:
    return value if isinstance(value, tuple) else (type(value).__name__, value)
