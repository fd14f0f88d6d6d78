"""A wrong clock deletes nothing, freezes nothing, and leaves later commits their true time."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import BANK, REDOUBT, bank, wait_until
from harness.node import lsa_key
from harness.processes import run
from harness.trouble import Clock, flip_byte

YEAR = 365 * 86400
both_ways = pytest.mark.parametrize("offset", [YEAR, -YEAR], ids=["ahead", "behind"])


def now():
    return datetime.now(timezone.utc)


def commit(primary, *tokens, memo_bytes=16):
    """Logs the transfers, and returns a moment just after that."""
    bank.transfer(primary.db, *tokens, memo_bytes=memo_bytes)
    primary.catch_up()
    return now().isoformat()


def await_chores(node):
    """Each round saves the control file before it removes anything, so the first is over by the second."""
    control = node.data_dir / "control"
    for _ in range(2):
        before = control.read_bytes()
        wait_until(lambda: control.read_bytes() != before, f"{node} to do its chores")


def tokens_since(node, moment):
    lines = node.cli("changes", "--since", moment, "--include", "transfer").out
    return {token for token in bank.tokens(node.db) if f'"{token}"' in lines}


@both_ways
@pytest.mark.parametrize("segment_size", ["32KiB", "16MiB"])
def test_clock_that_was_wrong_for_a_while(cluster, offset, segment_size):
    clock = Clock(cluster, "a")
    primary = cluster.primary("--segment-size", segment_size, schema=BANK, env=clock.env)
    standby = cluster.standby(primary)
    start = primary.status()["storage"]["restorable_from"]
    before = commit(primary, "before", memo_bytes=30_000)
    commit(primary, "just before")
    last_right = primary.commits()[-1]["lsa"]
    clock.set(offset)
    during = commit(primary, "wrong 1", memo_bytes=30_000)
    await_chores(primary)
    commit(primary, "wrong 2", memo_bytes=30_000)
    last_wrong = primary.commits()[-1]["lsa"]
    clock.set(0)
    after = commit(primary, "after", memo_bytes=30_000)
    commit(primary, "last")
    standby.catch_up()

    assert before < primary.commits()[-1]["time"] < now().isoformat()
    for node in (primary, standby):
        assert bank.tokens(cluster.restore(node, "--to-time", before)) == {"before"}
        assert bank.tokens(cluster.restore(node, "--to-time", after)) == bank.tokens(node.db) - {"last"}
        said = cluster.redoubt("restore", node.data_dir, "no.db", "--to-time", during, code=1).err
        assert "ambiguous" in said and last_right in said and last_wrong in said
        never = (now() + timedelta(seconds=offset / 2)).isoformat()
        assert "range" in cluster.redoubt("restore", node.data_dir, "no.db", "--to-time", never, code=1).err
        assert tokens_since(node, before) == bank.tokens(node.db) - {"before"}
        assert tokens_since(node, after) == {"last"}
        status = node.status()
        assert status["healthy"] and status["storage"]["restorable_from"] == start
        assert after < status["storage"]["restorable_to"] < now().isoformat()


def test_timed_waits_name_their_clock():
    """libfaketime hides a wait by the time of day, which a real step of the clock would stretch."""
    assert "pthread_cond_clockwait" in run(["nm", "-D", "--undefined-only", REDOUBT]).expect(0).out


def test_moment_that_came_twice_is_refused(cluster):
    clock = Clock(cluster, "a")
    clock.set(3)
    primary = cluster.primary(schema=BANK, env=clock.env)
    commit(primary, "first")
    first = primary.commits()[-1]
    clock.set(0)
    commit(primary, "second")
    wait_until(lambda: now() > datetime.fromisoformat(first["time"]), "that time to come again")
    commit(primary, "third")
    said = cluster.redoubt("restore", primary.data_dir, "no.db", "--to-time", first["time"], code=1).err
    assert "ambiguous" in said and first["lsa"] in said


def test_small_step_back_keeps_times_in_order(cluster):
    clock = Clock(cluster, "a")
    clock.set(1)
    primary = cluster.primary(schema=BANK, env=clock.env)
    commit(primary, "first")
    clock.set(0)
    commit(primary, "second")
    times = [record["time"] for record in primary.records() if "time" in record]
    assert times == sorted(times)
    assert bank.tokens(cluster.restore(primary, "--to-time", times[-1])) == {"first", "second"}


def test_log_that_ends_in_the_far_future(cluster):
    clock = Clock(cluster, "a")
    primary = cluster.primary(schema=BANK, env=clock.env)
    clock.set(YEAR)
    moment = commit(primary, "stamped next year")
    primary.stop()
    said = cluster.redoubt("restore", primary.data_dir, "no.db", "--to-time", moment, code=1).err
    assert "ambiguous" in said
    clock.set(0)
    primary.start()
    moment = commit(primary, "true")
    commit(primary, "later")
    assert bank.tokens(cluster.restore(primary, "--to-time", moment)) == {"stamped next year", "true"}


@pytest.mark.parametrize("ages", ["kept", "missing", "damaged"])
def test_start_with_a_wrong_clock_deletes_nothing(cluster, ages):
    clock = Clock(cluster, "a")
    primary = cluster.primary("--segment-size", "32KiB", schema=BANK, env=clock.env)
    early = commit(primary, "early")
    commit(primary, *bank.names("bulk", 80), memo_bytes=10_000)
    wait_until(lambda: len(primary.snapshots()) > 1, "a second snapshot")
    replaced = primary.data_dir / "history" / now().strftime("%Y-%m-%dT%H%M%S.%fZ")
    replaced.mkdir(parents=True)
    primary.stop()
    files = [replaced, *primary.segments(), *primary.snapshots()]
    if ages == "missing":
        (primary.data_dir / "ages").unlink()
    if ages == "damaged":
        flip_byte(primary.data_dir / "ages", 60)
    clock.set(YEAR)
    primary.start()
    await_chores(primary)
    assert all(path.exists() for path in files) and primary.status()["healthy"]
    assert bank.tokens(cluster.restore(primary, "--to-time", early)) == {"early"}

    clock.set(-YEAR)
    primary.options += ["--retain", "1s"]
    primary.restart()
    wait_until(lambda: not replaced.exists() and not files[1].exists(), "old data to go all the same")


@both_ways
@pytest.mark.parametrize("whose", ["a", "b"])
def test_delayed_standby_is_neither_early_nor_frozen(cluster, whose, offset):
    clocks = {name: Clock(cluster, name) for name in "ab"}
    primary = cluster.primary(schema=BANK, env=clocks["a"].env)
    standby = cluster.standby(primary, "--delay", "3s", env=clocks["b"].env)
    made = {}
    for token, ahead in (("before", 0), ("during", offset), ("after", 0)):
        clocks[whose].set(ahead)
        made[token] = time.monotonic()
        commit(primary, token)
        if token == "during":
            standby.restart()

    def all_applied():
        shown = bank.tokens(standby.db)
        assert all(time.monotonic() - made[token] >= 3 for token in shown)
        return shown == set(made)

    wait_until(all_applied, "the delay to pass")


@both_ways
def test_delayed_seed_and_lag_go_by_true_ages(cluster, offset):
    clock = Clock(cluster, "a")
    primary = cluster.primary(schema=BANK, env=clock.env)
    clock.set(offset)
    began = time.monotonic()
    commit(primary, "mistake")
    made = time.monotonic()
    clock.set(0)
    standby = cluster.standby(primary, "--delay", "1h", wait=False)
    standby.wait_healthy()
    end = lsa_key(primary.status()["flushed_lsa"])
    standby.wait_for(lambda status: lsa_key(status["flushed_lsa"]) >= end, "to copy the log")
    assert bank.tokens(standby.db) == set()
    for ahead in (0, -offset):
        clock.set(ahead)
        await_chores(primary)
        least = time.monotonic() - made - 1
        lags = standby.status()["lag_seconds"], primary.follower("b")["lag_seconds"]
        assert all(least <= lag <= time.monotonic() - began + 5 for lag in lags), (ahead, least, lags)


def test_delay_counts_from_the_commit_and_not_from_its_arrival(cluster):
    primary = cluster.primary(schema=BANK)
    commit(primary, "due")
    time.sleep(4)
    commit(primary, "not due")
    made = time.monotonic()
    standby = cluster.standby(primary, "--delay", "4s", wait=False)
    first = wait_until(lambda: standby.status()["healthy"] and [bank.tokens(standby.db)], "the seed")[0]
    assert first == {"due"} or (first == {"due", "not due"} and time.monotonic() - made >= 3.9)
