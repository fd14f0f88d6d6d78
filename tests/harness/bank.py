"""A bank whose total never changes, and whose every transfer has a name."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

from .database import connect, query

ACCOUNTS = 500
BANK = f"""
BEGIN;
CREATE TABLE account(id INTEGER PRIMARY KEY, balance INTEGER NOT NULL, filler TEXT);
CREATE TABLE transfer(id INTEGER PRIMARY KEY, token TEXT NOT NULL, memo BLOB);
CREATE TABLE counter(transfers INTEGER NOT NULL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ACCOUNTS})
  INSERT INTO account SELECT i, 1000, printf('%200d', i) FROM n;
INSERT INTO counter VALUES (0);
COMMIT;
"""


def begin_transfer(db: sqlite3.Connection, chance: random.Random, token: str, memo_bytes: int) -> None:
    """Everything but the COMMIT."""
    amount = chance.randint(1, 100)
    db.execute("BEGIN IMMEDIATE")
    for change in (amount, -amount):
        account = chance.randint(1, ACCOUNTS)
        db.execute("UPDATE account SET balance = balance + ? WHERE id = ?", (change, account))
    db.execute("INSERT INTO transfer(token, memo) VALUES (?, ?)", (token, chance.randbytes(memo_bytes)))
    db.execute("UPDATE counter SET transfers = transfers + 1")


def transfer(path: Path, *tokens: str, memo_bytes: int = 16) -> None:
    """One commit for each token, from this process."""
    with closing(connect(path, "rw")) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        for token in tokens:
            begin_transfer(db, random.Random(token), token, memo_bytes)
            db.execute("COMMIT")


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number}" for number in range(count)]


def audit(db: sqlite3.Connection) -> int:
    """Checks that one read sees a state that a commit left, and returns its number of transfers."""
    total, counted, last = db.execute(
        "SELECT (SELECT sum(balance) FROM account), transfers, (SELECT ifnull(max(id), 0) FROM transfer)"
        " FROM counter").fetchall()[0]
    assert total == ACCOUNTS * 1000, f"the bank's total is {total} after {counted} transfers"
    assert counted == last, f"the counter says {counted} transfers, and the last is number {last}"
    return int(counted)


def tokens(path: Path) -> set[str]:
    """The names of the transfers that a database holds."""
    return {token for token, in query(path, "SELECT token FROM transfer")}
