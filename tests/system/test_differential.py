"""An application sees the same results beside a daemon that is frozen, killed and restarted, as alone."""

import random
import sqlite3
import time

import pytest

from harness import assert_same_pages, execute, rounds

SCHEMA = "PRAGMA journal_mode = WAL; CREATE TABLE t(a, b)"


def live(cluster, path, seed, env, meanwhile):
    """Runs the application many times over, and returns all that it saw."""
    chance = random.Random(seed)
    seen = []
    for _ in range(25):
        arguments = dict(path=str(path), seed=chance.randrange(10**9), steps=chance.choice([1, 5, 30]),
                         ending=chance.choice(["exit", "exit", "exit", "kill", "kill in a transaction"]))
        application = cluster.application("one_life", arguments, env)
        meanwhile()
        seen.append((application.wait(), application.log()))
        meanwhile()
    return seen


@pytest.mark.parametrize("seed", range(rounds(2, 20)))
def test_same_results_with_and_without_a_daemon(cluster, sqlite_env, seed):
    alone = cluster.folder / "alone.db"
    execute(alone, SCHEMA)
    wanted = live(cluster, alone, seed, sqlite_env, lambda: None)
    assert all(code in (0, -9) and "state " in log for code, log in wanted)
    assert (f"version {sqlite3.sqlite_version}\n" in wanted[0][1]) == (not sqlite_env)

    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary)
    chance = random.Random(-seed)

    def disturb():
        time.sleep(chance.choice([0, 0, 0.02, 0.06]))
        if not primary.running:
            assert primary.process.wait() in (0, -9), primary.log()
            primary.start(wait=False)
            chance.choice([primary.catch_up, primary.catch_up, primary.kill])()
        else:
            chance.choice([primary.pause] * 3 + [primary.kill] * 2 + [primary.resume, primary.stop])()

    assert live(cluster, primary.db, seed, sqlite_env, disturb) == wanted
    primary.resume() if primary.running else primary.start()
    cluster.converge(primary, standby)
    assert_same_pages(primary.db, cluster.restore(primary))
