"""Whether a copy of the bank is one that the application made, judged without redoubt."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Optional

from harness import BANK, bank, connect

MEMO_BYTES = 300
_TABLES = ("account", "transfer", "counter")


def history(path: Path) -> Optional[list[str]]:
    """The transfers in a database, in order, if making just those again gives exactly its rows."""
    try:
        with closing(connect(path, "ro")) as db:
            db.execute("BEGIN")
            if db.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                return None
            schema = db.execute("SELECT sql FROM sqlite_schema ORDER BY name").fetchall()
            found = [db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() for table in _TABLES]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return None
    tokens = [str(row[1]) for row in found[1]]
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
        model.executescript(BANK)
        for token in tokens:
            bank.begin_transfer(model, random.Random(token), token, MEMO_BYTES)
            model.execute("COMMIT")
        wanted = [model.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() for table in _TABLES]
        same_schema = model.execute("SELECT sql FROM sqlite_schema ORDER BY name").fetchall() == schema
    return tokens if found == wanted and same_schema else None


def is_right(path: Path, logged: list[str]) -> bool:
    """It is a state that the application committed, and has all that was logged."""
    tokens = history(path)
    return tokens is not None and tokens[:len(logged)] == logged
