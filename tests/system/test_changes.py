"""The change stream: `redoubt changes`, and the example consumer."""

import json

from harness import BANK, ROOT, bank, execute, wait_until
from harness.database import insert_blobs
from harness.node import lsa_key
from harness.processes import run
from harness.roles import settle
from harness.rows import changes


def test_form(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(id INTEGER PRIMARY KEY, a); CREATE TABLE keyless(x)")
    execute(
        primary.db, "INSERT INTO t VALUES (1, 1.0); ALTER TABLE t RENAME a TO b; UPDATE t SET b = x'00ff';"
        "INSERT INTO keyless VALUES (9007199254740993), (-1e999), (CAST(x'ff' AS text)); DELETE FROM t")
    stream = changes(primary)
    assert all(
        list(change) == ["op", "lsa", "time", "table", "key", "old", "new", "sql"] for change in stream)
    assert [change["lsa"] for change in stream
            if change["op"] == "commit"] == [commit["lsa"] for commit in primary.commits()[1:]]
    blob = {"id": 1, "b": {"blob": "AP8="}}
    assert [(change["op"], change["table"], change["key"], change["old"], change["new"]) for change in stream
            if change["op"] != "commit"] == [
                ("insert", "t", {
                    "id": 1
                }, None, {
                    "id": 1,
                    "a": 1.0
                }),
                ("ddl", "t", None, None, None),
                ("update", "t", {
                    "id": 1
                }, {
                    "id": 1,
                    "b": 1.0
                }, blob),
                ("insert", "keyless", {
                    "rowid": 1
                }, None, {
                    "x": {
                        "integer": "9007199254740993"
                    }
                }),
                ("insert", "keyless", {
                    "rowid": 2
                }, None, {
                    "x": {
                        "real": "-Infinity"
                    }
                }),
                ("insert", "keyless", {
                    "rowid": 3
                }, None, {
                    "x": {
                        "text": "/w=="
                    }
                }),
                ("delete", "t", {
                    "id": 1
                }, blob, None),
            ]
    assert isinstance(stream[0]["new"]["a"], float) and "RENAME" in stream[2]["sql"]


def test_starting_points_and_their_errors(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, *bank.names("t", 5))
    standby.catch_up()
    stream = changes(primary)
    assert changes(standby) == stream
    second = [change for change in stream if change["op"] == "commit"][1]
    assert changes(primary, "--from", second["lsa"]) == stream[stream.index(second) + 1:]
    assert changes(primary, "--since",
                   second["time"]) == stream[[change["lsa"] for change in stream].index(second["lsa"]):]
    assert changes(primary, "--from", stream[-1]["lsa"]) == changes(primary, "--since", "now") == []
    assert {change["table"] for change in changes(primary, "--include", "TRANS*")} == {"transfer", None}

    inside = f"1/1:{lsa_key(second['lsa'])[1] - 1}"
    assert "not a commit boundary" in primary.cli("changes", "--from", inside, code=2).err
    assert "past the end" in primary.cli("changes", "--from", "1/99999:0", code=1).err


def test_any_lsa_that_a_command_prints_is_a_starting_point(cluster, pair):
    primary, standby = pair
    bank.transfer(primary.db, "one")
    wait_until(lambda: primary.records()[-1]["type"] == "heartbeat", "an idle moment")
    idle = primary.cli("wait").out.strip()
    bank.transfer(primary.db, "two")
    standby.catch_up()
    stream = changes(primary)
    printed = {idle, standby.status()["applied_lsa"], *(record["lsa"] for record in primary.records())}
    for lsa in printed:
        later = [each for each in stream if lsa_key(each["lsa"]) > lsa_key(lsa)]
        assert changes(primary, "--from", lsa) == later
    assert 0 < len(changes(standby, "--from", idle)) < len(stream)


def test_named_consumer_resumes(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    meanwhile = [primary.catch_up, primary.restart, lambda: primary.kill() or primary.start()]
    for number, between in enumerate(meanwhile):
        execute(primary.db, f"INSERT INTO t VALUES ({number})")
        assert [each["new"] for each in changes(primary, "--consumer", "c")] == [{"x": number}, None]
        between()
        assert changes(primary, "--consumer", "c") == []
    assert changes(primary, "--consumer", "c", "--since", "1h ago") == changes(primary)
    primary.cli("forget", "c")
    assert changes(primary, "--consumer", "c") == changes(primary)


def test_named_consumer_hears_that_its_commits_were_abandoned(cluster, pair):
    old, new = pair
    new.stop()
    bank.transfer(old.db, "abandoned")
    assert changes(old, "--consumer", "c")
    old.kill()
    new.start().cli("promote", "--force")
    bank.transfer(new.db, "after")
    settle(cluster, new, old.start())
    assert "abandoned epoch" in old.cli("changes", "--consumer", "c", code=1).err


def test_named_consumer_hears_that_it_was_dropped(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--max-log-size", "1MiB", schema=BANK)
    changes(primary, "--consumer", "c")
    churn = "UPDATE account SET filler = randomblob(200)"
    wait_until(lambda: execute(primary.db, churn) or primary.events("dropped"), "the cap")
    assert "no longer kept" in primary.cli("changes", "--consumer", "c", code=1).err


def test_only_a_named_consumer_holds_the_log(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--retain", "1s", schema=BANK)
    bank.transfer(primary.db, "first")
    cursor = changes(primary, "--consumer", "search")[-1]
    needed, seen = primary.segments()[-1], set()

    def churn_until(condition, what):
        wait_until(lambda: execute(primary.db, "UPDATE account SET filler = randomblob(50)") or condition(),
                   what)

    churn_until(lambda: seen.update(primary.snapshots()) or len(seen) > 3, "more snapshots")
    assert primary.follower("search")["role"] == "consumer"
    assert changes(primary, "--from", cursor["lsa"], "--include", "transfer") == []
    primary.cli("forget", "search")
    churn_until(lambda: not needed.exists(), "the log to go")
    assert "no longer kept" in primary.cli("changes", "--from", cursor["lsa"], code=1).err
    assert "no longer kept" in primary.cli("changes", "--since", cursor["time"], code=1).err


def test_watchers_get_heartbeats_outlast_a_restart_and_hold_nobody_up(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    slow, quick = (cluster.spawn(primary.cli_command("changes", "--watch")) for _ in range(2))

    def ops(watcher):
        return [
            json.loads(line)["op"] for line in watcher.log().splitlines()
            if line.startswith("{") and line.endswith("}")
        ]

    wait_until(lambda: "heartbeat" in ops(slow) and "heartbeat" in ops(quick), "heartbeats")
    slow.pause()
    execute(primary.db, insert_blobs("t", 100, 10_000) * 20)
    wait_until(lambda: ops(quick).count("commit") == 20, "the quick one to get it all")
    slow.resume()
    wait_until(lambda: ops(slow).count("commit") == 20, "the slow one to get it all")
    primary.restart()
    execute(primary.db, "DELETE FROM t WHERE rowid = 1")
    for watcher in (slow, quick):
        wait_until(lambda: "delete" in ops(watcher), "the change after the restart")
        assert ops(watcher).count("insert") == 2000


def test_example_consumer_resumes_from_its_cursor(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    run(["protoc", f"--python_out={cluster.folder}", "-I", ROOT / "proto",
         "redoubt/v1/changes.proto"]).expect(0)
    cursor = cluster.folder / "cursor"
    for value in ("'first'", "hex(zeroblob(1000000))", "NULL"):
        execute(primary.db, f"INSERT INTO t VALUES ({value})")
        last = changes(primary)[-1]["lsa"]
        consumer = cluster.spawn(
            ["/usr/bin/python3", ROOT / "examples/consumer.py", primary.address, cluster.key, cursor],
            env={"PYTHONPATH": str(cluster.folder)})
        wait_until(lambda: primary.follower("example").get("applied_lsa") == last, "the acknowledgement")
        consumer.kill()
        printed = {"'first'": "'first'", "NULL": "None"}.get(value, repr("0" * 2_000_000))
        assert consumer.log().splitlines() == [f"INSERT t {{'x': {printed}}}"]


def test_second_consumer_of_a_name_ends_the_first(cluster):
    primary = cluster.primary()
    first = cluster.spawn(primary.cli_command("changes", "--watch", "--consumer", "s"))
    wait_until(lambda: "heartbeat" in first.log(), "the first to start")
    changes(primary, "--consumer", "s")
    assert first.wait() == 1 and "another reader" in first.log()
