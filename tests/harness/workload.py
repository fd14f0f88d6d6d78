"""Seeded random transactions, on whatever schema a database has."""

import random
import sqlite3
from typing import Any

from .database import insert_blobs, quote

_TYPES = ["INTEGER", "TEXT", "BLOB", "REAL", "NUMERIC", ""]
_EDGES = [0, 1, -1, 2**63 - 1, -2**63, 0.1, 1e308, float("inf"), "", "it's", "a\nb", "é漢😀", b"", b"\0"]
_TABLES_MAX = 8
# Of one column: the same everywhere, different from version to version, and unknown before some version.
_FORMULAS = [
    "{} IS NULL", "coalesce({}, 7)", "typeof({})", "{} + 1", "length({})", "lower({})",
    "{} || ''", "round({}, 1)", "printf('%.20f', {})", "strftime('%F', abs({} % 100000), 'unixepoch')",
    "concat({}, '!')", "octet_length({})", "{} + 1_000", "jsonb_array(typeof({})) ->> 0", "json_valid({}, 8)",
]


class Workload:
    """Each `step` makes at most one commit. With `ddl` it also changes the schema, and vacuums."""

    def __init__(self, db: sqlite3.Connection, seed: int, ddl: bool = True, spills: bool = True) -> None:
        self.db = db
        self.chance = random.Random(seed)
        self.ddl = ddl
        self.spills = spills

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()

    def step(self) -> None:
        roll = self.chance.random()
        if self.ddl and roll < 0.02:
            self.db.execute("VACUUM")
        elif self.ddl and roll < 0.05:
            self.db.executescript("PRAGMA incremental_vacuum(20)")
        else:
            self._transaction()

    def _transaction(self) -> None:
        # A tiny cache makes SQLite spill uncommitted pages into the -wal.
        self.db.execute(f"PRAGMA cache_size = {self.chance.choice([2 if self.spills else 2000, 2000, 2000])}")
        self.db.execute("BEGIN IMMEDIATE")
        for _ in range(self.chance.choice([1, 1, 2, 5])):
            self.change()
        self.db.execute("COMMIT" if self.chance.random() > 0.08 else "ROLLBACK")

    def roll_back_spilled_savepoint(self) -> None:
        """Commits around one that SQLite before 3.50.2 leaves without checksums."""
        def fill(count: int, size: int) -> str:
            return insert_blobs("spilled", count, size, "zeroblob")

        self.db.executescript(f"""
            DROP TABLE IF EXISTS spilled; CREATE TABLE spilled(x); PRAGMA cache_size = 2;
            BEGIN; {fill(50, 3000)} SAVEPOINT part; {fill(200, 300)}
            UPDATE spilled SET x = printf('%300d', rowid) WHERE rowid > 150; ROLLBACK TO part; COMMIT;
            INSERT INTO spilled VALUES ({self.chance.randrange(10**9)})""")

    def change(self) -> None:
        """One statement, under a savepoint that is sometimes rolled back."""
        self.db.execute("SAVEPOINT part")
        try:
            self._statement()
            keep = self.chance.random() > 0.1
        except sqlite3.DatabaseError as error:
            # Random statements may break a constraint or make no sense; any other error is a finding.
            expected = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)
            if error.sqlite_errorcode & 0xFF not in expected:
                raise
            keep = False
        if not keep:
            self.db.execute("ROLLBACK TO part")
        self.db.execute("RELEASE part")

    def _statement(self) -> None:
        tables = [name for name, in self.db.execute(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
            " AND name NOT LIKE 'sqlite^_%' ESCAPE '^' ORDER BY name")]
        if self.ddl and self.chance.random() < (0.04 if len(tables) > 1 else 1) and len(tables) < _TABLES_MAX:
            return self._create_table()
        changes = [self._insert] * 5 + [self._update] * 4 + [self._delete] * 2
        self.chance.choice(changes + [self._alter] * self.ddl)(self.chance.choice(tables))

    def _name(self, prefix: str) -> str:
        return quote(f"{prefix}{self.chance.choice(['', '', ' ', 'é'])}{self.chance.randrange(10**6)}")

    def _column_definitions(self) -> str:
        return ", ".join(f"c{n} {self.chance.choice(_TYPES)}" for n in range(self.chance.randint(2, 6)))

    def _create_table(self) -> None:
        columns = self._column_definitions()
        shape = self.chance.choice([
            f"({columns})",
            f"(id INTEGER PRIMARY KEY, {columns})",
            f"(id INTEGER PRIMARY KEY AUTOINCREMENT, {columns})",
            f"(id INTEGER PRIMARY KEY, {columns}, UNIQUE (c0))",
            f"({columns}, PRIMARY KEY (c1, c0)) WITHOUT ROWID",
        ])
        self.db.execute(f"CREATE TABLE {self._name('t')}{shape}")

    def _alter(self, table: str) -> None:
        column = self.chance.choice(self._columns(table))[0]
        indexes = self.db.execute("SELECT name FROM pragma_index_list(?) WHERE origin = 'c'", (table,))
        name = quote(table)
        self.db.execute(self.chance.choice([
            f"CREATE INDEX {self._name('i')} ON {name}({column})",
            f"ALTER TABLE {name} ADD COLUMN {self._name('c')} DEFAULT {self.chance.randrange(100)}",
            f"ALTER TABLE {name} RENAME COLUMN {column} TO {self._name('c')}",
            f"ALTER TABLE {name} DROP COLUMN {column}",
            f"ALTER TABLE {name} RENAME TO {self._name('t')}",
            f"DROP TABLE {name}",
            f"DELETE FROM {name}",
            *(f"DROP INDEX {quote(index)}" for index, in indexes),
        ]))

    def _columns(self, table: str) -> list[tuple[str, str, bool]]:
        """Each column's quoted name and type, and whether SQLite should number it."""
        info = self.db.execute("SELECT name, upper(type), pk FROM pragma_table_info(?)", (table,)).fetchall()
        one_key = sum(bool(key) for _, _, key in info) == 1
        return [(quote(name), kind, one_key and key and kind == "INTEGER") for name, kind, key in info]

    def _value(self, kind: str) -> Any:
        roll = self.chance.random()
        if roll < 0.03:
            return None
        if roll < 0.08:
            return self.chance.choice(_EDGES)
        if "INT" in kind or kind.startswith(("NUM", "DEC")):
            return self.chance.randrange(10 ** self.chance.randint(1, 12))
        if kind == "REAL":
            return self.chance.uniform(-1e6, 1e6)
        data = self.chance.randbytes(self.chance.randint(1, 9000 if roll > 0.97 else 40))
        return data if kind in ("BLOB", "") else data.hex()

    def _insert(self, table: str) -> None:
        columns = [column for column in self._columns(table) if not column[2]] or self._columns(table)
        count = self.chance.choice([1, 1, 3, 10, 60])
        self.db.executemany(
            f"INSERT OR IGNORE INTO {quote(table)}({', '.join(name for name, _, _ in columns)})"
            f" VALUES ({', '.join('?' * len(columns))})",
            [[self._value(kind) for _, kind, _ in columns] for _ in range(count)])

    def _some_rows(self, table: str) -> str:
        """A condition that picks a run of rows."""
        key = "_rowid_"
        if self.db.execute("SELECT wr FROM pragma_table_list(?)", (table,)).fetchall()[0][0]:
            names = self.db.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,))
            key = ", ".join(quote(name) for name, in names)
        count = self.db.execute(f"SELECT count(*) FROM {quote(table)}").fetchall()[0][0]
        limit, offset = self.chance.choice([1, 1, 4, 40]), int(self.chance.random() * count)
        return f"({key}) IN (SELECT {key} FROM {quote(table)} ORDER BY {key} LIMIT {limit} OFFSET {offset})"

    def _update(self, table: str) -> None:
        name, kind, numbered = self.chance.choice(self._columns(table))
        value = self.chance.randrange(10**6) if numbered else self._value(kind)
        rows = self._some_rows(table)
        self.db.execute(f"UPDATE OR IGNORE {quote(table)} SET {name} = ? WHERE {rows}", (value,))

    def _delete(self, table: str) -> None:
        self.db.execute(f"DELETE FROM {quote(table)} WHERE {self._some_rows(table)}")


class FormulaWorkload(Workload):
    """Also makes generated columns, checks, indexes and views of any expression that its SQLite takes."""

    def _formula(self, column: str) -> str:
        formula = self.chance.choice(_FORMULAS)
        try:
            self.db.execute("SELECT " + formula.format(1))  # ADD COLUMN would take an unknown function.
        except sqlite3.OperationalError:
            return self._formula(column)
        return formula.format(column)

    def _column_definitions(self) -> str:
        columns = [super()._column_definitions()]
        for n in range(self.chance.randrange(4)):
            formula = self._formula(self.chance.choice(["c0", "c1"] + [f"g{n - 1}"] * (n > 0)))
            ending = self.chance.choice(["STORED", ""] * 2 + ["UNIQUE", f"CHECK (({formula}) IS NOT 5)"])
            columns.append(f"g{n} {self.chance.choice(_TYPES)} AS ({formula}) {ending}")
        return ", ".join(columns)

    def _statement(self) -> None:
        tables = self._names("table")
        if tables and self.chance.random() < 0.15:
            return self._alter_formulas(self.chance.choice(tables))
        super()._statement()

    def _names(self, kind: str) -> list[str]:
        return [name for name, in self.db.execute(
            "SELECT name FROM sqlite_schema WHERE type = ? AND name != 'sqlite_sequence'", (kind,))]

    def _alter_formulas(self, table: str) -> None:
        column = quote(self.chance.choice(
            self.db.execute("SELECT name FROM pragma_table_xinfo(?)", (table,)).fetchall())[0])
        views = [quote(view) for view in self._names("view")]
        name, formula = quote(table), self._formula(column)
        self.db.execute(self.chance.choice([
            f"CREATE {self.chance.choice(['', 'UNIQUE'])} INDEX {self._name('i')} ON {name}({formula})",
            f"CREATE INDEX {self._name('i')} ON {name}({column}) WHERE {formula}",
            f"ALTER TABLE {name} ADD COLUMN {self._name('g')} AS ({formula})",
            f"ALTER TABLE {name} ADD COLUMN {self._name('c')} DEFAULT 1_000",
            f"ALTER TABLE {name} ADD COLUMN {self._name('c')} CHECK (({formula}) IS NOT 5)",
            f"ALTER TABLE {name} RENAME COLUMN {column} TO {self._name('c')}",
            f"ALTER TABLE {name} DROP COLUMN {column}",
            f"CREATE VIEW {self._name('v')} AS SELECT {formula} FROM {name}",
            f"CREATE VIEW {self._name('v')} AS SELECT * FROM {self.chance.choice([name, *views])}",
            f"CREATE VIEW {self._name('v')} AS SELECT group_concat({column} ORDER BY 1) FROM {name}",
            *(f"DROP VIEW {view}" for view in views[:4]),
        ]))
