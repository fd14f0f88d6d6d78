"""`redoubt promote` while the primary can be reached."""

import sqlite3

import pytest

from harness import BANK, bank, rounds, wait_until
from harness.database import is_writable
from harness.roles import follows, saved_scripts, settle


def test_many_switchovers_under_a_writer(cluster, pair):
    primary, standby = pair
    writer = cluster.bank_writer(*pair, persist=True, timeout=0.05)
    count = rounds(20, 100)
    for _ in range(count):
        writer.advance(2)
        standby.cli("promote")
        assert not is_writable(primary.db)
        primary, standby = standby, primary
    writer.advance(2)
    writer.stop()
    settle(cluster, primary, standby)
    assert primary.status()["epoch"] == count + 1
    assert bank.tokens(standby.db) == writer.acknowledged()
    for node in pair:
        assert not saved_scripts(node) and not node.events("reseed")


def test_every_follower_finds_the_new_primary(cluster, pair):
    old, new = pair
    direct, absent = (cluster.standby(old, name=name) for name in ("direct", "absent"))
    cascaded = cluster.standby(direct, name="cascaded")
    absent.stop()
    bank.transfer(old.db, "before")
    new.cli("promote")
    bank.transfer(new.db, "after")
    settle(cluster, new, old, direct, cascaded)
    old.stop()
    absent.start()
    bank.transfer(new.db, "without the old primary")
    settle(cluster, new, direct, cascaded, absent)


def test_roles_outlive_the_command_line(cluster, pair):
    old, new = pair
    new.cli("promote")
    for node in pair:
        node.kill()
    assert not is_writable(old.db)
    for node in pair:
        node.start()
    bank.transfer(new.db, "after")
    settle(cluster, new, old)


def test_running_transaction_finishes_first(cluster, pair):
    old, new = pair
    application = cluster.session(old)
    application.execute("BEGIN IMMEDIATE")
    application.execute("INSERT INTO transfer(token) VALUES ('slow')")
    promotion = cluster.spawn(new.cli_command("promote"))
    old.wait_for(lambda status: status["state"] == "to-be-standby", "to begin stepping down")
    assert promotion.running and not is_writable(new.db)
    application.execute("COMMIT")
    assert promotion.wait() == 0
    assert bank.tokens(new.db) == {"slow"}
    settle(cluster, new, old)
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        application.execute("DELETE FROM transfer")


def test_promote_names_the_processes_that_must_reconnect(cluster, pair):
    _, new = pair
    application = cluster.session(new)
    application.execute("SELECT count(*) FROM account")
    result = new.cli("promote")
    assert str(application.pid) in result.out + result.err
    assert str(new.process.pid) not in result.out + result.err
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        application.execute("DELETE FROM account")
    bank.transfer(new.db, "reconnected")
    assert application.execute("SELECT token FROM transfer") == [("reconnected",)]


def test_promoting_the_primary_changes_nothing(cluster, pair):
    primary, standby = pair
    result = primary.cli("promote", code=None)
    assert "already" in result.out + result.err
    settle(cluster, primary, standby)
    assert primary.status()["epoch"] == 1


def test_unreachable_primary_is_an_error_without_force(cluster, pair):
    primary, standby = pair
    primary.kill()
    assert "--force" in standby.cli("promote", code=1).err
    assert not is_writable(standby.db)
    primary.start()
    settle(cluster, primary, standby)


def test_standby_that_the_primary_cannot_dial_is_not_promoted(cluster):
    primary = cluster.primary(schema=BANK)
    nowhere = cluster.address()
    standby = cluster.standby(primary, "--advertise", nowhere)
    wait_until(lambda: nowhere in primary.follower("b")["problem"], "the primary to say that it cannot dial")
    writer = cluster.bank_writer(primary, timeout=0)
    assert nowhere in standby.cli("promote", code=1).err
    writer.advance(5)
    writer.stop()
    settle(cluster, primary, standby)


def test_racing_promotions_leave_one_primary(cluster, pair):
    nodes = [*pair, cluster.standby(pair[0], name="c")]
    primary = pair[0]
    writer = cluster.bank_writer(*nodes, persist=True, timeout=0.05)
    for _ in range(5):
        writer.advance(2)
        rivals = [node for node in nodes if node is not primary]
        races = [cluster.spawn(node.cli_command("promote")) for node in rivals + rivals[:1]]
        assert 0 in [race.wait() for race in races]
        primary, = (node for node in nodes if node.status()["role"] == "primary")
        for node in nodes:
            if node is not primary:
                follows(node, primary)
    writer.stop()
    settle(cluster, primary, *(node for node in nodes if node is not primary))
    assert bank.tokens(primary.db) == writer.acknowledged()


def test_table_replica_is_refused(cluster):
    primary = cluster.primary(schema=BANK)
    replica = cluster.standby(primary, "--tables")
    for options in ([], ["--force"]):
        assert "replica" in replica.cli("promote", *options, code=1).err
    assert primary.wait_writable()["epoch"] == 1


@pytest.mark.parametrize("options", [[], ["--force"]], ids=["switchover", "forced"])
def test_delayed_standby_says_what_it_is_about_to_apply(cluster, pair, options):
    primary, standby = pair
    standby.options += ["--delay", "1h"]
    standby.restart()
    standby.wait_for(lambda status: status["connected"], "to connect")
    bank.transfer(primary.db, *bank.names("held back", 7))
    if options:
        primary.stop()
    result = standby.cli("promote", *options)
    assert "delay" in result.out + result.err
    assert len(bank.tokens(standby.db)) == 7


def test_restarted_primary_claims_nothing_until_a_standby_confirms(cluster, pair):
    primary, standby = pair
    standby.stop()
    primary.restart()
    problem = primary.wait_problem("promote --force")
    assert "forget" in problem and not primary.status()["writable"]
    standby.start()
    primary.wait_writable()
    for way_out in (["promote", "--force"], ["forget", "b"]):
        standby.stop()
        primary.restart()
        assert not primary.status()["writable"]
        primary.cli(*way_out)
        primary.wait_writable()
        standby.start()
        settle(cluster, primary, standby)
