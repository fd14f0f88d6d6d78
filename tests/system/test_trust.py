"""A primary's file that SQLite did not bring forward is refused, and nothing of it spreads."""

import os
import shutil
from contextlib import closing

import pytest

from harness import BANK, assert_same_pages, bank, connect, execute, pages, scalar, wait_until
from harness.database import insert_blobs, is_writable
from harness.files import WAYS_OUT, backup, delete_wal, refuses_file, wait_wal_empty
from harness.roles import settle
from harness.trouble import flip_byte

PAGE = 4096


def offset_of(node, text):
    return node.db.read_bytes().index(text)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def assert_nothing_spread(cluster, primary, standby, content):
    assert pages(standby.db) == pages(cluster.restore(primary)) == pages(cluster.restore(standby)) == content


def assert_restored_in_place(cluster, primary, standby, content):
    cluster.redoubt("restore", primary.db, "--in-place")
    if not primary.running:
        primary.start()
    primary.wait_writable()
    assert pages(primary.db) == content
    cluster.bank_writer(primary, guarded=True, count=1).finish()
    cluster.converge(primary, standby)
    assert not standby.events("reseed")
    primary.wait_healthy()


@pytest.fixture
def grown(cluster, pair):
    """A pair, and three kinds of backup from when it had half of its transfers."""
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("early", 100), memo_bytes=200)
    for way in ("cp", ".backup", "vacuum"):
        backup(primary.db, cluster.folder / way, way)
    bank.transfer(primary.db, *bank.names("late", 100), memo_bytes=200)
    standby.catch_up()
    wait_wal_empty(primary)
    return pair


def copy_over(way):
    return lambda cluster, db: shutil.copyfile(cluster.folder / way, db)


MISTAKES = {
    "old copy": copy_over("cp"),
    "old .backup": copy_over(".backup"),
    "old VACUUM INTO": copy_over("vacuum"),
    "zeroed page": lambda _, db: overwrite(db, 9 * PAGE, bytes(PAGE)),
    "pages swapped": lambda _, db: overwrite(db, 9 * PAGE, db.read_bytes()[10 * PAGE:11 * PAGE]),
    "emptied": lambda _, db: db.write_bytes(b""),
    "cut short": lambda _, db: os.truncate(db, db.stat().st_size - PAGE),
    "cut inside a page": lambda _, db: os.truncate(db, db.stat().st_size - 100),
}


@pytest.mark.parametrize("traces", ["kept", "removed"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_file_that_went_back_while_the_daemon_was_down(cluster, grown, mistake, traces):
    """Without its -wal, only the file's content shows what happened."""
    primary, standby = grown
    content = pages(primary.db)
    primary.stop() if len(mistake) % 2 else primary.kill()
    MISTAKES[mistake](cluster, primary.db)
    if traces == "removed":
        delete_wal(primary)
    assert str(primary.db) in refuses_file(primary)
    refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)
    assert_restored_in_place(cluster, primary, standby, content)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_file_that_went_back_under_a_running_daemon(cluster, grown, mistake):
    primary, standby = grown
    content = pages(primary.db)
    MISTAKES[mistake](cluster, primary.db)
    primary.wait_problem(*WAYS_OUT)
    assert_nothing_spread(cluster, primary, standby, content)
    assert_restored_in_place(cluster, primary, standby, content)


def test_old_copy_of_the_same_size_on_which_the_application_went_on(cluster, pair):
    """No counter in its header shows that it is old."""
    primary, standby = pair
    application = cluster.session(primary)
    application.execute("UPDATE account SET balance = 1")
    old = backup(primary.db, cluster.folder / "old.db")
    for account in range(1, 500, 5):
        application.execute("UPDATE account SET balance = 2 WHERE id = ?", [account])
    application.close()
    standby.catch_up()
    content = pages(primary.db)
    primary.stop()
    shutil.copyfile(old, primary.db)
    execute(primary.db, "UPDATE account SET balance = 3 WHERE id = 7")
    assert "as they were earlier" in refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)


def test_vacuumed_copy_of_a_database_whose_header_has_barely_changed(cluster, pair):
    primary, standby = pair
    old = backup(primary.db, cluster.folder / "old.db", "vacuum")
    bank.transfer(primary.db, "one", "two")
    standby.catch_up()
    content = pages(primary.db)
    primary.stop()
    shutil.copyfile(old, primary.db)
    delete_wal(primary)
    assert "is a copy" in refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)


@pytest.mark.parametrize("loss", ["deleted", "emptied", "cut short"])
@pytest.mark.parametrize("commits", [1, 201])
def test_wal_lost_with_acknowledged_commits(cluster, commits, loss):
    primary = cluster.primary("--sync", schema="CREATE TABLE t(x); INSERT INTO t VALUES (0);" + BANK)
    standby = cluster.standby(primary)
    primary.wait_healthy()
    reader, application = cluster.session(primary), cluster.session(primary, guarded=True)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM t")  # Keeps the commits in the -wal.
    for _ in range(commits):
        application.execute("UPDATE t SET x = x + 1")
    standby.catch_up()
    content = pages(primary.db)
    for process in (primary, application, reader):
        process.kill()
    if loss == "deleted":
        delete_wal(primary)
    else:
        os.truncate(primary.wal, 0 if loss == "emptied" else primary.wal.stat().st_size // 2)
    refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)
    assert_restored_in_place(cluster, primary, standby, content)


def test_old_wal_put_back(cluster, pair):
    primary, standby = pair
    application = cluster.session(primary)
    application.execute("UPDATE account SET balance = 1 WHERE id = 1")
    old = primary.wal.read_bytes()
    application.close()
    wait_wal_empty(primary)
    execute(primary.db, "UPDATE account SET balance = 2 WHERE id = 1")
    standby.catch_up()
    content = pages(primary.db)
    primary.stop()
    primary.wal.write_bytes(old)
    assert "old -wal" in refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("then", ["nothing", "a connection", "a write that is still in the -wal"])
def test_bit_flipped_while_the_daemon_was_down(cluster, pair, ending, then):
    primary, standby = pair
    content = pages(primary.db)
    primary.restart()
    if ending == "kill":
        witness = primary.data_dir / "witness"
        wait_until(lambda: primary.db.stat().st_mtime_ns.to_bytes(8, "little") in witness.read_bytes(),
                   "the daemon to note the file's time")
    getattr(primary, ending)()
    flip_byte(primary.db, offset_of(primary, b"    250") + 5)
    if then == "a connection":
        execute(primary.db, "SELECT count(*) FROM account")
    elif then != "nothing":
        cluster.session(primary).execute("UPDATE account SET balance = 0 WHERE id = 250")
    refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)


def test_damage_that_verify_found_is_remembered(cluster, pair):
    primary, standby = pair
    content = pages(primary.db)
    flip_byte(primary.db, offset_of(primary, b"    250") + 5)
    assert "page" in primary.cli("verify", code=1).out
    primary.wait_problem(*WAYS_OUT)
    primary.stop()
    bank.transfer(primary.db, "now it looks like any gap")
    assert "differs from its log in page" in refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)

    assert_restored_in_place(cluster, primary, standby, content)
    kept, = primary.data_dir.glob("diverged/*/app.db")
    assert bank.tokens(kept) == {"now it looks like any gap"}


@pytest.mark.parametrize("history", ["first start", "promoted", "read before"])
def test_commit_on_top_of_a_flipped_bit_is_not_logged(cluster, pair, history):
    primary, standby = pair
    if history == "promoted":
        bank.transfer(primary.db, *bank.names("t", 50), memo_bytes=500)
        standby.cli("promote")
        primary, standby = standby, primary
    if history == "read before":
        execute(primary.db, "UPDATE account SET balance = 1000 + id WHERE id = 251")
    standby.catch_up()
    wait_wal_empty(primary)
    content = pages(primary.db)
    at = offset_of(primary, b"    250") + 5
    flip_byte(primary.db, at)
    execute(primary.db, "UPDATE account SET balance = 7 WHERE id = 250")
    primary.wait_problem(f"page {at // PAGE + 1}", *WAYS_OUT)
    assert scalar(primary.db, "SELECT balance FROM account WHERE id = 250") == 7
    assert_nothing_spread(cluster, primary, standby, content)

    assert "cannot hand over" in standby.cli("promote", code=1).err
    standby.cli("promote", "--force")
    settle(cluster, standby, primary)
    assert pages(primary.db) == content
    kept, = primary.data_dir.glob("diverged/*/app.db")
    assert scalar(kept, "SELECT balance FROM account WHERE id = 250") == 7


def test_refused_primary_rejoins_at_its_start(cluster, grown):
    old, new = grown
    old.stop()
    old.db.write_bytes(b"")
    refuses_file(old)
    new.cli("promote", "--force")
    settle(cluster, new, old.start())
    assert len(bank.tokens(old.db)) == 200


@pytest.mark.parametrize("way", ["cp", "mv"])
@pytest.mark.parametrize("seed", range(3))
def test_old_copy_put_over_a_busy_database(cluster, grown, way, seed):
    primary, standby = grown
    auditor = cluster.bank_reader(standby)
    writer = cluster.bank_writer(primary, pause=0, persist=True, memo_bytes=[16, 200, 4000][seed])
    writer.advance(300)
    (shutil.copyfile if way == "cp" else os.replace)(cluster.folder / "cp", primary.db)
    primary.wait_problem(*WAYS_OUT)
    writer.kill()
    auditor.stop()
    for copy in (standby.db, cluster.restore(primary)):
        assert scalar(copy, "PRAGMA integrity_check") == "ok"
        assert bank.tokens(copy) >= set(bank.names("late", 100))
    assert not standby.events("reseed")
    standby.cli("promote", "--force")


@pytest.mark.parametrize("daemon", ["stopped", "killed", "running", "frozen"])
@pytest.mark.parametrize("way", ["mv", "cp"])
def test_restored_file_put_in_place_by_hand(cluster, grown, way, daemon):
    """No -wal of the old file is laid over it."""
    primary, standby = grown
    restored = cluster.restore(primary)
    content = pages(restored)
    if daemon == "frozen":  # To a daemon that runs, a copy with the very same bytes is a `touch`.
        bank.transfer(primary.db, *bank.names("checkpointed", 10))
        wait_wal_empty(primary)
    application = cluster.session(primary)
    application.execute("DROP TABLE transfer")
    primary.catch_up()
    if daemon in ("killed", "frozen"):
        primary.pause()
    application.close()
    if daemon == "running":
        wait_wal_empty(primary)
    elif daemon != "frozen":
        primary.kill() if daemon == "killed" else primary.stop()
    (os.replace if way == "mv" else shutil.copyfile)(restored, primary.db)
    if primary.running:
        primary.resume()
        primary.wait_problem(*WAYS_OUT)
        primary.stop()
    if (way, daemon) == ("cp", "killed"):  # The same bytes again: it might only have been touched.
        assert "move that -wal away" in cluster.redoubt("adopt", primary.db, code=1).err
        primary.wal.unlink()
    cluster.redoubt("adopt", primary.db)
    primary.start().wait_writable()
    cluster.converge(primary, standby)
    found = pages(standby.db)
    assert found[40:44] > content[40:44], "the schema cookie must not go back"
    assert (found[:24], found[100:]) == (content[:24], content[100:])


@pytest.mark.parametrize("way", [shutil.copyfile, os.replace], ids=["cp", "mv"])
def test_backup_is_not_adopted_under_the_wal_of_a_killed_application(cluster, grown, way):
    primary, standby = grown
    primary.stop()
    application = cluster.session(primary)
    application.execute("DELETE FROM account WHERE id % 3 = 0")
    application.kill()
    content = pages(cluster.folder / "cp")
    way(cluster.folder / "cp", primary.db)
    assert "move that -wal away" in cluster.redoubt("adopt", primary.db, code=1).err
    primary.wal.unlink()
    cluster.redoubt("adopt", primary.db)
    cluster.converge(primary.start(), standby)
    assert pages(standby.db) == content


@pytest.mark.parametrize("case", ["written on a new file", "folder copied", "damage beside it"])
def test_wal_that_belongs_to_the_file_is_never_set_aside(cluster, grown, case):
    primary, _ = grown
    if case == "written on a new file":
        primary.stop()
        os.replace(cluster.folder / "cp", primary.db)
    application = cluster.session(primary)
    if case == "damage beside it":
        primary.pause()
    application.execute("INSERT INTO transfer(token) VALUES ('precious')")
    if case == "folder copied":
        primary.catch_up()
        primary.kill()
    application.kill()
    if case == "folder copied":
        primary.db = shutil.copytree(primary.db.parent, cluster.folder / "copy") / "app.db"
    elif case == "damage beside it":
        overwrite(primary.db, 9 * PAGE, bytes(2 * PAGE))
        primary.resume()
        primary.wait_problem(*WAYS_OUT)
        primary.stop()
    else:
        refuses_file(primary)
    cluster.redoubt("adopt", primary.db, code=0 if case == "folder copied" else 1)
    assert "precious" in bank.tokens(primary.db) and not list(primary.data_dir.glob("diverged/*"))


@pytest.mark.parametrize("mistake", ["old copy", "emptied", "zeroed page"])
@pytest.mark.parametrize("way_out", [["adopt"], ["restore", "--in-place"]], ids=" ".join)
def test_way_out_vouches_for_nothing_that_happens_later(cluster, grown, way_out, mistake):
    primary, standby = grown
    content = pages(primary.db)
    primary.stop()
    cluster.redoubt(*way_out, primary.db)
    MISTAKES[mistake](cluster, primary.db)
    refuses_file(primary)
    assert_nothing_spread(cluster, primary, standby, content)


def test_adopting_a_malformed_file_warns(cluster, grown):
    primary, _ = grown
    primary.stop()
    MISTAKES["zeroed page"](cluster, primary.db)
    assert "malformed" in cluster.redoubt("adopt", primary.db).err


def test_adoption_covers_one_start_only(cluster, grown):
    primary, _ = grown
    primary.stop()
    cluster.redoubt("adopt", primary.db)
    primary.start().stop()
    MISTAKES["old copy"](cluster, primary.db)
    refuses_file(primary)


def test_fault_that_the_log_has_too_refuses_no_gap(cluster):
    primary = cluster.primary(schema=BANK + "CREATE TABLE lost(x);" + insert_blobs("lost", 5, 3000) +
                              "PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'lost'")
    assert "never used" in scalar(primary.db, "PRAGMA integrity_check")
    primary.stop()
    bank.transfer(primary.db, "in the gap")
    assert "in the gap" in bank.tokens(cluster.restore(primary.start()))


@pytest.mark.parametrize("boot", ["same", "new"])
def test_commits_that_a_power_cut_took_from_the_wal(cluster, boot):
    """The log's last commits may reach the disk before their frames. Only another boot can explain that."""
    if os.geteuid() != 0:
        pytest.skip("showing another boot needs root")
    primary = cluster.primary(schema=BANK)
    reader = cluster.session(primary)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM counter")
    primary.pause()
    control = (primary.data_dir / "control").read_bytes()
    primary.resume()
    bank.transfer(primary.db, *bank.names("unflushed", 20), memo_bytes=2000)
    primary.catch_up()
    primary.kill()
    reader.kill()
    (primary.data_dir / "control").write_bytes(control)
    (primary.data_dir / "log" / "flushed").unlink()
    os.truncate(primary.wal, primary.wal.stat().st_size // 2)
    if boot == "same":
        refuses_file(primary)
        return
    (cluster.folder / "boot").write_text("another\n")
    script = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    primary.wrapper = ["unshare", "--mount", "sh", "-c", script, cluster.folder / "boot"]
    primary.start().wait_healthy()
    assert len(bank.tokens(primary.db)) == 20 and "the log gave them back" in primary.log()
    assert_same_pages(primary.db, cluster.restore(primary))


def test_standby_that_is_overwritten_notices(cluster, pair):
    primary, standby = pair
    wait_wal_empty(standby)
    overwrite(standby.db, 9 * PAGE, bytes(PAGE))
    wait_until(lambda: standby.events("reseed"), "the standby to build its file again")
    cluster.converge(primary, standby)


def test_files_of_a_pair_copied_over_each_other(cluster, pair):
    """They differ in the fence alone."""
    primary, standby = pair
    for node in pair:
        wait_wal_empty(node)
    fenced, unfenced = standby.db.read_bytes(), primary.db.read_bytes()
    overwrite(primary.db, 0, fenced)
    wait_until(lambda: is_writable(primary.db), "the primary to lift the fence")
    overwrite(standby.db, 0, unfenced)
    standby.wait_problem("no longer this standby's file")


def test_standby_that_is_overwritten_is_not_promoted_so(cluster, pair):
    primary, standby = pair
    content = pages(primary.db)
    wait_wal_empty(standby)
    primary.kill()
    os.utime(standby.db)  # After a check, the next one waits.
    standby.cli("verify")
    overwrite(standby.db, offset_of(standby, b"    250"), b"evil")
    standby.cli("promote", "--force")
    assert pages(standby.db) == content
    standby.cli("verify")


def test_second_name_of_a_primary_is_reported(cluster, pair):
    primary, standby = pair
    link = primary.db.with_name("link.db")
    os.link(primary.db, link)
    bank.transfer(link, "unseen")
    primary.wait_problem("hard link")
    for node in pair:
        assert "hard link" in node.cli("wait", "--timeout", "200ms", code=1).err
    link.unlink()
    primary.wait_healthy()


def test_database_with_two_names_is_refused_at_its_first_start(cluster):
    node = cluster.node("a")
    execute(node.db, BANK)
    os.link(node.db, node.db.with_name("link.db"))
    assert "hard link" in node.refusal()
    assert sorted(os.listdir(node.db.parent)) == ["app.db", "link.db"]


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]], ids="".join)
def test_table_replica_whose_wal_is_deleted_says_so(cluster, suffixes):
    primary = cluster.primary(schema=BANK)
    replica = cluster.standby(primary, "--tables")
    for suffix in suffixes:
        os.unlink(f"{replica.db}{suffix}")
    replica.wait_problem("deleted")
    bank.transfer(primary.db, "later")
    assert "deleted" in replica.cli("wait", "--timeout", "2s", code=1).err
    replica.restart()
    replica.catch_up()
    with closing(connect(replica.db)) as db:
        assert bank.audit(db) == 1
