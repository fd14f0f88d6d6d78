"""Rows are derived from the log's pages, on any node, and only for whoever reads them."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest

from harness import BANK, bank, connect, dump, execute, query, rounds, wait_until
from harness.database import insert_blobs
from harness.node import lsa_key
from harness.roles import settle
from harness.rows import RowUsers, assert_same_rows, changes, fold_changes
from harness.settings import TSAN

LOG_PAGE = 16384


def log_end(node):
    page, offset = lsa_key(node.cli("wait").out.strip())
    return page * LOG_PAGE + offset


def bytes_read(node):
    fields = dict(line.split(": ") for line in Path(f"/proc/{node.process.pid}/io").read_text().splitlines())
    return int(fields["rchar"])


def open_files(node):
    folder = Path(f"/proc/{node.process.pid}/fd")
    return [os.path.realpath(folder / name) for name in os.listdir(folder)]


def damage_snapshot(node):
    snapshot, = node.snapshots()
    with open(snapshot, "r+b") as file:
        file.seek(snapshot.stat().st_size // 2)
        file.write(os.urandom(64))


def test_nothing_is_decoded_without_a_reader(pair):
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("t", 20))
    standby.catch_up()
    assert changes(standby) and standby.status()["decode_seconds"] > 0
    assert primary.status()["decode_seconds"] == 0
    derived = [record for record in primary.records() if "changes" in record]
    assert derived and all(record["bytes"] == 0 for record in derived)


def test_log_shows_schema_changes_and_row_counts(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    execute(primary.db, "INSERT INTO t VALUES (1), (2); UPDATE t SET x = 3 WHERE x = 1; DROP TABLE t")
    primary.wait_for(lambda status: status["storage"]["restorable_from"], "to have a snapshot")
    primary.stop()
    shown = [record for record in primary.records() if "changes" in record]
    assert [record["changes"] for record in shown] == [
        "t: 2 inserted", "t: 1 updated", 'DROP TABLE IF EXISTS "t"']
    assert [record["lsa"] for record in shown] == [commit["lsa"] for commit in primary.commits()[1:]]
    for record in primary.records()[:-1]:
        later = [each for each in shown if lsa_key(each["lsa"]) > lsa_key(record["lsa"])]
        assert [each for each in primary.records("--from", record["lsa"]) if "changes" in each] == later


def count_beside_a_blob(db):
    for _ in range(rounds(30, 200)):
        db.execute("UPDATE t SET hits = hits + 1")
        yield


def fill_a_blob(db):
    for piece in range(8):
        with db.blobopen("t", "body", 1) as blob:
            blob.seek(piece << 17)
            blob.write(os.urandom(1 << 17))
        yield


@pytest.mark.parametrize("work", [count_beside_a_blob, fill_a_blob])
def test_small_change_to_a_large_row_logs_no_more_than_the_wal_took(cluster, work):
    schema = "CREATE TABLE t(hits, body); INSERT INTO t VALUES (2, zeroblob(1 << 20));"
    alone = cluster.folder / "alone.db"
    execute(alone, "PRAGMA journal_mode = WAL;" + schema)
    with closing(connect(alone)) as db:
        db.execute("PRAGMA wal_autocheckpoint = 0")
        list(work(db))
        wal_bytes = Path(f"{alone}-wal").stat().st_size

    users = RowUsers(cluster, schema=schema)
    start = log_end(users.primary)
    with closing(connect(users.primary.db)) as db:
        list(work(db))
    assert log_end(users.primary) - start <= wal_bytes
    users.check()


def test_long_values_reach_a_watcher_whole_and_a_replica_intact(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, n, body)")
    steps = ["INSERT INTO t VALUES (1, 'a', 0, randomblob(99999)), (2, 'b', 0, hex(randomblob(50000)))",
             "UPDATE t SET n = n + 1", "UPDATE t SET u = u || 'x'", "UPDATE t SET body = randomblob(70000)",
             "UPDATE t SET body = NULL WHERE id = 1", "DELETE FROM t"]
    execute(users.primary.db, ";".join(steps))
    users.check()
    watcher = cluster.spawn(users.primary.cli_command("changes", "--watch"))
    wait_until(lambda: "heartbeat" in watcher.log(), "the watcher to catch up")
    execute(users.primary.db, ";".join(steps[:-1]))
    users.check()
    whole = changes(users.primary)
    wait_until(lambda: json.dumps(whole[-1], separators=(",", ":")) in watcher.log(), "the last commit")
    assert [line for line in map(json.loads, watcher.log().splitlines()[:-1] + [json.dumps(whole[-1])])
            if line["op"] != "heartbeat"][:len(whole)] == whole


@pytest.mark.parametrize("auto_vacuum", ["NONE", "FULL"])
@pytest.mark.parametrize("change", ["DELETE FROM t WHERE id = 7",
                                    "UPDATE t SET title = hex(randomblob(600)) WHERE id = 7"])
def test_row_with_a_long_indexed_value_is_decoded_without_reading_the_database(cluster, change, auto_vacuum):
    primary = cluster.primary(schema=f"""
        PRAGMA auto_vacuum = {auto_vacuum}; CREATE TABLE t(id INTEGER PRIMARY KEY, title);
        CREATE INDEX i ON t(title);
        CREATE TABLE bulk(x); {insert_blobs("bulk", rounds(16_000, 500_000), 3000)}
        INSERT INTO t SELECT rowid, hex(randomblob(600)) FROM bulk LIMIT 50""")
    replica = cluster.standby(primary, "--tables", "--include", "t")
    execute(primary.db, "INSERT INTO t VALUES (99, 'the decoder has begun')")
    replica.catch_up()
    before = bytes_read(primary)
    execute(primary.db, change)
    replica.catch_up()
    assert bytes_read(primary) - before < 4 << 20
    assert dump(replica.db, ["t"]) == dump(primary.db, ["t"])


def test_table_copy_does_not_read_the_other_tables(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x); INSERT INTO t VALUES (1); CREATE TABLE bulk(x);"
                              + insert_blobs("bulk", 16_000, 3000))
    primary.wait_for(lambda status: primary.data_dir.joinpath("tables").exists(), "to have a snapshot")
    before = bytes_read(primary)
    replica = cluster.standby(primary, "--tables", "--include", "t")
    assert query(replica.db, "SELECT x FROM t") == [(1,)] and bytes_read(primary) - before < 4 << 20


def test_commits_from_before_the_first_snapshot_are_served(cluster):
    primary = cluster.primary(schema=BANK)
    base = cluster.restore(primary.wait_for(lambda _: primary.snapshots(), "a snapshot") and primary)
    cluster.random_writer(primary, 5, count=80, pause=0).finish()
    stream = changes(primary)
    primary.stop()
    for snapshot in primary.snapshots():
        snapshot.unlink()
    primary.start()
    assert changes(primary) == stream
    assert_same_rows(primary.db, fold_changes(cluster, stream, base), triggers=False, rowids=False)


def test_readers_far_apart_get_the_same_as_snapshots_come_and_go(cluster):
    users = RowUsers(cluster, "--segment-size", "64KiB", "--retain", "1s", schema="CREATE TABLE t(a, b)")
    primary = users.primary
    changes(primary, "--consumer", "late")
    watcher = cluster.spawn(primary.cli_command("changes", "--watch"))
    wait_until(lambda: "heartbeat" in watcher.log(), "the watcher to start")
    first, seen = primary.snapshots()[0], set()
    writer = cluster.random_writer(primary, 3, pause=0.05 if TSAN else 0.01)
    wait_until(lambda: seen.update(primary.snapshots()) or len(seen) > 4 and not first.exists(), "snapshots")
    writer.stop()
    users.check(fold=False)
    late = changes(primary, "--consumer", "late")
    assert_same_rows(primary.db, fold_changes(cluster, late, users.base), triggers=False, rowids=False)
    wait_until(lambda: json.dumps(late[-1], separators=(",", ":")) in watcher.log(), "the last commit")
    watcher.kill()
    lines = [json.loads(line) for line in watcher.log().splitlines() if line.endswith("}")]
    assert [line for line in lines if line["op"] != "heartbeat"] == late
    wait_until(lambda: not any(".snapshot (deleted)" in path for path in open_files(primary)),
               "old snapshots to be let go")


def test_consumer_keeps_the_snapshot_that_it_needs_across_a_rebase(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--retain", "1s", schema="CREATE TABLE t(x)")
    changes(primary, "--consumer", "c")
    execute(primary.db, "INSERT INTO t VALUES ('brief'); DELETE FROM t")
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
    primary.start()
    seen = set()
    wait_until(lambda: execute(primary.db, "INSERT INTO t VALUES (1)") or seen.update(primary.snapshots())
               or len(seen) > 7, "the window to pass")
    assert [change["op"] for change in changes(primary, "--consumer", "c")[:4]] == [
        "insert", "commit", "delete", "commit"]


def test_streams_open_while_the_shared_decoder_is_busy(cluster):
    primary = cluster.primary(schema=BANK)
    cluster.standby(primary, "--tables")
    cluster.bank_writer(primary, pause=0.0005).advance(50)
    for _ in range(rounds(25, 300)):
        primary.cli("changes", "--from", primary.cli("wait").out.strip(), "--exclude", "counter")


def test_table_dropped_across_a_rebase_is_dropped_for_every_reader(cluster):
    users = RowUsers(cluster, schema="CREATE TABLE t(x); CREATE TABLE gone(x); INSERT INTO t VALUES (1)")
    users.primary.stop()
    execute(users.primary.db,
            "DROP TABLE gone; PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
    users.primary.start()
    users.check()


def test_diverged_commits_that_cannot_be_decoded_are_kept_in_their_file(cluster):
    old = cluster.primary(schema="CREATE TABLE t(x);" + insert_blobs("t", 300, 3000))
    new = cluster.standby(old)
    new.stop()
    execute(old.db, "UPDATE t SET x = 'abandoned'")
    old.catch_up()
    old.kill()
    damage_snapshot(old)
    new.start().cli("promote", "--force")
    settle(cluster, new, old.start())
    kept, = old.data_dir.glob("diverged/*/app.db")
    assert query(kept, "SELECT DISTINCT x FROM t") == [("abandoned",)]


def test_damage_that_stops_a_decoder_touches_only_its_readers(cluster):
    primary = cluster.primary("--sync", schema="CREATE TABLE t(x);" + insert_blobs("t", 300, 3000))
    standby = cluster.standby(primary)
    primary.wait_for(lambda status: status["followers"][0]["in_sync"], "to have the standby in sync")
    damage_snapshot(primary)
    cluster.session(primary, guarded=True).execute("UPDATE t SET x = rowid")
    assert "damaged" in primary.cli("changes", code=1).err
    wait_until(lambda: "damaged" in str(primary.events("changes")), "an event")
    cluster.converge(primary, standby)
    # The node replaces the snapshot, from which the commit is reached backwards.
    wait_until(lambda: primary.cli("changes", code=None).code == 0, "the repair")
    assert changes(primary) == changes(standby) and len(changes(standby)) == 301
