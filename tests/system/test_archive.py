"""An archive restores every moment that it offers, and says so when it cannot."""

import shutil
import time
from datetime import datetime, timezone

import pytest

from harness import BANK, assert_same_pages, bank, execute, query, rounds, wait_until
from harness.archives import Archive
from harness.database import insert_blobs
from harness.leaks import SECRET, shows
from harness.trouble import Clock, SmallDisk, flip_byte

SMALL = ["--segment-size", "32KiB"]
RESTLESS = [*SMALL, "--retain", "1s"]  # It takes a snapshot each second, and keeps little log.


def archived(node, *tokens, memo_bytes=16):
    """Commits the transfers, and returns the last commit's LSA once the archive has it."""
    bank.transfer(node.db, *tokens, memo_bytes=memo_bytes)
    return node.cli("wait", "--archived", "--timeout", "90s").out.strip()


def assert_every_commit_restores(archive, history):
    """`history` has all the tokens, in the order of their commits. Some commits change nothing."""
    first = archive.command("verify").out.split("(")[-1].split(")")[0]
    offered, count = [], len(history)
    for line in reversed(archive.command("log", "--json").json_lines()):
        if line["type"] == "commit":
            offered.append((line["lsa"], count))
            if line["lsa"] == first:
                break
        elif line["type"].startswith("page") and offered and count == offered[-1][1]:
            count -= 1
    for lsa, count in {*offered[::max(1, len(offered) // rounds(5, 1000))], offered[-1]}:
        assert bank.tokens(archive.restore("--to-lsa", lsa)) == set(history[:count])


@pytest.fixture
def archive(cluster):
    return Archive(cluster)


def test_restore_to_any_moment_without_the_machine(cluster, archive):
    primary = cluster.primary(*archive.options(), *SMALL, schema=BANK)
    primary.db.chmod(0o640)
    primary.restart()
    first = archived(primary, "first")
    moment = datetime.now(timezone.utc).isoformat()
    archived(primary, *bank.names("bulk", 60), memo_bytes=10_000)
    bank.transfer(primary.db, "last")
    primary.stop()
    last = primary.commits()[-1]["lsa"]
    shutil.rmtree(primary.data_dir)

    assert_same_pages(primary.db, archive.restore())
    assert bank.tokens(archive.restore("--to-lsa", first)) == {"first"}
    assert bank.tokens(archive.restore("--to-time", moment)) == {"first"}
    assert bank.tokens(archive.restore("--before", last)) == bank.tokens(primary.db) - {"last"}
    assert "restorable range is from" in archive.refusal("--to-time", "1h ago")
    assert "restorable range is from" in archive.refusal("--to-lsa", "1/99999:0")
    changes = archive.command("changes", "--from", first, "--include", "transfer").json_lines()
    assert [change["new"]["token"] for change in changes if change["op"] == "insert"] == [
        *bank.names("bulk", 60), "last"]
    assert all(change["table"] in ("transfer", None) for change in changes)
    assert '"first"' in archive.command("changes", "--since", "1h ago").out
    assert "are sound" in archive.command("verify").out


def test_a_stop_uploads_the_rest_and_idleness_uploads_nothing(cluster, archive):
    primary = cluster.primary(*archive.options("1h"), schema=BANK)
    archived(primary, "first")
    stored, end = archive.objects(), primary.status()["flushed_lsa"]
    primary.wait_for(lambda status: status["flushed_lsa"] != end, "to log a heartbeat")
    status = primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")
    primary.cli("wait", "--archived")
    assert archive.objects() == stored and status["archive"]["lag_seconds"] == 0
    assert bank.tokens(archive.restore("--to-time", "0s ago")) == {"first"}

    bank.transfer(primary.db, "second")
    primary.wait_for(lambda status: status["archive"]["lag_seconds"] > 0.2, "to show the commit waiting")
    assert "behind" in primary.cli("status").out
    primary.stop()
    assert bank.tokens(archive.restore()) == {"first", "second"}


@pytest.mark.parametrize("encrypted", [True, False])
def test_only_an_archive_without_a_key_shows_values(cluster, encrypted):
    archive = Archive(cluster, encrypted=encrypted)
    primary = cluster.primary(*archive.options(), schema=BANK + f"CREATE TABLE t AS SELECT '{SECRET}' x")
    execute(primary.db, f"INSERT INTO t VALUES ('{SECRET}'); {insert_blobs('t', 1, 5000)}")
    archived(primary, "last")
    noise = query(primary.db, "SELECT x FROM t")[-1][0][-300:-100]
    stored = b"".join(path.read_bytes() for path in archive.objects())
    assert (noise in stored) != encrypted and not (encrypted and shows(stored))
    assert_same_pages(primary.db, archive.restore())


def test_keys_are_rotated_and_a_wrong_one_is_named(cluster, archive):
    primary = cluster.primary(*archive.options(), schema=BANK)
    archived(primary, "old")
    other = Archive(cluster)
    for key, words in ((other.key, "the key is wrong"), ("none", "none was given"),
                       (cluster.key, "not a file of encryption keys")):
        said = cluster.redoubt("restore", archive.url, "no.db", "--archive-key", key, code=None).err
        assert words in said and "damage" not in said and "altered" not in said

    old, new = archive.key.read_text(), other.key.read_text()
    drilled = primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")["archive"]["drilled"]
    (cluster.folder / "both").write_text("\ufeff\r\n" + (new + "\n" + old).upper().replace("\n", " \r\n"))
    (cluster.folder / "both").replace(archive.key)
    primary.wait_for(lambda status: status["archive"]["drilled"] != drilled, "to try the new keys")
    archived(primary, "new")
    assert bank.tokens(archive.restore()) == {"old", "new"}
    for alone in (old, new):
        archive.key.write_text(alone)
        assert "the key is wrong" in archive.refusal()
        primary.wait_problem("the key is wrong")


@pytest.mark.parametrize("encrypted", [True, False])
@pytest.mark.parametrize("harm", ["missing", "cut", "swapped", "altered"])
def test_a_bad_object_is_named_and_replaced(cluster, harm, encrypted):
    archive = Archive(cluster, encrypted=encrypted)
    primary = cluster.primary(*archive.options(), schema=BANK)
    early = archived(primary, "early")
    archived(primary, "harmed")
    victim = archive.objects("log")[-1]
    last = archived(primary, "last")
    primary.stop()
    if harm == "missing":
        victim.unlink()
    elif harm == "altered":
        flip_byte(victim, 70)
    else:
        victim.write_bytes(victim.read_bytes()[:-1] if harm == "cut" else
                           archive.objects("log")[-1].read_bytes())

    words = "lacks the log" if harm == "missing" else victim.name
    assert words in archive.command("verify", code=1).out
    assert words in archive.refusal("--to-lsa", last)
    assert bank.tokens(archive.restore("--to-lsa", early)) == {"early"}
    said = archive.command("restore", "partial.db").out
    assert "later ones may be missing" in said and bank.tokens(cluster.folder / "partial.db") == {"early"}
    assert "cannot be restored" in cluster.node("heir", *archive.options()).refusal()

    primary.options += ["--verify-every", "200ms"]
    primary.start()
    wait_until(lambda: archive.command("verify", code=None).code == 0, "the object to be replaced")
    primary.wait_healthy()
    assert bank.tokens(archive.restore()) == {"early", "harmed", "last"}


@pytest.mark.parametrize("kind", ["*", "snapshot"])
def test_what_a_rule_of_the_bucket_removes_is_replaced(cluster, archive, kind):
    primary = cluster.primary(*archive.options(), "--verify-every", "200ms", schema=BANK)
    first = archived(primary, "first")
    archived(primary, "second")
    for path in archive.objects(kind):
        path.unlink()
    wait_until(lambda: archive.command("verify", code=None).code == 0, "the objects to be replaced")
    assert bank.tokens(archive.restore("--to-lsa", first)) == {"first"}


@pytest.mark.parametrize("stops", [False, True])
def test_a_wait_or_a_stop_notices_an_emptied_archive(cluster, archive, stops):
    primary = cluster.primary(*archive.options(), schema=BANK)
    archived(primary, "first")
    primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")
    shutil.rmtree(archive.objects()[0].parent)
    bank.transfer(primary.db, "second")
    primary.stop() if stops else primary.cli("wait", "--archived")
    assert bank.tokens(archive.restore()) == {"first", "second"}


def test_a_folder_leaves_room_on_its_disk(cluster):
    disk = SmallDisk(cluster, "backups")
    primary = cluster.primary("--archive", disk.path, "--archive-key", "none",
                              schema=f"CREATE TABLE t(x); {insert_blobs('t', 40, 1_000_000)}")
    primary.wait_problem("too little space")
    assert shutil.disk_usage(disk.path).free > 7 << 20


def test_moments_that_cannot_be_replaced_are_reported(cluster, archive):
    primary = cluster.primary(*archive.options(), *RESTLESS, "--verify-every", "200ms", schema=BANK)
    archived(primary, "first")
    primary.wait_for(lambda status: status["archive"]["drilled"], "to drill")
    oldest, segment = archive.objects(), primary.segments()[0]
    wait_until(lambda: archived(primary, "bulk", memo_bytes=50_000) and not segment.exists(), "old log to go")
    for path in oldest:
        path.unlink(missing_ok=True)
    primary.wait_problem("lost moments", "rule of the bucket")
    archived(primary, "last")
    assert_same_pages(primary.db, archive.restore())


def test_small_objects_are_joined_under_a_reader(cluster, archive):
    primary = cluster.primary(*archive.options("10ms"), schema=BANK)
    archived(primary, "first")
    writer = cluster.bank_writer(primary, pause=0.005)
    seen = set()
    while len(seen) < 150:
        seen.update(archive.objects("log"))
        assert "may be missing" not in archive.command("restore", "read.db").out
        (cluster.folder / "read.db").unlink()
    writer.stop()
    archived(primary, "last")
    wait_until(lambda: len(archive.objects("log")) < 80, "the objects to be joined")
    assert_same_pages(primary.db, archive.restore())


def test_retention_keeps_the_window_and_waits_for_a_reader(cluster, archive):
    primary = cluster.primary(*archive.options(), *RESTLESS, "--archive-retain", "1s", schema=BANK)
    first = archived(primary, "first")
    oldest = archive.objects("snapshot")[0]
    mark = oldest.with_name("reader-1")
    mark.touch()
    history, began = ["first"], time.monotonic()
    while len(archive.objects("snapshot")) < 6 or time.monotonic() < began + 3:
        history.append(f"bulk {len(history)}")
        archived(primary, history[-1], memo_bytes=20_000)
    assert bank.tokens(archive.restore("--to-lsa", first)) == {"first"}
    mark.unlink()
    wait_until(lambda: not oldest.exists(), "the oldest snapshot to go")
    assert primary.status()["healthy"]
    primary.stop()
    assert "restorable range" in archive.refusal("--to-lsa", first)
    assert_every_commit_restores(archive, history)


def test_a_wrong_clock_prunes_nothing_and_hides_no_moment(cluster, archive):
    clock = Clock(cluster, "a")
    primary = cluster.primary(*archive.options(), *RESTLESS, "--verify-every", "200ms", schema=BANK,
                              env=clock.env)
    first = archived(primary, "first")
    clock.set(365 * 86400)
    wait_until(lambda: archived(primary, "wrong", memo_bytes=50_000) and len(archive.objects("snapshot")) > 4,
               "snapshots with wrong times")
    clock.set(0)
    archived(primary, "right")
    moment = datetime.now(timezone.utc).isoformat()
    archived(primary, "last")
    assert bank.tokens(archive.restore("--to-lsa", first)) == {"first"}
    assert bank.tokens(archive.restore("--to-time", moment)) == {"first", "wrong", "right"}


@pytest.mark.parametrize("step", ["archive-log-stored", "archive-part-stored", "archive-snapshot-stored",
                                  "archive-joined", "archive-pruning"])
def test_killed_at_each_step(cluster, archive, step):
    segments = [] if step == "archive-joined" else RESTLESS
    primary = cluster.primary(*archive.options("10ms"), *segments, "--archive-retain", "1s", schema=BANK)
    history = ["first"]
    archived(primary, "first")
    primary.stop()
    primary.start(wait=False, env={"REDOUBT_CRASH_AT": step})
    wait_until(lambda: "as the primary" in primary.log() or not primary.running, "the daemon to start")

    def write_until_it_dies():
        history.append(f"token {len(history)}")
        bank.transfer(primary.db, history[-1], memo_bytes=20_000 if segments else 16)
        return not primary.running

    wait_until(write_until_it_dies, f"the daemon to die at {step}")
    tokens = bank.tokens(archive.restore())
    assert tokens == set(history[:len(tokens)])
    assert_every_commit_restores(archive, history[:len(tokens)])
    primary.start()
    archived(primary, "last")
    assert_same_pages(primary.db, archive.restore())
    archive.command("verify")


def test_bad_options_are_explained(cluster, archive):
    for options, words in (
            (["--archive", archive.url], "--archive needs --archive-key"),
            (["--archive-key", "none"], "need --archive"),
            (["--archive", "gs://bucket", "--archive-key", "none"], "unknown kind"),
            (["--archive", "s3:/bucket", "--archive-key", "none"], "neither a URL nor"),
            (["--archive", "s3://b/app.0123456789abcdef/", "--archive-key", "none"], "its last part"),
            (["--archive", "s3:///", "--archive-key", "none"], "names no bucket"),
            (["--archive", "s3://b/../c", "--archive-key", "none"], "part of dots"),
            (["--archive", "app.db-redoubt/x", "--archive-key", "none"], "inside the data directory"),
            (["--archive", archive.url, "--archive-key", "absent.key"], "absent.key")):
        assert words in cluster.redoubt("serve", "app.db", "--check", *options, code=2).err
    assert "holds no archive" in archive.refusal()


def test_databases_share_a_url_under_any_names(cluster, archive):
    names = ["app", "é %2F+&?#.0123456789abcdef", "ü" * 64]
    for number, name in enumerate(names):
        node = cluster.primary(*archive.options(), "--database", name, name=f"n{number}", schema=BANK)
        archived(node, name)
        node.stop()
    assert "--database" in archive.refusal(code=2)
    for name in names:
        assert bank.tokens(archive.restore("--database", name)) == {name}
