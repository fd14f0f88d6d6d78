"""A good copy is kept until a better one is verified.

tests/golden/unreplayable holds a pair as 0.1.0 left it. After the transfers "one", "two" and "three", its
primary logged a change to a page with a flipped bit, which no one can replay, and then the transfer "after".
The standby has all of that in its log, and has applied none of it.
"""

import shutil
import tarfile

import pytest

from harness import BANK, REDOUBT, ROOT, assert_same_pages, bank, scalar, wait_until
from harness.roles import saved_scripts, settle
from harness.trouble import flip_byte

GOOD = {"one", "two", "three"}


@pytest.fixture
def spoiled(cluster):
    with tarfile.open(ROOT / "tests/golden/unreplayable/format-1.tar.xz") as files:
        files.extractall(cluster.folder)
    cluster.redoubt("keygen", cluster.key)
    primary = cluster.node("a")
    return primary, cluster.node("b", "--follow", primary.address)


def test_standby_stays_at_the_last_good_commit_and_can_be_promoted(cluster, spoiled):
    primary, standby = spoiled
    for _ in range(2):
        standby.start().wait_problem("stays at the commit")
        assert bank.tokens(standby.db) == GOOD
        standby.stop()
    last_good = standby.commits()[-3]["lsa"]
    assert f"the last commit here is {last_good}" in standby.start().cli("promote", "--force").out
    assert "'after'" in saved_scripts(standby)[0].read_text()
    bank.transfer(standby.db, "new")
    standby.options.clear()
    primary.options += ["--follow", standby.address]
    settle(cluster, standby, primary.start())
    assert bank.tokens(primary.db) == GOOD | {"new"}
    assert scalar(primary.db, "SELECT balance FROM account WHERE id = 250") == 1000


def test_standby_takes_a_new_seed_only_once_that_works(cluster, spoiled):
    primary, standby = spoiled
    config = cluster.folder / "a.toml"  # With one, a daemon that refuses its file still serves its log.
    config.write_text(f'name = "a"\nlisten = "{primary.address}"\nhttp = "off"\nkey = "{primary.key}"\n'
                      f'[[database]]\npath = "{primary.db}"\n')
    primary.command = lambda: [REDOUBT, "serve", "--config", config]
    primary.start(wait=False).wait_problem("redoubt adopt")
    standby.start().wait_problem("stays at the commit", "no better yet")
    assert bank.tokens(standby.db) == bank.tokens(cluster.restore(standby)) == GOOD
    assert not list(standby.data_dir.glob("history/*"))

    primary.stop()
    cluster.redoubt("adopt", primary.db)
    cluster.converge(primary.start(), standby)
    standby.wait_healthy()
    assert len(list(standby.data_dir.glob("history/*"))) == 1


def test_restore_gives_the_last_commit_that_can_be_replayed(cluster, spoiled):
    for node in spoiled:
        said = cluster.redoubt("restore", node.data_dir, f"{node}.db").out
        assert "last good commit" in said and node.commits()[-3]["lsa"] in said
        assert bank.tokens(cluster.folder / f"{node}.db") == GOOD
        cluster.redoubt("restore", node.data_dir, "no.db", "--to-lsa", node.commits()[-1]["lsa"], code=1)


def test_standby_that_must_reseed_can_be_promoted_until_it_has(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--retain", "1s", schema=BANK)
    standby = cluster.standby(primary)
    bank.transfer(primary.db, "shipped")
    standby.catch_up()
    standby.stop()
    primary.cli("forget", "b")
    needed = primary.segments()[-1]
    wait_until(lambda: bank.transfer(primary.db, "more", memo_bytes=50_000) or not needed.exists(),
               "the log to go")
    standby.start(wait=False, env={"REDOUBT_CRASH_AT": "seed-snapshot-fetched"})
    assert standby.process.wait() == -9
    primary.kill()
    standby.start().cli("promote", "--force")
    assert bank.tokens(standby.db) == {"shipped"}
    assert_same_pages(standby.db, cluster.restore(standby))


@pytest.mark.parametrize("flaw", ["mark copied last", "segment copied early", "segment missing",
                                  "flipped byte"])
def test_restore_of_a_half_copied_folder(cluster, flaw):
    primary = cluster.primary("--segment-size", "64KiB", schema=BANK)
    bank.transfer(primary.db, *bank.names("early", 20), memo_bytes=4000)
    primary.catch_up()
    copy = shutil.copytree(primary.data_dir, cluster.folder / "copy")
    active = primary.segments()[-1].name
    bank.transfer(primary.db, *bank.names("late", 60), memo_bytes=4000)
    primary.stop()
    shutil.copy(primary.data_dir / "log/flushed", copy / "log")
    if flaw != "mark copied last":
        later = [path for path in primary.segments() if path.name > active]
        for path in later[flaw == "segment missing":] + [later[0].with_name(active)] * ("early" not in flaw):
            shutil.copy(path, copy / "log")
    if flaw == "flipped byte":
        flip_byte(copy / "log" / later[0].name, 30_000)

    said = cluster.redoubt("restore", copy, "out.db").out
    assert "last good commit" in said and ".log" in said
    count = len(bank.tokens(cluster.folder / "out.db"))
    assert count == 20 if "copied" in flaw else 20 < count < 80
    assert_same_pages(cluster.folder / "out.db", cluster.restore(primary, "--to-lsa", said.split()[2]))
