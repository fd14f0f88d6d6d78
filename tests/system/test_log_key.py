"""With --log-key no value is in the data directory in plain, and a wrong key changes nothing."""

import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import BANK, REDOUBT, ROOT, assert_same_pages, bank, execute, pages, wait_until
from harness.advice import obey
from harness.archives import Archive
from harness.leaks import SECRET, shows
from harness.roles import saved_scripts, settle
from harness.trouble import flip_byte

SMALL = ("--segment-size", "64KiB")
SCHEMA = BANK + f"CREATE TABLE {SECRET}_names(x); INSERT INTO {SECRET}_names VALUES ('{SECRET}');"


def new_key(cluster, name):
    cluster.redoubt("keygen", f"{name}.key", "--encryption")
    return cluster.folder / f"{name}.key"


@pytest.fixture
def key(cluster):
    return new_key(cluster, "log")


def contents(node):
    found = {}
    for path in node.data_dir.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            found[str(path.relative_to(node.data_dir))] = path.read_bytes()
    return found


def in_plain(node):
    return [name for name, content in contents(node).items() if shows(content)]


def write(node, prefix):
    """Fills a few small segments."""
    bank.transfer(node.db, *bank.names(f"{SECRET}-{prefix}", 30), memo_bytes=4000)
    node.catch_up()


def give_key(node, key):
    if "--log-key" in node.options:
        at = node.options.index("--log-key")
        del node.options[at:at + 2]
    node.options += ["--log-key", str(key)] if key else []


def test_nodes_with_different_keys_or_none_survive_kills(cluster, key):
    archive = Archive(cluster)
    primary = cluster.primary("--log-key", key, *SMALL, *archive.options(), schema=SCHEMA)
    standby = cluster.standby(primary, "--log-key", new_key(cluster, "other"))
    plain = cluster.standby(standby, name="plain")
    replica = cluster.standby(primary, "--tables", "--log-key", key, name="replica")
    writer = cluster.bank_writer(primary, memo_bytes=1000)
    for node in (primary, standby):
        writer.advance(30)
        node.kill()
        node.start()
    writer.stop()
    write(primary, "t")
    cluster.converge(primary, standby, plain)
    replica.catch_up()
    assert bank.tokens(replica.db) == bank.tokens(primary.db) > writer.acknowledged()
    for node in (primary, standby):
        node.wait_healthy()
        node.cli("verify")
        assert not in_plain(node) and not node.events("reseed")
    assert in_plain(plain)

    primary.cli("wait", "--archived")
    assert "are sound" in archive.command("verify", "--log-key", key).out
    assert_same_pages(primary.db, archive.restore())
    for node in (primary, standby, plain):
        node.stop()
    heir = cluster.node("heir", "--log-key", key, *archive.options())
    heir.start().wait_problem("restored from the archive")
    assert bank.tokens(heir.db) == bank.tokens(primary.db) and not in_plain(heir)


def test_a_rewind_leaves_only_its_sql_in_plain(cluster, key):
    old = cluster.primary("--log-key", key, *SMALL, schema=SCHEMA)
    new = cluster.standby(old, "--log-key", key)
    new.wait_healthy()
    new.stop()
    write(old, "lost")
    old.kill()
    new.start().cli("promote", "--force")
    write(new, "kept")
    old.start()
    settle(cluster, new, old)
    script, = saved_scripts(old)
    assert in_plain(old) == [str(script.relative_to(old.data_dir))] and not old.events("reseed")
    assert list(script.parent.glob("log/*.log"))
    copy = cluster.restore(old, "--log-key", key)
    assert_same_pages(new.db, copy)
    assert f"{SECRET}-lost" in script.read_text()


@pytest.mark.parametrize("reader", ["daemon", "command"])
def test_scratch_files_of_a_large_transaction(cluster, key, reader):
    schema = "CREATE TABLE t(k PRIMARY KEY, v UNIQUE) WITHOUT ROWID"
    primary = cluster.primary("--log-key", key, schema=schema)
    rows = 4000  # Their keys are more than the decoder and its SQLite keep in memory.
    execute(primary.db, f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
                            INSERT INTO t SELECT printf('{SECRET}%8000d', i), i FROM n""")
    before = primary.cli("wait").out.strip()
    execute(primary.db, "UPDATE t SET v = -v")
    primary.catch_up()
    folder = primary.data_dir / "scratch" if reader == "daemon" else cluster.folder / "tmp"
    folder.mkdir(exist_ok=True)
    consumer = cluster.spawn(
        primary.cli_command("changes", "--from", before) if reader == "daemon" else
        [REDOUBT, "changes", primary.data_dir, "--from", before, "--log-key", key], {"TMPDIR": str(folder)})
    descriptors = Path(f"/proc/{(primary.process if reader == 'daemon' else consumer).pid}/fd")

    with ExitStack() as stack:
        held = {}  # The files have no names, and last only as long as someone has them open.
        while consumer.running:
            with suppress(OSError):
                for link in descriptors.iterdir():
                    if (name := os.readlink(link)).startswith(str(folder)) and name not in held:
                        held[name] = stack.enter_context(link.open("rb"))
        written = [file.read() for file in held.values()]
    assert consumer.wait() == 0 and consumer.log().count('"update"') == rows
    assert sum(map(len, written)) > 1 << 20 and not any(map(shows, written))


def test_turning_it_on_late_and_rotating(cluster, key):
    primary = cluster.primary(*SMALL, schema=SCHEMA)
    standby = cluster.standby(primary)
    write(primary, "plain")
    first = primary.cli("wait").out.strip()
    standby.wait_healthy()
    standby.stop()
    flip_byte(standby.db, 5)  # It is then kept in history/.
    damaged = standby.db.read_bytes()
    standby.start().catch_up()
    kept = min(standby.data_dir.glob("history/*/app.db"))

    newer, both = new_key(cluster, "newer"), cluster.folder / "both.key"
    both.write_text(newer.read_text() + key.read_text())
    assert in_plain(primary) and in_plain(standby)
    for step, keys in enumerate((key, both, newer)):
        for node in (primary, standby):
            node.kill()
            give_key(node, keys)
            if keys != newer:
                node.start(wait=False, env={"REDOUBT_CRASH_AT": "log-key-copied"})
                assert node.process.wait() == -signal.SIGKILL
            node.start()
            assert bool(node.events("key")) == (keys != newer)
        write(primary, f"step{step}")
        cluster.converge(primary, standby)
        for node in (primary, standby):
            node.cli("verify")
            assert not in_plain(node) and not node.events("reseed")
    assert len(bank.tokens(cluster.restore(primary, "--to-lsa", first, "--log-key", newer))) == 30
    cluster.redoubt("decrypt", kept, "kept.db", "--log-key", newer)
    assert (cluster.folder / "kept.db").read_bytes() == damaged
    assert "exists" in cluster.redoubt("decrypt", kept, "kept.db", "--log-key", newer, code=1).err


def test_a_wrong_or_missing_key_is_named_and_changes_nothing(cluster, key):
    primary = cluster.primary("--log-key", key, schema=SCHEMA)
    standby = cluster.standby(primary, "--log-key", key)
    write(primary, "t")
    key_id = key.read_text().split()[2].rstrip(".")
    wrong = new_key(cluster, "wrong")
    for node in (standby, primary):
        node.kill()
        before = contents(node)
        for keys, word in ((None, "missing"), (wrong, "wrong")):
            give_key(node, keys)
            given = ["--log-key", keys] if keys else []
            said = [node.refusal()] + [
                cluster.redoubt(*command, *given, code=1).err
                for command in (["restore", node.data_dir, "out.db"], ["restore", node.db, "--in-place"],
                                ["log", node.data_dir], ["changes", node.data_dir], ["adopt", node.db],
                                ["serve", node.db, "--check"])]
            for text in said:
                assert f"log key is {word}" in text and key_id in text and "damage" not in text
        assert contents(node) == before
        give_key(node, key)
    for node in (primary, standby):
        node.start()
    cluster.converge(primary, standby)


def test_a_bad_key_file_is_found_by_the_check(cluster, key):
    config = cluster.folder / "redoubt.toml"
    config.write_text('log_key = "log.key"\n[[database]]\npath = "app.db"\ncreate = true\n')
    check = ("serve", "--config", config, "--check")
    cluster.redoubt(*check)
    key.write_text(key.read_text()[:-5])
    assert "not a file of encryption keys" in cluster.redoubt(*check, code=2).err
    key.unlink()
    assert str(key) in cluster.redoubt(*check, code=2).err


def test_offline_commands_and_printed_ones(cluster, key):
    primary = cluster.primary("--log-key", key, *SMALL, schema=SCHEMA)
    write(primary, "t")
    bank.transfer(primary.db, "regretted")
    last = primary.cli("wait").out.strip()
    assert_same_pages(primary.db, cluster.restore(primary, "--log-key", key))
    assert last in [record["lsa"] for record in primary.records("--log-key", key)]
    assert cluster.redoubt("changes", primary.data_dir, "--log-key", key).out == primary.cli("changes").out

    said = cluster.redoubt("restore", primary.db, "--in-place", "--before", last, "--log-key", key).out
    assert "regretted" not in bank.tokens(primary.db)
    primary.stop()
    obey(cluster, said, "restore")
    assert "regretted" in bank.tokens(primary.db)
    primary.start().wait_writable()
    primary.stop()

    (primary.data_dir / "control").unlink()
    obey(cluster, primary.refusal(), "adopt")
    primary.start().wait_writable()
    primary.cli("verify")
    primary.stop()
    cluster.redoubt("release", primary.db, "--log-key", key)
    assert not in_plain(primary)


def test_a_flipped_byte_is_damage_and_is_repaired(cluster, key):
    primary = cluster.primary("--log-key", key, *SMALL, schema=SCHEMA)
    write(primary, "t")
    standby = cluster.standby(primary)
    write(primary, "u")
    standby.catch_up()
    standby.stop()
    segment = primary.segments()[-2]
    flip_byte(segment, segment.stat().st_size // 2)
    result = primary.cli("verify", code=1)
    assert f"{segment} is damaged" in result.out + result.err
    standby.start()
    wait_until(lambda: primary.cli("verify", code=None).code == 0, "the segment to be fetched")
    assert not in_plain(primary)

    # Flushed log that fails its tag is not a torn tail.
    primary.kill()
    content = pages(primary.db)
    standby.stop()
    flip_byte(primary.segments()[-1], 600)
    said = primary.refusal()
    assert "is damaged" in said
    obey(cluster, said, "adopt")
    primary.start()
    standby.start()
    primary.wait_writable()
    assert pages(primary.db) == content and not in_plain(primary)


def test_a_running_node_keeps_its_key_and_misses_it_in_the_file(cluster, key):
    node = cluster.node("a")
    execute(node.db, BANK)
    config, command = cluster.folder / "redoubt.toml", node.command()
    config.write_text(f'[[database]]\npath = "{node.db}"\nlog_key = "{key}"\n')
    node.command = lambda: [f"--config={config}" if word == node.db else word for word in command]
    node.start().wait_healthy()
    other = new_key(cluster, "other")
    config.write_text(config.read_text().replace(key.name, other.name))
    node.hang_up("the configuration stays as it was")
    assert "stopping" not in node.log()
    other.rename(key)
    node.wait_problem("could not start again", "lacks")


def test_decrypt_names_damage_and_plain_files(cluster):
    golden = ROOT / "tests/golden/log-key"
    keys, damaged = ("--log-key", golden / "keys"), cluster.folder / "damaged"
    damaged.write_bytes((golden / "format-1").read_bytes())
    flip_byte(damaged, 600)
    assert "is damaged" in cluster.redoubt("decrypt", damaged, "plain", *keys, code=1).err
    assert "is not encrypted" in cluster.redoubt("decrypt", "plain", "again", *keys, code=1).err


def test_the_first_format_still_opens(cluster):
    golden = ROOT / "tests/golden/log-key"
    cluster.redoubt("decrypt", golden / "format-1", "plain", "--log-key", golden / "keys")
    assert (cluster.folder / "plain").read_text() == "".join(f"{number}\n" for number in range(200))
