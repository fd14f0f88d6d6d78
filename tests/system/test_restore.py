"""`redoubt restore` and `redoubt log`."""

import hashlib
import os
import random
import re
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from harness import BANK, Workload, assert_same_pages, bank, connect, execute, pages, sample, scalar
from harness.database import insert_blobs
from harness.trouble import Clock, SmallDisk

HOUR = 3600


def digest(path):
    return hashlib.sha1(pages(path)).digest()


def test_100_random_commits_of_a_sakila_workload(cluster):
    primary = cluster.primary("--segment-size", "256KiB", source=sample("sakila.db"))
    standby = cluster.standby(primary)
    count = 400
    states = dict.fromkeys(random.Random(1).sample(range(count), 100))
    with closing(connect(primary.db)) as db:
        workload = Workload(db, seed=1, ddl=False)
        for number in range(count):
            db.execute("BEGIN IMMEDIATE")
            workload.change()
            db.execute(f"PRAGMA user_version = {number + 1}")
            db.execute("COMMIT")
            if number in states:
                states[number] = digest(primary.db)
    standby.catch_up()
    commits = primary.commits()[-count:]
    for number, state in states.items():
        by = ("--to-lsa", commits[number]["lsa"]) if number % 4 else ("--to-time", commits[number]["time"])
        restored = cluster.restore(standby if number % 3 else primary, *by)
        assert digest(restored) == state, f"commit {number}, {by}"
        restored.unlink()


@pytest.mark.parametrize("daemons", ["running", "stop", "kill"])
def test_latest_commit_becomes_an_ordinary_database(cluster, pair, daemons):
    primary, standby = pair
    bank.transfer(primary.db, "first", "second")
    standby.catch_up()
    last = primary.commits()[-1]
    for node in pair:
        if daemons != "running":
            getattr(node, daemons)()
        folder = cluster.folder / f"from-{node.name}"
        folder.mkdir()
        said = cluster.redoubt("restore", node.data_dir, folder / "out.db").out
        assert last["lsa"] in said and last["time"] in said
        assert os.listdir(folder) == ["out.db"]
        assert_same_pages(primary.db, folder / "out.db")
        bank.transfer(folder / "out.db", "local")
        assert scalar(folder / "out.db", "PRAGMA integrity_check") == "ok"


def test_restores_under_a_writer_and_retention(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--retain", "1s", schema=BANK)
    writer = cluster.bank_writer(primary, memo_bytes=3000)
    for _ in range(10):
        writer.advance(60)
        acknowledged = writer.acknowledged()
        primary.catch_up()
        restored = cluster.restore(primary)
        assert bank.tokens(restored) >= acknowledged
        with closing(connect(restored)) as db:
            bank.audit(db)


@pytest.fixture
def history(cluster):
    """Commits made 30, 20 and 10 hours ago, and one merged from a gap that ended 5 hours ago."""
    clock = Clock(cluster, "a")
    clock.set(-40 * HOUR)
    primary = cluster.primary(schema=BANK, env=clock.env)
    for hours in (30, 20, 10):
        clock.set(-hours * HOUR)
        bank.transfer(primary.db, f"{hours}h")
        primary.catch_up()
    primary.stop()
    bank.transfer(primary.db, "in the gap")
    clock.set(-5 * HOUR)
    primary.start().catch_up()
    return primary


def test_times_as_people_write_them(cluster, history):
    moment = datetime.now(timezone.utc) - timedelta(hours=15)
    east = moment.astimezone(timezone(timedelta(hours=9)))
    spellings = [
        ("UTC0", f"{moment:%Y-%m-%dT%H:%M:%SZ}"), ("UTC0", f"{moment:%Y-%m-%d %H:%M}"),
        ("JST-9", f"{east:%Y-%m-%d %H:%M}"), ("JST-9", f"{moment:%Y-%m-%d %H:%M:%S} UTC"),
        ("UTC0", east.isoformat()), ("UTC0", f"{east:%Y-%m-%d %H:%M %z}"),
        ("JST-9", "15h ago"), ("UTC0", "900m ago"), ("UTC0", "15 hours ago"),
    ]
    for number, (zone, text) in enumerate(spellings):
        output = cluster.folder / f"{number}.db"
        cluster.redoubt("restore", history.data_dir, output, "--to-time", text, env={"TZ": zone})
        assert bank.tokens(output) == {"30h", "20h"}, text
    for text in ("last Tuesday", "2026-02-30 10:00", "03/04/2026"):
        assert text in cluster.redoubt("restore", history.data_dir, "no.db", "--to-time", text, code=2).err


def test_moment_inside_a_gap_gives_the_commit_before_it(cluster, history):
    result = cluster.redoubt("restore", history.data_dir, "inside.db", "--to-time", "7h ago")
    assert "gap" in result.out + result.err
    assert bank.tokens(cluster.folder / "inside.db") == {"30h", "20h", "10h"}
    result = cluster.redoubt("restore", history.data_dir, "outside.db", "--to-time", "15h ago")
    assert "gap" not in result.out + result.err
    assert "in the gap" in bank.tokens(cluster.restore(history))


def test_moment_outside_the_range_names_the_range(cluster, history):
    storage = history.status()["storage"]
    for target in (("--to-time", "50h ago"), ("--to-time", "2999-01-01 00:00"), ("--to-lsa", "1/99999:0")):
        said = cluster.redoubt("restore", history.data_dir, "no.db", *target, code=1).err
        assert storage["restorable_from"][:16] in said and storage["restorable_to"][:16] in said
    of_another_epoch = "7" + history.commits()[-1]["lsa"]
    cluster.redoubt("restore", history.data_dir, "no.db", "--to-lsa", of_another_epoch, code=1)
    assert not list(cluster.folder.glob("no.db*"))


@pytest.mark.parametrize("existing", ["out.db", "out.db-wal", "out.db-journal"])
def test_existing_files_are_left_alone(cluster, existing):
    primary = cluster.primary(schema=BANK)
    (cluster.folder / existing).write_text("precious")
    assert existing in cluster.redoubt("restore", primary.data_dir, "out.db", code=1).err
    assert [(path.name, path.read_text()) for path in cluster.folder.glob("out*")] == [(existing, "precious")]


def test_folder_that_is_no_data_directory(cluster):
    for folder in (cluster.folder / "logs", cluster.folder / "absent"):
        assert str(folder) in cluster.redoubt("restore", folder, "out.db", code=1).err
        assert str(folder) in cluster.redoubt("log", folder, code=1).err
    assert os.listdir(cluster.folder) == ["logs"] and os.listdir(cluster.folder / "logs") == []


def test_full_disk_leaves_no_half_file(cluster):
    disk = SmallDisk(cluster, "small", megabytes=1)
    primary = cluster.primary(schema="CREATE TABLE t(x);" + insert_blobs("t", 300, 10_000))
    assert "space" in cluster.redoubt("restore", primary.data_dir, disk.path / "out.db", code=1).err
    assert os.listdir(disk.path) == []


def test_operator_finds_the_commit_before_a_mistake(cluster):
    primary = cluster.primary("--segment-size", "64KiB", schema=BANK)
    cluster.standby(primary)
    bank.transfer(primary.db, *bank.names("good", 20), memo_bytes=4000)
    execute(primary.db, "DROP TABLE transfer; UPDATE account SET balance = 0")
    primary.catch_up()

    lines = cluster.redoubt("log", primary.data_dir).out.splitlines()
    mistake = next(number for number, line in enumerate(lines) if "DROP TABLE" in line)
    commit = next(line for line in reversed(lines[:mistake]) if re.search(r"\bcommit\b", line))
    lsa = re.search(r"\d+/\d+:\d+", commit)[0]
    assert len(bank.tokens(cluster.restore(primary, "--to-lsa", lsa))) == 20

    kinds = {record["type"] for record in primary.records()}
    assert kinds >= {"page-change", "row-change", "schema-change", "commit", "heartbeat", "membership"}
    later = [record for record in primary.records("--from", lsa) if record["type"] == "commit"]
    assert later == primary.commits()[-2:]
