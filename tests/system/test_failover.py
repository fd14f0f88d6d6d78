"""`redoubt promote --force`, and the old primary's return."""

import shutil

import pytest

from harness import BANK, assert_same_pages, bank, dump, execute, rounds, wait_until
from harness.database import insert_blobs
from harness.node import lsa_key
from harness.roles import follows, replay, saved_scripts, settle


def fork(cluster, old, new, write):
    """Promotes `new` without what `write` commits on `old`, which is left dead. Returns the common state."""
    new.catch_up()
    at_fork = cluster.restore(new)
    new.stop()
    write()
    old.catch_up()
    old.kill()
    new.start().cli("promote", "--force")
    return at_fork


def test_force_says_what_may_be_missing(cluster, pair):
    old, new = pair
    bank.transfer(old.db, "shipped")
    new.catch_up()
    old.kill()
    result = new.cli("promote", "--force")
    assert "missing" in result.out + result.err
    bank.transfer(new.db, "after")
    old.start()
    settle(cluster, new, old)
    assert bank.tokens(old.db) == {"shipped", "after"}
    assert not saved_scripts(old) and not old.status()["diverged"]


def test_force_fetches_from_a_member_that_is_further_on(cluster, pair):
    old, behind = pair
    ahead = cluster.standby(old, name="c")
    behind.wait_for(lambda status: len(status["members"]) == 3, "to know the members")
    behind.stop()
    bank.transfer(old.db, *bank.names("only on c", 50), memo_bytes=3000)
    ahead.catch_up()
    old.kill()
    behind.start().cli("promote", "--force")
    assert len(bank.tokens(behind.db)) == 50
    bank.transfer(behind.db, "after")
    settle(cluster, behind, ahead)
    assert not saved_scripts(ahead)


def test_rejoin_saves_undoes_and_follows_with_no_full_copy(cluster):
    old = cluster.primary(schema=BANK + "CREATE TABLE bulk(x);" + insert_blobs("bulk", 500, 10_000))
    new = cluster.standby(old)
    at_fork = fork(cluster, old, new, lambda: bank.transfer(old.db, *bank.names("unshipped", 20)))
    bank.transfer(old.db, "while the daemon was down")
    lost_state = dump(old.db)
    bank.transfer(new.db, "after")
    old.start()
    settle(cluster, new, old)
    assert bank.tokens(old.db) == {"after"}
    assert old.events("rewind") and not old.events("reseed")
    assert new.status()["shipped_bytes"] < 1 << 20

    script, = saved_scripts(old)
    replay(script, at_fork)
    assert dump(at_fork) == lost_state
    old.restart()
    assert old.status()["diverged"] == [str(script.parent)]
    assert str(script.parent) in old.cli("status").out
    old.cli("verify")
    assert_same_pages(new.db, cluster.restore(old))
    old.cli("promote")
    settle(cluster, old, new)


@pytest.mark.parametrize("seed", range(rounds(4, 24)))
def test_rewind_of_a_random_workload(cluster, seed):
    """Undo is the one user of the log's old images, so this checks them."""
    old = cluster.primary("--segment-size", "256KiB", schema=f"""
        PRAGMA page_size = {512 << 3 * seed % 8}; PRAGMA auto_vacuum = {seed % 3}; CREATE TABLE t(a, b)""")
    new = cluster.standby(old)
    cluster.random_writer(old, seed, count=100, pause=0).finish()
    at_fork = fork(cluster, old, new, lambda: cluster.random_writer(old, seed + 100, 100, 0).finish())
    cluster.random_writer(old, seed + 200, count=10 * (seed % 2), pause=0).finish()
    lost_state = dump(old.db)
    cluster.random_writer(new, seed + 300, count=20, pause=0).finish()
    old.start()
    settle(cluster, new, old)
    assert not old.events("reseed")
    replay(*saved_scripts(old), at_fork)
    assert dump(at_fork) == lost_state
    old.cli("verify")
    assert_same_pages(new.db, cluster.restore(old))


def test_each_acknowledged_commit_is_on_the_new_primary_or_saved(cluster, pair):
    old, new = pair
    saved = 0
    for number in range(rounds(10, 100)):
        writer = cluster.bank_writer(old, pause=0.001)
        writer.advance(10)
        old.kill()
        writer.advance(number % 3)
        writer.kill()
        new.cli("promote", "--force")
        at_fork = cluster.restore(new)
        earlier = saved_scripts(old)
        old.start()
        settle(cluster, new, old)
        for script in set(saved_scripts(old)) - set(earlier):
            replay(script, at_fork)
            saved += 1
        assert writer.acknowledged() <= bank.tokens(at_fork)
        old, new = new, old
    assert saved


def test_primary_that_was_only_frozen_fences_itself_under_its_application(cluster, pair):
    old, new = pair
    writer = cluster.bank_writer(old, persist=True)
    writer.advance(10)
    old.pause()
    new.cli("promote", "--force")
    at_fork = cluster.restore(new)
    bank.transfer(new.db, "after")
    writer.advance(10)
    old.resume()
    wait_until(writer.refused, "the application to be refused")
    settle(cluster, new, old)
    writer.stop()
    replay(*saved_scripts(old), at_fork)
    assert bank.tokens(at_fork) == writer.acknowledged()


def test_standby_past_the_fork_is_rewound_too(cluster, pair):
    old, new = pair
    ahead = cluster.standby(old, name="c")
    new.wait_for(lambda status: len(status["members"]) == 3, "to know the members")

    def write():
        bank.transfer(old.db, "only on a and c")
        ahead.catch_up()
        ahead.stop()

    at_fork = fork(cluster, old, new, write)
    bank.transfer(new.db, "after")
    ahead.start()
    settle(cluster, new, ahead)
    replay(*saved_scripts(ahead), at_fork)
    assert bank.tokens(at_fork) == {"only on a and c"}


def test_rejoin_across_several_epochs(cluster, pair):
    old, second = pair
    third = cluster.standby(old, name="c")
    fork(cluster, old, second, lambda: (third.stop(), bank.transfer(old.db, "lost")))
    follows(third.start(), second)
    for node in (third, second, third):
        node.cli("promote")
        bank.transfer(node.db, f"in epoch {node.status()['epoch']}")
    old.start()
    settle(cluster, third, second, old)
    assert bank.tokens(old.db) == {"in epoch 3", "in epoch 4", "in epoch 5"}
    assert len(saved_scripts(old)) == 1


def test_file_is_kept_aside_when_the_log_no_longer_reaches_the_fork(cluster):
    old = cluster.primary("--segment-size", "64KiB", "--max-log-size", "1MiB", schema=BANK)
    new = cluster.standby(old)
    first = old.segments()[-1]

    def write():
        bank.transfer(old.db, "lost")
        churn = "UPDATE account SET filler = randomblob(200)"
        wait_until(lambda: execute(old.db, churn) or not first.exists(), "the log to pass the cap")

    fork(cluster, old, new, write)
    old.start()
    settle(cluster, new, old)
    assert old.events("reseed")
    assert [bank.tokens(path) for path in old.data_dir.rglob("*.db")] == [{"lost"}]
    assert old.status()["diverged"]


def test_two_epochs_of_one_number_wait_for_the_operator(cluster, pair):
    old, left = pair
    right = cluster.standby(old, name="c")
    left.wait_for(lambda status: len(status["members"]) == 3, "to know the members")
    old.stop()
    right.stop()
    for node in (left, right):
        if not node.running:
            node.start()
        node.cli("promote", "--force")
        bank.transfer(node.db, f"on {node.name}")
        node.stop()
    for node in (left, right):
        node.start()
    for node in (left, right):
        node.wait_problem("epoch 2", "promote --force")
        assert not node.status()["writable"]
        assert bank.tokens(node.db) == {f"on {node.name}"}
    right.cli("promote", "--force")
    old.start()
    settle(cluster, right, left, old)
    assert bank.tokens(left.db) == {"on c"}
    assert "on b" in saved_scripts(left)[0].read_text()


def test_empty_node_cannot_be_promoted(cluster, pair):
    primary, standby = pair
    primary.kill()
    standby.kill()
    shutil.rmtree(standby.data_dir)
    standby.delete_database()
    standby.start(wait=False).wait_problem()
    standby.cli("promote", "--force", code=1)
    primary.start()
    settle(cluster, primary, standby)


def test_restore_across_a_failover(cluster, pair):
    old, new = pair
    bank.transfer(old.db, "shared")
    fork(cluster, old, new, lambda: bank.transfer(old.db, "lost"))
    *_, shared, abandoned = old.commits()
    bank.transfer(new.db, *bank.names("after", 20))
    old.start()
    settle(cluster, new, old)
    assert lsa_key(new.status()["flushed_lsa"]) > lsa_key(abandoned["lsa"])
    for node in pair:
        assert bank.tokens(cluster.restore(node, "--to-lsa", shared["lsa"])) == {"shared"}
        said = cluster.redoubt("restore", node.data_dir, "no.db", "--to-lsa", abandoned["lsa"], code=1).err
        assert "epoch" in said
