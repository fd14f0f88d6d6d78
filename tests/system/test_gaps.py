"""Whatever an application does while the daemon is down is merged, with no operator."""

import random
from contextlib import closing

import pytest

from harness import Workload, assert_same_pages, connect, execute, rounds

SCHEMA = """
    CREATE TABLE queue(id INTEGER PRIMARY KEY, job BLOB);
    CREATE TABLE setting(name TEXT PRIMARY KEY, enabled INTEGER); CREATE INDEX by_state ON setting(enabled);
    INSERT INTO setting VALUES ('maintenance', 0);
    CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
      INSERT INTO item SELECT i, printf('%100d', i) FROM n;
"""


class Habits:
    """Pairs of steps: one while the daemon runs, and one in the gap, which often undoes the first."""

    def __init__(self, chance):
        self.chance = chance

    def fill_queue(self, db):
        for _ in range(self.chance.choice([1, 3, 30])):
            db.execute("INSERT INTO queue(job) VALUES (?)",
                       [self.chance.randbytes(self.chance.choice([20, 20, 5000]))])

    def drain_queue(self, db):
        for job, in db.execute("SELECT id FROM queue").fetchall():
            db.execute("DELETE FROM queue WHERE id = ?", [job])

    def toggle(self, db):
        db.execute("UPDATE setting SET enabled = NOT enabled")

    def add_index(self, db):
        db.executescript("DROP INDEX IF EXISTS by_name; CREATE INDEX by_name ON item(name)")

    def drop_index(self, db):
        db.execute("DROP INDEX IF EXISTS by_name")

    def vacuum(self, db):
        db.executescript("DELETE FROM queue; VACUUM")

    def rest(self, db):
        db.execute("SELECT count(*) FROM item").fetchall()

    def pick(self):
        return self.chance.choice([
            (self.fill_queue, self.drain_queue), (self.fill_queue, self.drain_queue),
            (self.toggle, self.toggle), (self.toggle, self.toggle), (self.rest, self.toggle),
            (self.add_index, self.drop_index), (self.drop_index, self.add_index),
            (self.fill_queue, self.vacuum), (self.vacuum, self.vacuum), (self.drain_queue, self.fill_queue)])


@pytest.mark.parametrize("logged, in_gap", [
    (["UPDATE job SET state = 'busy'", "UPDATE job SET state = 'done'"], ["UPDATE job SET state = 'idle'"]),
    (["UPDATE lock SET held = 'y'", "UPDATE job SET state = 'busy'"],
     ["UPDATE lock SET held = 'n'", "UPDATE job SET state = 'idle'", "INSERT INTO result VALUES (1)"]),
], ids=["a row comes full circle", "a job ends"])
def test_first_return_to_an_earlier_value(cluster, logged, in_gap):
    primary = cluster.primary(schema="CREATE TABLE job AS SELECT 'idle' AS state; CREATE TABLE result(x);"
                                     "CREATE TABLE lock AS SELECT 'n' AS held")
    execute(primary.db, ";".join(logged))
    primary.stop()
    execute(primary.db, ";".join(in_gap))
    assert_same_pages(primary.start().db, cluster.restore(primary))


@pytest.mark.parametrize("seed", range(rounds(4, 40)))
def test_25_ordinary_gaps(cluster, seed):
    chance = random.Random(seed)
    layout = f"PRAGMA page_size = {chance.choice([512, 4096, 4096, 16384])}; PRAGMA auto_vacuum = {seed % 3};"
    primary = cluster.primary("--segment-size", "256KiB", schema=layout + SCHEMA)
    standby = cluster.standby(primary)
    setup = f"PRAGMA synchronous = OFF; PRAGMA secure_delete = {chance.randrange(2)}"

    def anything(db):
        Workload(db, chance.randrange(10**9)).run(chance.choice([1, 3, 20]))

    habits = Habits(chance)
    for _ in range(25):
        before, during = (anything, anything) if seed % 2 else habits.pick()
        with closing(connect(primary.db)) as db:
            db.executescript(setup)
            before(db)
            if chance.random() < 0.8:
                primary.catch_up()
            chance.choice([primary.stop, primary.kill])()
            during(db)
            ending = chance.choice(["close", "close", "close", "PASSIVE", "TRUNCATE", "stay"])
            if ending == "close":
                db.close()
            elif ending != "stay":
                db.execute(f"PRAGMA wal_checkpoint({ending})").fetchall()
            primary.start()
        cluster.converge(primary, standby)
    assert not standby.events("reseed")
