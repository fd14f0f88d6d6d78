"""What a daemon does at start with whatever happened while it was down, and when its file is swapped."""

import os
import shutil
from contextlib import closing

import pytest

from harness import BANK, Workload, assert_same_pages, bank, connect, execute, pages, scalar
from harness.database import insert_blobs


def merged(node):
    return [commit for commit in node.commits() if commit["merged"]]


def copy_of(path, target):
    with closing(connect(path, "ro")) as source, closing(connect(target)) as copy:
        source.backup(copy)
    return target


def test_commits_still_in_the_wal_are_captured_one_by_one(cluster, pair):
    primary, standby = pair
    cluster.session(primary).execute("UPDATE account SET filler = 'an open connection' WHERE id = 1")
    primary.catch_up()
    before = len(primary.commits())
    primary.kill()
    bank.transfer(primary.db, *bank.names("missed", 10))
    primary.start()
    cluster.converge(primary, standby)
    assert len(primary.commits()) == before + 10
    assert not merged(primary)


GAPS = {
    "closed": "UPDATE account SET filler = 'x' WHERE id = 7",
    "checkpointed in part": "UPDATE counter SET transfers = 5; PRAGMA wal_checkpoint; DELETE FROM account",
    "grown": "CREATE TABLE t(x);" + insert_blobs("t", 200, 5000),
    "shrunk": "DROP TABLE account; VACUUM",
    "out of WAL mode": "PRAGMA journal_mode = DELETE; DELETE FROM account WHERE id > 9",
}


@pytest.mark.parametrize("script", GAPS.values(), ids=GAPS)
def test_writes_made_while_down_are_merged(cluster, pair, script):
    primary, standby = pair
    bank.transfer(primary.db, "before")
    primary.stop()
    execute(primary.db, script)
    primary.start()
    cluster.converge(primary, standby)
    assert len(merged(primary)) == 1 and primary.events("gap")
    assert not standby.events("reseed")
    execute(primary.db, "CREATE TABLE afterwards(x)")
    primary.catch_up()
    assert_same_pages(primary.db, cluster.restore(primary))
    primary.wait_healthy()


def test_checkpoint_that_overwrote_old_images_under_a_surviving_wal(cluster, pair):
    primary, standby = pair
    application = cluster.session(primary)
    application.execute("UPDATE account SET filler = 'first' WHERE id = 1")
    primary.catch_up()
    primary.kill()
    application.execute("UPDATE account SET filler = 'second' WHERE id > 400")
    application.execute("PRAGMA wal_checkpoint")
    primary.start()
    cluster.converge(primary, standby)
    assert len(merged(primary)) == 1


def test_random_gaps(cluster):
    primary = cluster.primary("--segment-size", "256KiB", schema="PRAGMA auto_vacuum=2; CREATE TABLE t(a, b)")
    standby = cluster.standby(primary)
    for seed in range(6):
        with closing(connect(primary.db)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            workload = Workload(db, seed)
            workload.run(30)
            primary.kill()
            workload.run(30)
            if seed % 2:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            primary.start(wait=False)
            workload.run(30)
        cluster.converge(primary, standby)
    assert not standby.events("reseed")


def test_gap_ships_only_what_changed(cluster):
    primary = cluster.primary(schema=BANK + "CREATE TABLE bulk(x);" + insert_blobs("bulk", 1000, 10_000))
    standby = cluster.standby(primary)
    primary.stop()
    bank.transfer(primary.db, "missed")
    primary.start()
    cluster.converge(primary, standby)
    assert 0 < primary.status()["shipped_bytes"] < 64 * 1024
    assert not standby.events("reseed")


def test_database_put_back_to_an_earlier_commit_is_merged_too(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, "first")
    earlier = pages(primary.db)
    earlier[18] = 2
    bank.transfer(primary.db, "second")
    standby.catch_up()
    both = primary.commits()[-1]["lsa"]
    primary.stop()
    execute(primary.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    primary.db.write_bytes(earlier)
    primary.start()
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) == {"first"} and len(merged(primary)) == 1
    assert bank.tokens(cluster.restore(primary, "--to-lsa", both)) == {"first", "second"}


def test_torn_tail_of_the_log_is_cut(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("t", 5))
    standby.catch_up()
    for node in pair:
        node.kill()
    for node in pair:
        with open(node.segments()[-1], "r+b") as segment:
            segment.seek(len(segment.read().rstrip(b"\0")) + 8)
            segment.write(b"half a record" * 20)
        node.start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    assert not standby.events("reseed")
    for node in pair:
        node.cli("verify")


def test_transaction_left_unfinished_in_the_log_is_aborted(cluster):
    primary = cluster.primary("--segment-size", "256KiB", schema="CREATE TABLE t(x)")
    standby = cluster.standby(primary)
    primary.pause()
    execute(primary.db, insert_blobs("t", 3000, 10_000))
    primary.resume()
    while len(primary.segments()) < 4:  # No pause: the kill must land inside the transaction.
        assert primary.running
    primary.kill()
    logged = any(commit for commit in primary.commits()[1:])
    primary.start()
    cluster.converge(primary, standby)
    assert logged or "abort" in {record["type"] for record in standby.records()}
    assert scalar(standby.db, "SELECT count(*) FROM t") == 3000


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_missing_or_other_file_is_refused_at_start(cluster, pair, fate):
    primary, standby = pair
    bank.transfer(primary.db, "precious")
    standby.catch_up()
    primary.stop()
    primary.delete_database()
    if fate == "replaced":
        execute(primary.db, BANK)
    primary.options.append("--create")
    said = primary.refusal()
    assert "restore" in said and "adopt" in said
    assert primary.db.exists() == (fate == "replaced")
    assert bank.tokens(standby.db) == {"precious"}

    primary.delete_database()
    cluster.redoubt("restore", primary.data_dir, primary.db)
    primary.start().wait_writable()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) == {"precious", "after"}


def test_standby_that_shows_no_known_commit_is_kept_aside(cluster, pair):
    primary, standby = pair
    standby.stop()
    standby.delete_database()
    execute(standby.db, BANK)
    bank.transfer(standby.db, "stray")
    standby.start()
    cluster.converge(primary, standby)
    assert [bank.tokens(path) for path in standby.data_dir.rglob("*.db")] == [{"stray"}]


def test_standby_whose_file_was_deleted_gets_it_back(cluster, pair):
    primary, standby = pair
    standby.stop()
    standby.db.unlink()
    bank.transfer(primary.db, "meanwhile")
    standby.start()
    cluster.converge(primary, standby)


def test_page_size_changed_while_down(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, "before")
    standby.catch_up()
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
    primary.start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    assert scalar(standby.db, "PRAGMA page_size") == 1024
    standby.wait_healthy()
    assert_same_pages(primary.db, cluster.restore(primary))


@pytest.mark.parametrize("accident", ["deleted", "moved over", "copied over", "wal deleted"])
def test_accident_under_a_running_daemon_is_reported(cluster, pair, accident):
    primary, standby = pair
    other = cluster.folder / "other.db"
    execute(other, "PRAGMA journal_mode = WAL; CREATE TABLE other(x);" + insert_blobs("other", 50, 5000))
    bank.transfer(primary.db, "precious")
    standby.catch_up()
    content = pages(primary.db)
    {"deleted": primary.db.unlink,
     "moved over": lambda: os.replace(other, primary.db),
     "copied over": lambda: shutil.copyfile(other, primary.db),
     "wal deleted": primary.wal.unlink}[accident]()
    primary.wait_problem(str(primary.db))
    assert pages(cluster.restore(primary)) == pages(standby.db) == content


def test_file_replaced_on_purpose_is_adopted(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, "first")
    backup = copy_of(primary.db, cluster.folder / "backup.db")
    bank.transfer(primary.db, "second")
    standby.catch_up()
    cluster.redoubt("adopt", primary.db, code=1)
    primary.stop()
    execute(primary.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    both = primary.commits()[-1]["lsa"]
    os.replace(backup, primary.db)
    assert "adopt" in primary.refusal()
    cluster.redoubt("adopt", primary.db)
    primary.start().wait_writable()
    bank.transfer(primary.db, "third")
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) == {"first", "third"}
    earlier = next(primary.data_dir.glob("history/*"), primary.data_dir)
    cluster.redoubt("restore", earlier, cluster.folder / "earlier.db", "--to-lsa", both)
    assert bank.tokens(cluster.folder / "earlier.db") == {"first", "second"}


def test_file_that_was_only_touched_goes_on(cluster, pair):
    primary, standby = pair
    writer = cluster.bank_writer(primary, pause=0, memo_bytes=4000, setup="PRAGMA wal_autocheckpoint = 10")
    for _ in range(3):
        writer.advance(50)
        os.utime(primary.db)
    writer.stop()
    cluster.converge(primary, standby)


def test_renamed_primary_goes_on_and_a_copy_of_it_does_not(cluster):
    primary = cluster.primary(schema=BANK)
    primary.stop()
    primary.name, primary.address = "renamed", cluster.address()
    primary.start().wait_writable()
    primary.wait_for(lambda status: [each["node"] for each in status["members"]] == ["renamed"],
                     "to be alone")
    primary.stop()
    shutil.copytree(primary.db.parent, cluster.folder / "copy")
    primary.start().wait_writable()
    assert "a copy of" in cluster.node("copy").refusal()
    assert primary.status()["healthy"]
