"""Under random migrations, nothing excluded reaches a filtered reader, and all the rest does."""

import random
from dataclasses import dataclass

import pytest

from harness import dump, query, rounds
from harness.database import quote
from harness.leaks import (audit_dir, audited_replica, cursor_of, files_showing, layout, listed, sent_after,
                           shows)
from harness.migrations import EXCLUDED, TOOLS, Project
from harness.rows import assert_same_rows, fold_changes, replay_audit

LAST_WORD = "fj8gy4pb6wc1tn0r"


@dataclass(frozen=True)
class Circumstance:
    atomic: bool = False
    down: str = ""
    midway: bool = False  # The outage begins and ends anywhere in the migration.


CIRCUMSTANCES = [Circumstance(atomic=True), Circumstance(),
                 *(Circumstance(down=node, midway=midway) for node in ("source", "replica")
                   for midway in (False, True))]


class History:
    """A source and a replica that have been through a project's migrations."""

    def __init__(self, cluster, tool, seed, env, *options):
        self.chance = random.Random(f"{tool} {seed} {bool(env)}")
        self.project = Project(TOOLS[tool], self.chance)
        self.options = options
        self.source = cluster.primary()
        self.application = cluster.session(self.source, wrapper=["env", *map("=".join, env.items())])
        self.run([["PRAGMA synchronous = OFF", "CREATE TABLE last_word(word)"]])
        self.run(self.project.first_migration())
        self.source.catch_up()
        self.replica = audited_replica(cluster, self.source, *options)
        self.replica.stop()
        self.first_cursor = cursor_of(self.replica)
        self.replica.start()

        circumstances = CIRCUMSTANCES * rounds(1, 3) + CIRCUMSTANCES[:2] * 2
        self.chance.shuffle(circumstances)
        for circumstance in circumstances:
            self.migrate(circumstance)
            self.run(self.project.traffic())
        self.run([[f"INSERT INTO last_word VALUES ('{LAST_WORD}')"]])
        self.replica.catch_up()

    def run(self, steps):
        for step in steps:
            for statement in step:
                print(f"{statement};")
                self.application.execute(statement)

    def migrate(self, circumstance):
        print(f"-- {circumstance}")
        merged = circumstance.atomic or circumstance.down == "source"
        steps = self.project.migration(self.chance.randint(1, 3), merged, circumstance.midway)
        if not circumstance.down:
            return self.run([["BEGIN"], *steps, ["COMMIT"]] if circumstance.atomic else steps)
        begin, end = 0, len(steps)
        if circumstance.midway:
            begin, end = sorted(self.chance.sample(range(len(steps) + 1), 2))
        node = getattr(self, circumstance.down)
        self.run(steps[:begin])
        node.catch_up()
        self.chance.choice([node.stop, node.kill])()
        print("-- down")
        self.run(steps[begin:end])
        node.start().catch_up()
        print("-- up")
        self.run(steps[end:])

    def changes(self):
        return self.source.cli("changes", *self.options)

    def places_with_the_secret(self):
        places = {"changes": self.changes().out.encode(),
                  "sent commits": sent_after(self.source, self.first_cursor, LAST_WORD),
                  "sent copy": sent_after(self.source, self.first_cursor, LAST_WORD, reload=True)}
        return {place for place, data in places.items() if shows(data)} | set(files_showing(self.replica))

    def assert_has_the_rest(self, copy, is_reported):
        """Only what is in doubt may be missing, and only if that was reported."""
        wanted = {"last_word": ["word"]}
        found, everything = layout(copy), layout(self.source.db)
        for table in self.project.tables:
            if table.secret or (table.doubtful and table.name not in found and is_reported(table.name)):
                continue
            hidden = {column.name for column in table.columns if column.secret or (
                (column.doubtful or table.doubtful) and column.name not in found.get(table.name, [])
                and is_reported(f"{table.name}.{column.name}"))}
            wanted[table.name] = [name for name in everything[table.name] if name not in hidden]
        assert found == wanted
        for table, columns in wanted.items():
            rows = f"SELECT {', '.join(map(quote, columns))} FROM {quote(table)} ORDER BY 1"
            assert query(copy, rows) == query(self.source.db, rows), table


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
@pytest.mark.parametrize("tool", TOOLS)
def test_nothing_excluded_arrives_and_the_rest_does(cluster, sqlite_env, tool, seed):
    history = History(cluster, tool, seed, sqlite_env, "--exclude", EXCLUDED)
    replica = history.replica
    assert history.places_with_the_secret() == set()

    history.assert_has_the_rest(replica.db, listed(replica.wait_healthy()).__contains__)
    tables = layout(replica.db)
    replayed = replay_audit(cluster, audit_dir(replica))
    assert layout(replayed) == tables and dump(replayed, tables) == dump(replica.db, tables)
    stream = history.changes()
    history.assert_has_the_rest(fold_changes(cluster, stream.json_lines()), stream.err.__contains__)


@pytest.mark.parametrize("tool", list(TOOLS)[:rounds(1, len(TOOLS))])
def test_without_a_filter_all_arrives_and_the_secret_is_found(cluster, tool):
    history = History(cluster, tool, 0, {})
    assert_same_rows(history.source.db, history.replica.db)
    places = history.places_with_the_secret()
    assert {"changes", "sent commits", "sent copy", "app.sql.0"} < places
    assert places & {"app.db", "app.db-wal"}
