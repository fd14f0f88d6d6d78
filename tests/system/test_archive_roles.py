"""The archive follows the primary, and a node that has lost everything starts from it."""

import re
import shutil

import pytest

from harness import BANK, assert_same_pages, bank, execute, wait_until
from harness.archives import Archive
from harness.leaks import SECRET
from test_archive import RESTLESS, archived


@pytest.fixture
def archive(cluster):
    return Archive(cluster)


def lose(*nodes):
    for node in nodes:
        node.kill()
    for node in nodes:
        shutil.rmtree(node.db.parent)
        node.db.parent.mkdir()


def archiving_pair(cluster, archive, every="20ms"):
    primary = cluster.primary(*archive.options(every), schema=BANK)
    standby = cluster.standby(primary, *archive.options(every))
    primary.wait_for(lambda status: len(status["members"]) == 2, "to log its standby")
    return primary, standby


def test_it_follows_a_switchover_to_a_node_with_another_name_for_it(cluster, archive):
    primary = cluster.primary(*archive.options(), schema=BANK)
    standby = cluster.standby(primary, *archive.options(), db=cluster.folder / "b/copy.db")
    first = archived(primary, "first")
    assert "only the primary archives" in standby.cli("wait", "--archived", code=1).err
    standby.cli("promote")
    archived(standby, "second")
    assert len(list(archive.folder.iterdir())) == 1
    assert bank.tokens(archive.restore()) == {"first", "second"}
    assert bank.tokens(archive.restore("--to-lsa", first)) == {"first"}
    assert primary.wait_healthy()["archive"]["active"] is False and standby.wait_healthy()


def strand_a_commit(cluster, archive):
    """Returns a standby whose dead primary has archived one commit more."""
    primary, standby = archiving_pair(cluster, archive)
    archived(primary, "shared")
    standby.catch_up()
    standby.stop()
    archived(primary, "left behind")
    primary.kill()
    return standby.start()


def test_a_forced_promotion_fetches_what_only_the_archive_has(cluster, archive):
    standby = strand_a_commit(cluster, archive)
    standby.cli("promote", "--force")
    assert bank.tokens(standby.db) == {"shared", "left behind"}


def test_commits_that_a_forced_promotion_cannot_fetch_stay_restorable(cluster, archive):
    standby = strand_a_commit(cluster, archive)
    away = archive.folder.rename(cluster.folder / "away")
    assert "could not be fetched" in standby.cli("promote", "--force").err
    away.rename(archive.folder)
    archived(standby, "later")
    assert bank.tokens(archive.restore()) == {"shared", "later"}
    branch, = re.findall(r"--branch (\w+) ends at 1/\S+ by a", archive.command("verify").out)
    assert bank.tokens(archive.restore("--branch", branch)) == {"shared", "left behind"}


@pytest.mark.parametrize("name", ["a", "heir"])
def test_a_lone_node_is_restored_and_goes_on(cluster, archive, name):
    old = cluster.primary(*archive.options(), schema=BANK)
    archived(old, "before")
    old.kill()
    heir = cluster.node(name, *archive.options(), "--create", db=cluster.folder / "new/app.db").start()
    assert heir.wait_writable()["epoch"] == 2
    archived(heir, "after")
    heir.restart()
    assert [member["node"] for member in heir.wait_healthy()["members"]] == [name]
    assert bank.tokens(heir.db) == {"before", "after"}

    bank.transfer(old.db, "stray")
    problem = old.start().wait_problem("later epoch", "archives no more")
    branch, = re.findall(r"--branch (\w+)", problem)
    wait_until(lambda: bank.tokens(archive.restore("--branch", branch)) == {"before", "stray"}, "its commits")
    assert_same_pages(heir.db, archive.restore())


@pytest.mark.parametrize("step", ["reseed-noted", "install-placed"])
def test_a_restore_that_is_killed_begins_again(cluster, archive, step):
    node = cluster.primary(*archive.options(), schema=BANK)
    archived(node, "before")
    lose(node)
    node.start(wait=False, env={"REDOUBT_CRASH_AT": step}).process.wait()
    node.start().wait_writable()
    assert bank.tokens(node.db) == {"before"}


def test_an_archive_that_cannot_be_listed_is_not_an_empty_one(cluster, archive):
    archive.folder.rmdir()
    node = cluster.node("a", *archive.options(), "--create")
    assert "there is no folder" in node.refusal() and not node.db.exists()


def test_a_lone_primary_is_not_replaced_by_its_first_standby_or_by_a_stranger(cluster, archive):
    primary = cluster.primary(*archive.options(), schema=BANK)
    archived(primary, "before")
    stranger = cluster.node("x", *archive.options())
    stranger.key = cluster.folder / "other.key"
    assert "seems to be running still" in stranger.refusal()
    primary.stop()
    standby = cluster.standby(primary, *archive.options(), wait=False)
    standby.wait_problem("restored from the archive")
    archived(primary.start(), "after")
    cluster.converge(primary, standby)
    assert standby.status()["epoch"] == 1


def test_a_lost_primary_that_began_as_the_follower(cluster, archive):
    first, second = archiving_pair(cluster, archive)
    second.cli("promote")
    archived(second, "before")
    lose(second)
    second.start().wait_writable()
    cluster.converge(second, first)
    assert bank.tokens(second.db) == {"before"}


def test_a_gap_across_a_switchover_is_reported(cluster, archive):
    primary = cluster.primary(*archive.options(), *RESTLESS, schema=BANK)
    standby = cluster.standby(primary, *archive.options(), *RESTLESS)
    archived(primary, "first")
    standby.catch_up()
    away, needed = archive.folder.rename(cluster.folder / "away"), standby.segments()[-1]
    wait_until(lambda: bank.transfer(primary.db, "bulk", memo_bytes=50_000) or not needed.exists(),
               "old log to go")
    standby.cli("promote")
    away.rename(archive.folder)
    standby.wait_problem("lost moments")
    standby.restart()
    standby.wait_problem("lost moments")


def test_a_standby_tries_its_key(cluster, archive):
    primary = cluster.primary(*archive.options(), schema=BANK)
    archived(primary, "first")
    standby = cluster.standby(primary, "--archive", archive.url, "--archive-key", Archive(cluster).key)
    standby.wait_log("could not archive: the key is wrong")


def test_a_restored_node_follows_a_live_primary(cluster, archive):
    primary = cluster.primary(*archive.options(), schema=BANK)
    archived(primary, "before")
    other = cluster.node("b", *archive.options()).start()
    bank.transfer(primary.db, "after")
    cluster.converge(primary, other)
    primary.kill()
    other.restart()
    assert other.wait_problem("cannot follow") and other.status()["role"] == "standby"


def test_a_restored_primary_first_takes_what_its_standby_has(cluster, archive):
    primary, standby = archiving_pair(cluster, archive, "1h")
    archived(primary, "archived")
    bank.transfer(primary.db, "only on the standby")
    standby.catch_up()
    standby.stop()
    lose(primary)
    primary.start().wait_problem("restored from the archive", "waits for b")
    standby.start()
    assert primary.wait_writable()["epoch"] == 2
    assert bank.tokens(primary.db) == {"archived", "only on the standby"}
    cluster.converge(primary, standby)


@pytest.mark.parametrize("both_return", [True, False])
def test_both_machines_lost(cluster, archive, both_return):
    primary, standby = archiving_pair(cluster, archive)
    archived(primary, "before")
    lose(primary, standby)
    standby.start().wait_problem("restored from the archive", "promote --force")
    leader = primary.start() if both_return else standby
    if not both_return:
        standby.cli("promote", "--force")
    leader.wait_writable()
    archived(leader, "after")
    standby.catch_up()
    assert bank.tokens(standby.db) == bank.tokens(archive.restore()) == {"before", "after"}


@pytest.mark.parametrize("parts", [3, 7])
def test_a_filter_still_follows_a_rename_after_a_restore(cluster, archive, parts):
    node = cluster.primary(*archive.options(), *RESTLESS, schema=BANK + "CREATE TABLE secrets(x, y)")
    archived(node, "first")
    execute(node.db, "ALTER TABLE secrets RENAME TO vault; ALTER TABLE vault RENAME x TO card;"
            "ALTER TABLE vault RENAME y TO code; CREATE TABLE secrets(x, y)")
    wait_until(lambda: archived(node, "bulk", memo_bytes=50_000) and len(archive.objects("snapshot")) > parts,
               "later snapshots")
    lose(node)
    node.start().wait_writable()
    start = archived(node, "start")
    execute(node.db, f"INSERT INTO vault VALUES ('{SECRET}', 1)")
    archived(node, "end")
    for read in (node.cli, archive.command):
        changes = read("changes", "--from", start, "--exclude", "secrets").out
        assert '"end"' in changes and SECRET not in changes


def test_another_database_is_kept_out(cluster, archive):
    archived(cluster.primary(*archive.options(), schema=BANK), "first")
    stranger = cluster.primary(*archive.options(), name="x", schema=BANK)
    stranger.wait_problem("holds another database", "a new --archive")
    assert bank.tokens(archive.restore()) == {"first"}


def test_a_node_that_was_rolled_back_archives_nothing(cluster, archive):
    node = cluster.primary(*archive.options(), schema=BANK)
    archived(node, "first")
    node.stop()
    shutil.copytree(node.db.parent, cluster.folder / "backup")
    archived(node.start(), "second")
    lose(node)
    shutil.copytree(cluster.folder / "backup", node.db.parent, dirs_exist_ok=True)
    node.start().wait_problem("rolled back")
    bank.transfer(node.db, *bank.names("other", 5))
    node.restart()
    node.wait_problem("rolled back")
    assert node.status()["archive"]["lag_seconds"] > 0
    assert bank.tokens(archive.restore()) == {"first", "second"}


def test_two_writers_of_one_epoch_are_told_apart(cluster, archive):
    node = cluster.primary(*archive.options(), schema=BANK)
    archived(node, "shared")
    node.stop()
    shutil.copytree(node.db.parent, cluster.folder / "backup")
    twin = Archive(cluster)
    twin.access = archive.access
    shutil.copytree(archive.folder, twin.folder, dirs_exist_ok=True)
    archived(node.start(), "one")
    lose(node)
    shutil.copytree(cluster.folder / "backup", node.db.parent, dirs_exist_ok=True)
    node.options = [*map(str, twin.options()), "--verify-every", "200ms"]
    archived(node.start(), "other", "another")
    shutil.copytree(archive.folder, twin.folder, dirs_exist_ok=True)

    node.wait_problem("has a copy that writes there too")
    branches = re.findall(r"--branch (\w+)", twin.refusal())
    assert {frozenset(bank.tokens(twin.restore("--branch", branch))) for branch in branches} == {
        frozenset({"shared", "one"}), frozenset({"shared", "other", "another"})}


def test_a_standby_fetches_what_its_source_no_longer_has(cluster, archive):
    primary = cluster.primary(*archive.options(), *RESTLESS, schema=BANK)
    standby = cluster.standby(primary, *archive.options())
    standby.stop()
    needed = primary.segments()[-1]
    primary.cli("forget", "b")
    wait_until(lambda: archived(primary, "bulk", memo_bytes=50_000) and not needed.exists(), "old log to go")
    cluster.converge(primary, standby.start())
    assert standby.events("archive") and not standby.events("reseed")
