"""Damaged files and full disks."""

import shutil
from contextlib import closing

import pytest

from harness import BANK, assert_same_pages, bank, connect, pages, wait_until
from harness.database import insert_blobs, is_writable
from harness.roles import saved_scripts, settle
from harness.trouble import SmallDisk, flip_byte

SMALL = ("--segment-size", "64KiB")
QUIET_PAGE = 20  # Of the table `quiet`, which no transfer touches, so it is never in the -wal.
SCHEMA = "CREATE TABLE quiet(x);" + insert_blobs("quiet", 1, 200_000) + BANK


def write_archives(primary, prefix="t"):
    bank.transfer(primary.db, *bank.names(prefix, 60), memo_bytes=4000)
    primary.catch_up()


def damage(node, part):
    """Flips a byte, and returns the words that must name the place."""
    if part == "page":
        flip_byte(node.db, (QUIET_PAGE - 1) * 4096 + 2000)
        return f"page {QUIET_PAGE}"
    path = node.segments()[1] if part == "archive" else node.snapshots()[0]
    flip_byte(path, path.stat().st_size // 2)
    return path.name


@pytest.mark.parametrize("part", ["page", "archive", "snapshot"])
def test_verify_names_the_damage(cluster, part):
    primary = cluster.primary(*SMALL, schema=SCHEMA)
    write_archives(primary)
    primary.cli("verify")
    place = damage(primary, part)
    result = primary.cli("verify", code=1)
    assert place in result.out + result.err


@pytest.mark.parametrize("part", ["page", "archive"])
def test_background_verify_reports_what_it_cannot_mend(cluster, part):
    primary = cluster.primary(*SMALL, "--verify-every", "1s", schema=SCHEMA)
    write_archives(primary)
    place = damage(primary, part)
    primary.wait_problem(place)
    assert place in primary.log()
    bank.transfer(primary.db, "the application goes on")


@pytest.mark.parametrize("victim", [0, 1], ids=["primary", "standby"])
def test_damaged_archive_is_fetched_from_a_peer(cluster, victim):
    primary = cluster.primary(*SMALL, "--verify-every", "1s", schema=SCHEMA)
    standby = cluster.standby(primary, "--verify-every", "1s")
    write_archives(primary)
    standby.catch_up()
    node = (primary, standby)[victim]
    archive = node.segments()[1]
    good = archive.read_bytes()
    damage(node, "archive")
    wait_until(lambda: archive.read_bytes() == good, "the archive to be fetched")
    wait_until(lambda: node.events("repair"), "the repair to be noted")
    node.wait_healthy()
    node.cli("verify")


def test_damaged_snapshot_is_replaced(cluster):
    primary = cluster.primary("--verify-every", "1s", schema=SCHEMA)
    bank.transfer(primary.db, "first")
    primary.wait_log(damage(primary, "snapshot"))
    wait_until(lambda: primary.cli("verify", code=None).code == 0, "a sound snapshot")
    cluster.converge(primary, cluster.standby(primary))
    assert_same_pages(primary.db, cluster.restore(primary))


@pytest.mark.parametrize("part", ["archive", "snapshot"])
def test_restore_of_a_named_commit_stops_at_damage(cluster, part):
    primary = cluster.primary(*SMALL, schema=SCHEMA + insert_blobs("quiet", 1, 2_000_000))
    write_archives(primary)
    primary.stop()
    last = primary.commits()[-1]["lsa"]
    place = damage(primary, part)
    assert place in cluster.redoubt("restore", primary.data_dir, "out.db", "--to-lsa", last, code=1).err
    assert not list(cluster.folder.glob("*out.db*"))


def test_damaged_archive_is_never_applied(cluster):
    primary = cluster.primary(*SMALL, schema=SCHEMA)
    standby = cluster.standby(primary)
    standby.stop()
    auditor = cluster.bank_reader(standby)
    write_archives(primary)
    damage(primary, "archive")
    standby.start()
    cluster.converge(primary, standby)
    auditor.stop()
    standby.cli("verify")


@pytest.mark.parametrize("found", ["running", "at start", "by redo"])
def test_damaged_standby_reseeds(cluster, found):
    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary, "--verify-every", "1s" if found == "running" else "24h")
    if found == "at start":
        standby.stop()
    damage(standby, "page")
    if found == "at start":
        standby.start()
    if found == "by redo":
        with closing(connect(primary.db)) as db, db.blobopen("quiet", "x", 1) as blob:
            for offset in range(0, len(blob), 4092):  # One byte of each page.
                blob[offset] ^= 1
    standby.wait_for(lambda _: standby.events("reseed"), "to reseed")
    cluster.converge(primary, standby)
    standby.wait_healthy()


def test_adopt_is_the_way_out_of_a_damaged_log(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("t", 20), memo_bytes=2000)
    standby.catch_up()
    standby.stop()
    primary.kill()
    active = primary.segments()[-1]
    flip_byte(active, len(active.read_bytes().rstrip(b"\0")) // 2)
    content = pages(primary.db)
    said = primary.refusal()
    assert active.name in said and "redoubt adopt" in said
    cluster.redoubt("adopt", primary.db)
    assert pages(primary.db) == content
    assert list(primary.data_dir.glob(f"history/*/log/{active.name}"))
    primary.start()
    standby.start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    primary.cli("verify")
    assert len(bank.tokens(*standby.data_dir.glob("diverged/*/app.db"))) == 20


def test_standby_with_a_damaged_log_recovers_by_itself(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("t", 20), memo_bytes=2000)
    standby.catch_up()
    standby.kill()
    active = standby.segments()[-1]
    flip_byte(active, len(active.read_bytes().rstrip(b"\0")) // 2)
    standby.start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    standby.cli("verify")


def test_damaged_control_file_is_named(cluster):
    primary = cluster.primary(schema=BANK)
    primary.stop()
    control = primary.data_dir / "control"
    flip_byte(control, 20)
    primary.start().wait_writable()  # The file holds everything twice.
    primary.stop()
    for offset in (24, control.stat().st_size // 2 + 24):
        flip_byte(control, offset)
    said = primary.refusal()
    assert "control" in said and "adopt" in said
    cluster.redoubt("adopt", primary.db)
    primary.start().wait_writable()


def test_full_disk_under_the_primarys_log_never_reaches_the_application(cluster):
    disk = SmallDisk(cluster, "small", megabytes=256)
    primary = cluster.primary(*SMALL, "--data-dir", disk.path / "data", schema=BANK)
    standby = cluster.standby(primary)
    disk.fill()
    writer = cluster.bank_writer(primary, timeout=0, pause=0.001, memo_bytes=3000)
    primary.wait_problem("space")
    writer.advance(2000)
    assert primary.wal.stat().st_size < 16 << 20, "the daemon still holds back checkpoints"
    disk.free()
    primary.wait_healthy()
    writer.stop()
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) == writer.acknowledged()
    primary.cli("verify")


def test_full_disk_shared_with_the_application(cluster):
    disk = SmallDisk(cluster, "a")
    primary = cluster.primary(*SMALL, schema=BANK)
    standby = cluster.standby(primary)
    writer = cluster.bank_writer(primary, persist=True, memo_bytes=3000)
    writer.advance(20)
    disk.fill(leave=300_000)
    wait_until(writer.unknown, "the application to find the disk full")
    disk.free()
    writer.advance(20)
    writer.stop()
    cluster.converge(primary, standby)
    assert bank.tokens(standby.db) >= writer.acknowledged()
    primary.wait_healthy()


def test_full_disk_on_a_standby(cluster):
    disk = SmallDisk(cluster, "b")
    primary = cluster.primary(*SMALL, schema=BANK)
    standby = cluster.standby(primary)
    auditor = cluster.bank_reader(standby)
    auditor.advance()
    disk.fill()
    write_archives(primary)
    standby.wait_problem("space")
    disk.free()
    cluster.converge(primary, standby)
    auditor.stop()
    standby.wait_healthy()
    assert not standby.events("reseed")


def test_full_disk_while_seeding_leaves_no_partial_files(cluster):
    disk = SmallDisk(cluster, "b")
    primary = cluster.primary(*SMALL, schema=SCHEMA + insert_blobs("quiet", 1, 3_000_000))
    disk.fill(leave=1_000_000)
    standby = cluster.node("b", "--follow", primary.address).start(wait=False)
    standby.wait_problem("space")
    standby.stop()
    assert shutil.disk_usage(disk.path).free > 800_000
    standby.start(wait=False).wait_problem("space")
    disk.free()
    cluster.converge(primary, standby)


def test_primary_that_cannot_log_still_stops_taking_writes_when_replaced(cluster):
    disk = SmallDisk(cluster, "small")
    old = cluster.primary(*SMALL, "--data-dir", disk.path / "data", schema=BANK)
    new = cluster.standby(old)
    disk.fill()
    bank.transfer(old.db, *bank.names("unlogged", 100), memo_bytes=4000)
    old.wait_problem("space")
    new.cli("promote", "--force")
    old.wait_problem("b is the primary now")
    assert not is_writable(old.db)
    disk.free()
    settle(cluster, new, old)
    assert "unlogged" in saved_scripts(old)[0].read_text()


def test_former_primary_is_not_adopted_over_the_present_one(cluster, pair):
    old, new = pair
    new.cli("promote")
    settle(cluster, new, old)
    old.stop()
    (old.data_dir / "control").unlink()
    cluster.redoubt("release", old.db)
    cluster.redoubt("adopt", old.db)
    assert "the primary is b" in old.refusal()
    assert new.wait_writable()["epoch"] == 2


def test_merge_fetches_the_damaged_archive_that_it_needs(cluster):
    primary = cluster.primary(*SMALL, schema=SCHEMA + insert_blobs("quiet", 1, 2_000_000))
    standby = cluster.standby(primary)
    write_archives(primary)
    primary.stop()
    damage(primary, "archive")
    bank.transfer(primary.db, "in the gap")
    cluster.converge(primary.start(), standby)
    assert primary.events("repair") and not standby.events("reseed")
