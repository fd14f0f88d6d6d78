"""Random schema migrations, in the SQL that ORMs run on SQLite, with a model of what a filter must hide."""

import random
import string
from dataclasses import dataclass, field
from typing import Callable, Optional

from .database import quote
from .leaks import SECRET

EXCLUDED = "cards,vault_*,customers.password_hash,staff.salary"

Step = list[str]  # Statements that the tool always commits together.


@dataclass(eq=False)
class Column:
    name: str
    secret: bool = False
    type: str = "text"
    required: bool = False
    doubtful: bool = False  # Innocent, but a filter may withhold it.

    def definition(self) -> str:
        return f"{quote(self.name)} {self.type}" + " NOT NULL DEFAULT ''" * self.required


@dataclass(eq=False)
class Table:
    name: str
    columns: list[Column]  # Apart from the key and the timestamps, which all tables share.
    indexed: Optional[Column]
    index_name: str
    secret: bool = False
    doubtful: bool = False
    unseen: bool = False  # It has been made in what may be one commit, so its name may never be logged.

    @property
    def sensitive(self) -> bool:
        return self.doubtful or any(column.secret or column.doubtful for column in self.columns)

    def create(self, key: str, name: str, temporary: bool = False) -> str:
        columns = [key, *(column.definition() for column in self.columns), '"created_at" datetime',
                   '"updated_at" datetime']
        return f"CREATE {'TEMPORARY ' * temporary}TABLE {quote(name)} ({', '.join(columns)})"

    def create_index(self) -> list[str]:
        if not self.indexed:
            return []
        return [f"CREATE INDEX {quote(self.index_name)} ON {quote(self.name)} ({quote(self.indexed.name)})"]


Sources = dict[str, str]  # For each column that a rebuild fills, its name before.


def _copy(source: str, target: str, sources: Sources) -> str:
    names = {"id": "id", **sources, "created_at": "created_at", "updated_at": "updated_at"}
    return (f"INSERT INTO {quote(target)} ({', '.join(map(quote, names))})"
            f" SELECT {', '.join(map(quote, names.values()))} FROM {quote(source)}")


def _rename(old: str, new: str) -> str:
    return f"ALTER TABLE {quote(old)} RENAME TO {quote(new)}"


def _drop(name: str) -> str:
    return f"DROP TABLE {quote(name)}"


def _each_alone(*statements: str) -> list[Step]:
    return [[statement] for statement in statements]


def _build_beside(prefix: str) -> Callable[[Table, str, Sources], list[Step]]:
    def rebuild(table: Table, key: str, sources: Sources) -> list[Step]:
        draft = prefix + table.name
        return _each_alone(table.create(key, draft), _copy(table.name, draft, sources), _drop(table.name),
                           _rename(draft, table.name), *table.create_index())

    return rebuild


def _move_aside(table: Table, key: str, sources: Sources) -> list[Step]:
    aside = f"{table.name}__old"
    return _each_alone(_rename(table.name, aside), table.create(key, table.name),
                       _copy(aside, table.name, sources), _drop(aside), *table.create_index())


def _move_out_and_back(table: Table, key: str, sources: Sources) -> list[Step]:
    """Rails does this in a transaction even where the migration has none."""
    parked = f"a{table.name}"
    return [["SAVEPOINT rails", table.create(key, parked, temporary=True), _copy(table.name, parked, sources),
             _drop(table.name), table.create(key, table.name), *table.create_index(),
             _copy(parked, table.name, {name: name for name in sources}), _drop(parked), "RELEASE rails"]]


@dataclass(frozen=True)
class Tool:
    key: str
    rebuild: Callable[[Table, str, Sources], list[Step]]
    in_place: tuple[str, ...]  # What it does with ALTER TABLE. For the rest it rebuilds.


_COUNTED_KEY = '"id" integer NOT NULL PRIMARY KEY AUTOINCREMENT'
TOOLS = {
    "Django": Tool(_COUNTED_KEY, _build_beside("new__"), ("add", "drop", "rename")),
    "Django 1": Tool(_COUNTED_KEY, _move_aside, ()),
    "Rails": Tool('"id" integer PRIMARY KEY AUTOINCREMENT NOT NULL', _move_out_and_back,
                  ("add", "add required")),
    "Alembic": Tool("id INTEGER NOT NULL PRIMARY KEY", _build_beside("_alembic_tmp_"),
                    ("add", "add required")),
    # Its manual has users write a rename themselves, since it would drop the column and add another.
    "Prisma": Tool(_COUNTED_KEY, _build_beside("new_"), ("add", "rename")),
}


@dataclass
class Operation:
    table: Table
    steps: list[Step]
    appearing: list[Table | Column] = field(default_factory=list)
    removes: bool = False  # For a moment at least, the table or one of its columns is gone under its name.
    rebuilds: bool = False
    sensitive: bool = False  # Whether the table was, before it.


class Project:
    """An application's tables. Each operation changes this model, and gives the SQL that does the same."""

    def __init__(self, tool: Tool, chance: random.Random) -> None:
        self.tool = tool
        self.chance = chance
        self.tables = [self._table("cards", secret=True), self._table("vault_keys", secret=True),
                       self._table("customers", hidden="password_hash"),
                       self._table("staff", hidden="salary"), self._table("orders"), self._table("products")]

    def first_migration(self) -> list[Step]:
        return [step for table in self.tables for step in self._creation(table)]

    def migration(self, operations: int, merged: bool, cut: bool) -> list[Step]:
        """`merged` says that the log may show it as one commit, and `cut` that this may be any part of it."""
        done = []
        for _ in range(operations):
            known = list(self.tables)
            done.append(self._operation())
            done[-1].table.unseen |= merged and done[-1].table not in known
        for table in self.tables:
            table.unseen = False
        if merged:
            self._cast_doubt(done, cut)
        return [step for operation in done for step in operation.steps]

    def traffic(self) -> list[Step]:
        return [step for table in self.tables for step in self._writes(table)]

    @staticmethod
    def _cast_doubt(operations: list[Operation], cut: bool) -> None:
        """Whatever appears as something hidden vanishes cannot be told from it."""
        for removal in (each for each in operations if each.removes and each.sensitive):
            for other in (each for each in operations if each is not removal):
                other.table.doubtful |= cut and other.rebuilds
                for thing in other.appearing:
                    thing.doubtful |= isinstance(thing, Table) or other.table is removal.table

    def _operation(self) -> Operation:
        table = self.chance.choice(self.tables)
        choices = [self._add_column, self._rename_column, self._rename_column, self._alter_column,
                   self._create_table]
        # No filter can exclude by a name that no commit has shown.
        choices += [self._rename_table] * (not (table.unseen and table.secret))
        choices += [self._drop_column] * (len(table.columns) > 3)
        choices += [self._drop_table] * (len(self.tables) > 5)
        sensitive = table.sensitive
        operation = self.chance.choice(choices)(table)
        operation.sensitive = sensitive
        return operation

    def _add_column(self, table: Table) -> Operation:
        column = Column(self._name(), table.secret, required=self.chance.random() < 0.5)
        sources = self._sources(table)
        table.columns.append(column)
        operation = self._change(table, "add required" if column.required else "add", sources,
                                 f"ADD COLUMN {column.definition()}")
        operation.steps.append([self._update(table, column, "id % 2")])
        operation.appearing.append(column)
        return operation

    def _drop_column(self, table: Table) -> Operation:
        column = self.chance.choice(table.columns)
        table.columns.remove(column)
        operation = self._change(table, "drop", self._sources(table), f"DROP COLUMN {quote(column.name)}",
                                 unindexed=table.indexed is column)
        operation.removes = True
        return operation

    def _rename_column(self, table: Table) -> Operation:
        column = self.chance.choice(table.columns + [each for each in table.columns if each.secret] * 3)
        old, column.name = column.name, self._name()
        operation = self._change(table, "rename", self._sources(table) | {column.name: old},
                                 f"RENAME COLUMN {quote(old)} TO {quote(column.name)}")
        operation.appearing.append(column)
        operation.removes = True
        return operation

    def _alter_column(self, table: Table) -> Operation:
        self.chance.choice(table.columns).type = f"varchar({self.chance.randrange(100, 999)})"
        return self._rebuild(table, self._sources(table))

    def _rename_table(self, table: Table) -> Operation:
        old, table.name = table.name, self._name()
        return Operation(table, [[_rename(old, table.name)]], [table], removes=True)

    def _create_table(self, like: Table) -> Operation:
        table = self._table("vault_" * like.secret + self._name(), like.secret)
        self.tables.append(table)
        return Operation(table, self._creation(table), [table])

    def _drop_table(self, table: Table) -> Operation:
        self.tables.remove(table)
        return Operation(table, [[_drop(table.name)]], removes=True)

    def _change(self, table: Table, kind: str, sources: Sources, clause: str,
                unindexed: bool = False) -> Operation:
        if unindexed:
            table.indexed = None
        if unindexed or kind not in self.tool.in_place:
            return self._rebuild(table, sources)
        return Operation(table, [[f"ALTER TABLE {quote(table.name)} {clause}"]])

    def _rebuild(self, table: Table, sources: Sources) -> Operation:
        return Operation(table, self.tool.rebuild(table, self.tool.key, sources), removes=True, rebuilds=True)

    @staticmethod
    def _sources(table: Table) -> Sources:
        return {column.name: column.name for column in table.columns}

    def _name(self) -> str:
        """Like no other, so that a filter has no cause to suspect it."""
        return "".join(self.chance.choices(string.ascii_lowercase, k=10))

    def _table(self, name: str, secret: bool = False, hidden: str = "") -> Table:
        columns = [Column(self._name(), secret) for _ in range(self.chance.randint(3, 5))]
        if hidden:
            columns.insert(self.chance.randint(0, len(columns)), Column(hidden, secret=True))
        return Table(name, columns, self.chance.choice(columns), f"index_{self._name()}", secret)

    def _creation(self, table: Table) -> list[Step]:
        return _each_alone(table.create(self.tool.key, table.name), *table.create_index(),
                           self._insert(table, rows=5))

    def _value(self, column: Column) -> str:
        return f"'{SECRET * column.secret} {self.chance.randrange(10**6)}'"

    def _insert(self, table: Table, rows: int) -> str:
        values = (f"({', '.join(map(self._value, table.columns))}, '2020-02-02')" for _ in range(rows))
        names = ", ".join(quote(column.name) for column in table.columns)
        return f"INSERT INTO {quote(table.name)} ({names}, created_at) VALUES {', '.join(values)}"

    def _update(self, table: Table, column: Column, where: str) -> str:
        return f"UPDATE {quote(table.name)} SET {quote(column.name)} = {self._value(column)} WHERE {where}"

    def _writes(self, table: Table) -> list[Step]:
        name = quote(table.name)
        column = self.chance.choice(table.columns)
        return [[self._insert(table, rows=2), self._update(table, column, "id % 3"),
                 f"DELETE FROM {name} WHERE id = (SELECT min(id) FROM {name})"]]
