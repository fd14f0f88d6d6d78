"""The archive's bucket as the arbiter, and the archive as the second copy of a commit."""

import itertools
import random
import shutil
import sqlite3
import threading
import time

import pytest

from harness import BANK, bank, execute, wait_until
from harness.archives import Archive, start_garage
from harness.etcd import Etcd
from harness.processes import run
from harness.roles import saved_scripts, settle, wait_in_sync
from test_archive_roles import lose

_prefixes = itertools.count()


@pytest.fixture
def archive(cluster):
    return Archive(cluster)


@pytest.fixture
def bucket(cluster, relay):
    return Archive(cluster, relay.address, f"test{next(_prefixes)}")


def elected_pair(cluster, *options, schema=BANK):
    primary = cluster.primary(*options, schema=schema)
    standby = cluster.standby(primary, *options)
    wait_whole(primary, standby)
    return primary, standby


def wait_whole(primary, standby):
    wait_in_sync(primary, standby)
    for node in primary, standby:
        node.wait_for(lambda status: status["healthy"] and status["election"]["may_lead"]
                      and len(status["election"]["in_sync"]) == 2
                      and not status["election"]["archive_in_sync"], "to count on no archive")


def wait_archive_in_sync(node):
    node.wait_for(lambda status: status["writable"] and status["election"]["archive_in_sync"],
                  "to count on the archive")


def commit(cluster, node, count=3):
    writer = cluster.bank_writer(node, count=count, guarded=True)
    writer.finish()
    return writer.acknowledged()


def strand_commits(cluster, primary, standby):
    """Returns commits that only the archive has, after the primary is lost with its disk."""
    standby.stop()
    wait_archive_in_sync(primary)
    tokens = commit(cluster, primary)
    lose(primary)
    standby.start().wait_problem("out of touch", "promote --force")
    return tokens


def commit_and_roll_back(cluster, stopped):
    """Returns commits that the record vouches for, and that the node's disk has then lost."""
    run(["cp", "-a", stopped.db.parent, cluster.folder / "saved"]).expect(0)
    stopped.start().wait_writable()
    tokens = commit(cluster, stopped)
    stopped.restart()
    stopped.wait_writable()
    stopped.stop()
    run(["find", stopped.db.parent, "-type", "f", "-delete"]).expect(0)
    run(["cp", "-a", f"{cluster.folder}/saved/.", stopped.db.parent]).expect(0)
    return tokens


@pytest.mark.parametrize("arbiter", ["folder", "bucket", "etcd"])
def test_a_pair_stays_writable_and_loses_nothing_when_both_are_lost_in_turn(cluster, request, arbiter):
    archive = request.getfixturevalue("bucket" if arbiter == "bucket" else "archive")
    options = [*archive.options("1h"), *Etcd(cluster).options()] if arbiter == "etcd" else archive.failover()
    first, second = elected_pair(cluster, *options)
    tokens = commit(cluster, first)
    first.kill()
    bank.transfer(first.db, "unguarded, and never logged")
    wait_archive_in_sync(second)
    assert "waits for the archive" in second.status()["problem"]
    tokens |= commit(cluster, second)
    lose(second)

    first.start().wait_problem("out of touch")
    first.cli("promote", "--force")
    assert bank.tokens(first.db) == tokens
    assert "never logged" in saved_scripts(first)[0].read_text()
    tokens |= commit(cluster, first)
    second.start()
    wait_whole(first, second)
    settle(cluster, first, second)
    first.cli("wait", "--archived")
    assert bank.tokens(archive.restore()) == tokens


@pytest.mark.parametrize("name", ["a", "heir"])
def test_a_lone_machine_loses_nothing(cluster, archive, name):
    old = cluster.primary(*archive.failover(), schema=BANK)
    old.wait_healthy()
    writer = cluster.bank_writer(old, guarded=True, persist=True, pause=0)
    writer.advance(50)
    old.kill()
    writer.kill()
    # A machine that was once a standby still has its --follow.
    follow = ["--follow", cluster.address()] * (name == "a")
    heir = cluster.node(name, *archive.failover(), *follow, db=cluster.folder / "new/app.db").start()
    assert [member["node"] for member in heir.wait_healthy()["members"]] == [name]
    assert writer.acknowledged() <= bank.tokens(heir.db)
    heir.restart()
    commit(cluster, heir)
    old.start().wait_for(lambda status: status["role"] == "standby", "to give way")


def test_a_frozen_lone_primary_acknowledges_nothing_once_it_is_replaced(cluster, archive):
    old = cluster.primary(*archive.failover(), schema=BANK)
    writer = cluster.bank_writer(old, guarded=True, persist=True)
    writer.advance(5)
    old.pause()
    heir = cluster.node("heir", *archive.failover()).start()
    heir.wait_writable()
    old.resume()
    old.wait_for(lambda status: status["role"] == "standby", "to give way")
    writer.kill()
    assert writer.acknowledged() <= bank.tokens(heir.db)


def test_a_lease_lasts_as_long_as_its_holder_chose(cluster, archive):
    old = cluster.primary(*archive.failover(6), schema=BANK)
    commit(cluster, old)
    lease_ends = time.monotonic() + old.status()["election"]["lease_seconds"]
    old.pause()
    cluster.node("heir", *archive.failover(2)).start().wait_writable()
    assert time.monotonic() > lease_ends


def test_a_restored_pair_goes_on_if_the_archive_was_the_second_copy(cluster, archive):
    primary, standby = elected_pair(cluster, *archive.failover())
    standby.stop()
    wait_archive_in_sync(primary)
    tokens = commit(cluster, primary)
    lose(primary, standby)
    nodes = [primary.start(), standby.start()]
    heir = wait_until(lambda: next((node for node in nodes if node.status()["writable"]), None), "a primary")
    assert bank.tokens(heir.db) == tokens


@pytest.mark.parametrize("record", ["kept", "lost"])
def test_a_rolled_back_primary_does_not_let_the_archive_go(cluster, archive, record):
    primary, standby = elected_pair(cluster, *archive.failover())
    standby.stop()
    primary.stop()
    tokens = commit_and_roll_back(cluster, primary)
    if record == "lost":
        shutil.rmtree(archive.folder / "failover")
    primary.start()
    standby.start().wait_for(lambda status: status["connected"], "to follow")
    primary.wait_problem("was rolled back")
    assert not primary.status()["writable"]
    lose(primary)
    standby.cli("promote", "--force")
    assert bank.tokens(standby.db) == tokens


@pytest.mark.parametrize("arbiter", ["bucket", "etcd"])
def test_a_standby_with_another_archive_is_not_promoted_without_the_commits(cluster, archive, arbiter):
    etcd = Etcd(cluster).options() if arbiter == "etcd" else None
    first, second = ([*each.options("1h"), *etcd] if etcd else each.failover()
                     for each in (archive, Archive(cluster)))
    primary = cluster.primary(*first, schema=BANK)
    standby = cluster.standby(primary, *(first if etcd else second))
    if not etcd:
        assert "the same --archive" in standby.cli("promote", code=1).err
    standby.stop()
    wait_archive_in_sync(primary)
    if etcd:
        primary.stop()
        primary.options = second
        primary.start().wait_writable()
    commit(cluster, primary)
    lose(primary)
    assert "--archive lacks them" in standby.start().cli("promote", "--force", code=1).err


@pytest.mark.parametrize("heir", ["standby", "new machine"])
def test_a_rebase_whose_snapshot_never_went_up_is_left_behind(cluster, relay, bucket, heir):
    primary = cluster.primary(*bucket.failover(), schema=BANK)
    if heir == "standby":
        standby = cluster.standby(primary, *bucket.failover())
        wait_whole(primary, standby)
        standby.stop()
    wait_archive_in_sync(primary)
    tokens = commit(cluster, primary)
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 8192; VACUUM")
    relay.mischief = lambda method, path: "AccessDenied" if path.endswith(".snapshot") else None
    primary.start().wait_problem("AccessDenied")
    primary.wait_writable()
    lose(primary)
    relay.mischief = lambda method, path: None
    if heir == "standby":
        standby.start().cli("promote", "--force")
    successor = standby if heir == "standby" else primary.start()
    successor.wait_writable()
    assert tokens | commit(cluster, successor) == bank.tokens(bucket.restore())


def test_a_rolled_back_primary_whose_archive_has_gone_too_goes_on_only_by_force(cluster, archive):
    primary = cluster.primary(*archive.failover(), schema=BANK)
    commit(cluster, primary)
    primary.stop()
    earlier = set(archive.objects("log"))
    commit_and_roll_back(cluster, primary)
    for path in set(archive.objects("log")) - earlier:
        path.unlink()
    primary.start().wait_for(lambda status: status["archive"]["archived_lsa"], "to look at the archive")
    primary.wait_problem("takes no writes", "promote --force")
    primary.cli("promote", "--force")
    commit(cluster, primary)


def test_a_snapshot_that_has_gone_after_a_rebase_stops_a_takeover(cluster, archive):
    primary = cluster.primary(*archive.failover(), schema=BANK)
    commit(cluster, primary)
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 8192; VACUUM")
    primary.start().wait_writable()
    commit(cluster, primary)
    lose(primary)
    archive.objects("snapshot")[-1].unlink()
    primary.start().wait_problem("--archive lacks them")


def test_a_store_that_hangs_is_reported_and_stops_a_switchover_in_time(cluster, relay, bucket):
    primary, standby = elected_pair(cluster, *bucket.failover())
    thawed = threading.Event()
    cluster.cleanup.callback(thawed.set)
    relay.mischief = lambda method, path: thawed.wait() and None
    assert "a promotion needs the bucket" in standby.cli("promote", code=1).err
    commit(cluster, primary)

    relay.mischief = lambda method, path: path.endswith(".log") and thawed.wait() and None
    standby.stop()
    primary.wait_problem("writes are waiting for the archive")
    thawed.set()
    wait_archive_in_sync(primary)
    thawed.clear()
    writer = cluster.bank_writer(primary, count=1, guarded=True)
    primary.wait_problem("writes are waiting for the archive")
    thawed.set()
    writer.finish()


def test_an_emptied_archive_is_filled_again_at_once(cluster, archive):
    primary = cluster.primary(*archive.failover(), schema=BANK)
    tokens = commit(cluster, primary)
    primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")
    for folder in archive.objects("log")[0].parent, archive.folder / "failover":
        folder.rename(cluster.folder / folder.name)
    wait_until(lambda: len(archive.objects("snapshot")) > 1, "a snapshot to go up")
    assert tokens | commit(cluster, primary) == bank.tokens(archive.restore())


def test_a_primary_restarts_while_its_standby_is_away(cluster, archive):
    primary, standby = elected_pair(cluster, *archive.failover())
    standby.kill()
    wait_archive_in_sync(primary)
    primary.kill()
    primary.start().wait_writable()
    commit(cluster, primary)


def test_a_promotion_seeds_itself_from_an_archive_that_has_moved_on(cluster, archive):
    primary, standby = elected_pair(cluster, *archive.failover())
    standby.stop()
    wait_archive_in_sync(primary)
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 8192; VACUUM")
    primary.start().wait_writable()
    tokens = commit(cluster, primary)
    lose(primary)
    standby.start().cli("promote", "--force")
    assert bank.tokens(standby.db) == tokens and standby.events("reseed")


@pytest.mark.parametrize("flaw", ["emptied", "damaged"])
def test_commits_that_the_archive_has_lost_are_given_up_only_on_purpose(cluster, archive, flaw):
    primary, standby = elected_pair(cluster, *archive.failover())
    strand_commits(cluster, primary, standby)
    last = archive.objects("log")[-1]
    shutil.rmtree(last.parent) if flaw == "emptied" else last.write_bytes(last.read_bytes()[:-1])
    said = standby.cli("promote", "--force", code=1).err
    assert "second copy" in said and "--partial" in said
    standby.cli("promote", "--force", "--partial")
    assert standby.status()["role"] == "primary"


def test_a_calm_pair_asks_the_bucket_nothing_and_goes_on_without_it(cluster, relay, bucket):
    primary, standby = elected_pair(cluster, *bucket.failover(4))
    primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")

    def is_quiet():
        relay.requests.clear()
        time.sleep(4)
        return not relay.requests

    wait_until(is_quiet, "a whole lease without a request")
    relay.mischief = lambda method, path: "InternalError"
    primary.restart()
    commit(cluster, primary)
    primary.wait_problem("InternalError")

    # With neither, no commit has a second copy.
    standby.kill()
    primary.wait_for(lambda status: not status["writable"], "to stop")
    with pytest.raises(sqlite3.OperationalError):
        cluster.session(primary, guarded=True).execute("CREATE TABLE refused(x)")
    relay.mischief = lambda method, path: None
    wait_archive_in_sync(primary)
    commit(cluster, primary)


def test_failovers_through_a_store_that_errs_and_loses_replies(cluster, relay, bucket):
    old, new = elected_pair(cluster, *bucket.failover())
    chance = random.Random(1)
    relay.mischief = lambda method, path: chance.choice(["InternalError", "SlowDown", "lose", *[None] * 12])
    tokens = set()
    for _ in range(2):
        writers = [cluster.bank_writer(node, guarded=True, persist=True, pause=0.02) for node in (old, new)]
        writers[0].advance(5)
        old.kill()
        writers[1].advance(5)
        for writer in writers:
            writer.kill()
            tokens |= writer.acknowledged()
        old.start()
        wait_whole(new, old)
        old, new = new, old
    assert tokens <= bank.tokens(old.db)
    settle(cluster, old, new)


def test_a_write_whose_reply_was_lost_is_not_taken_for_a_refused_one(cluster, relay, bucket):
    def lose_first_replies(method, path):
        """On a connection that it has kept, libcurl then sends the request again, and that is refused."""
        if method != "PUT" or "probe-" not in path or not path.endswith("-2"):
            return None
        return "lose" if sum(request[:2] == (method, path) for request in relay.requests) <= 6 else None

    relay.mischief = lose_first_replies
    cluster.node("a", *bucket.failover(), "--create").start().wait_writable()
    assert sum(request[0] == "PUT" and request[1].endswith("-2") for request in relay.requests) > 18


def test_pause_switchover_and_a_lost_record(cluster, archive):
    first, second = elected_pair(cluster, *archive.failover())
    second.cli("failover", "pause")
    first.wait_for(lambda status: status["election"]["paused"], "to hear of the pause")
    second.cli("promote")
    wait_in_sync(second, first)
    second.kill()
    first.wait_for(lambda status: not status["election"]["leader"], "to see the lease end")
    assert "paused" in first.status()["election"]["obstacle"]
    first.cli("failover", "resume")
    wait_archive_in_sync(first)

    shutil.rmtree(archive.folder / "failover")
    first.wait_problem("the bucket has no current record", "--failover archive")
    second.start()
    wait_whole(first, second)


def test_the_record_is_sealed_and_follows_a_new_key(cluster, archive):
    primary = cluster.primary(*archive.failover(), name="a-telling-name", schema=BANK)
    primary.wait_healthy()
    record, = (archive.folder / "failover").iterdir()
    sealed = record.read_bytes()
    assert b"telling" not in sealed
    cluster.redoubt("keygen", cluster.folder / "new.key", "--encryption")
    both = cluster.folder / "both.key"
    both.touch(0o600)
    both.write_text((cluster.folder / "new.key").read_text() + archive.key.read_text())
    both.rename(archive.key)
    wait_until(lambda: not record.exists(), "the record to be written again")
    record, = (archive.folder / "failover").iterdir()
    assert record.read_bytes()[8:16] != sealed[8:16]


def test_a_member_without_the_option_never_leads_until_failover_is_turned_off(cluster, archive):
    primary = cluster.primary(*archive.failover(), schema=BANK)
    primary.stop()
    primary.options = ["--min-in-sync", "0"]
    primary.start().wait_problem("--failover archive", "--failover off")
    primary.stop()
    primary.options += ["--failover", "off"]
    primary.start().wait_writable()


def test_a_store_without_conditional_writes_is_refused(cluster):
    archive = Archive(cluster, start_garage(cluster))
    node = cluster.node("a", *archive.failover(), "--create")
    assert "conditional writes do not hold" in node.refusal()
    assert not node.db.exists()
