"""What a daemon remembers of its past, and what it says of its disk."""

import json
import shutil
import subprocess
from urllib.parse import quote

from harness import BANK, bank, execute, wait_until
from harness.database import insert_blobs
from harness.groups import group_node
from harness.trouble import Clock, SmallDisk, flip_byte
from harness.web import fetch


def history(node, query="since=10m+ago"):
    code, body = fetch(node.http, f"/history?{query}")
    assert code == 200, body
    return {each["node"]: each for each in json.loads(body)["nodes"]}


def kinds(past):
    return [event["kind"] for event in past["events"]]


def worst_follower_lag(past):
    return max((each["lag_seconds"] for sample in past["samples"] for each in sample["followers"]), default=0)


def test_an_outage_is_remembered_across_restarts(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary, http=True)
    cluster.bank_writer(primary, pause=0.05)
    taken = len(history(primary)["a"]["samples"])
    wait_until(lambda: len(history(primary)["a"]["samples"]) > taken + 1, "the primary to see it connected")
    standby.kill()
    wait_until(lambda: worst_follower_lag(history(primary)["a"]) > 3, "the outage to last")
    assert history(primary)["b"]["error"]
    standby.start()
    primary.wait_log("the standby b is back")
    assert "the standby b is out of contact" in primary.log()

    primary.stop()
    standby.wait_log("cannot follow")
    primary.start()
    standby.wait_log("healthy again")
    standby.kill()
    past = history(standby.start())
    assert worst_follower_lag(past["a"]) > 3
    assert sum(sample["commits"] for sample in past["a"]["samples"]) > 40
    comings = ("follower-lost", "follower-back", "stop", "start")
    assert [kind for kind in kinds(past["a"]) if kind in comings][:5] == [
        "start", "follower-lost", "follower-back", "stop", "start"]
    assert {"seed", "problem", "healthy"} <= set(kinds(past["b"]))
    assert "seed" in [event["kind"] for event in standby.status()["events"]]

    lost = next(event["time"] for event in past["a"]["events"] if event["kind"] == "follower-lost")
    assert "follower-back" not in kinds(history(primary, f"until={quote(lost)}")["a"])
    cluster.restore(primary, "--to-time", lost)
    assert [fetch(primary.http, f"/history?{query}")[0]
            for query in ("since=soon", "since=1m+ago&until=2m+ago", "from=1m+ago", "database=x")
            ] == [400, 400, 400, 404]


def test_a_damaged_past_costs_only_itself(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    primary.restart()
    wait_until(lambda: history(primary)["a"]["samples"], "a sample")
    primary.stop()
    flip_byte(primary.data_dir / "events", 12)
    (primary.data_dir / "samples").write_bytes(b"\xff" * 5000 + (primary.data_dir / "samples").read_bytes())
    past = history(primary.start())["a"]
    assert primary.wait_healthy() and past["samples"]
    assert kinds(past).count("stop") == 2 and kinds(past).count("start") == 2


def test_what_happens_on_a_full_disk_is_written_later(cluster):
    disk = SmallDisk(cluster, "small")
    primary = cluster.primary("--data-dir", disk.path / "data", schema=BANK, http=True)
    disk.fill()
    bank.transfer(primary.db, "large", memo_bytes=2_000_000)
    primary.wait_problem("space")
    disk.free()
    primary.wait_log("healthy again")
    primary.restart()
    assert any("space" in event["text"] for event in history(primary)["a"]["events"])


def test_the_disk_figures_add_up(cluster):
    primary = cluster.primary(schema=BANK)
    execute(primary.db,
            insert_blobs("transfer(token, memo)", 3000, 1000).replace("SELECT rand", "SELECT '', rand"))
    replica = cluster.standby(primary, "--tables", name="r")
    primary.stop()
    shutil.rmtree(primary.data_dir / "snapshots")
    primary.segments()[-1].write_bytes(b"\1" * 4_000_000)
    cluster.redoubt("adopt", primary.db)
    primary.start().wait_for(lambda status: status["storage"]["history_bytes"] > 4e6, "to count history/")
    for node in (primary, replica):
        def adds_up(status):
            used = int(subprocess.check_output(["du", "-sb", node.db.parent]).split()[0])
            told = sum(value for name, value in status["storage"].items()
                       if name.endswith("_bytes") and name != "free_bytes")
            return 0.9 * used < told <= used and status["storage"]["free_bytes"] > 0

        node.wait_for(adds_up, "to account for its folder")


def test_the_overview_and_the_check_know_of_one_broken_database(cluster):
    names = [f"db{number:02}" for number in range(30)]
    a = group_node(cluster, "a", names)
    a.http = cluster.address()
    a.start()
    b = group_node(cluster, "b", names, follow=a.address).start()

    def troubled():
        rows = json.loads(fetch(a.http, "/overview")[1])["databases"]
        assert len(rows) == 30
        return [(place, row["name"]) for place, row in enumerate(rows)
                if row["notices"] or not row["followers"]]

    wait_until(lambda: troubled() == [], "all to be well")
    assert a.cli("status", "--check").out == "ok\n"
    a.path("db17").unlink()
    wait_until(lambda: troubled() == [(0, "db17")], "the broken one to come first")
    assert a.cli("status", "--check", code=1).out.startswith("db17: ")
    a.cli("status", "--check", "--database", "db16")
    a.cli("status")

    del b.databases["db05"]
    b.reload()
    wait_until(lambda: troubled() == [(0, "db05"), (1, "db17")], "another node's trouble to show")
    b.kill()
    b.cli("status", "--check", code=1)


def test_sampling_goes_on_after_the_folder_could_not_be_reached(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    folder, away = primary.db.parent, cluster.folder / "away"
    folder.rename(away)
    folder.symlink_to(folder)
    primary.wait_log("Too many levels of symbolic links")
    assert fetch(primary.http, "/health")[0] == 503
    folder.unlink()
    away.rename(folder)
    wait_until(lambda: {"problem", "healthy"} <= set(kinds(history(primary)["a"])), "both to be kept")


def test_clocks_that_differ_or_jump_spoil_neither_the_past_nor_a_commits_lag(cluster):
    clock = Clock(cluster, "a")
    clock.set(3600)
    primary = cluster.primary(schema=BANK, http=True, env=clock.env)
    standby = cluster.standby(primary, http=True)
    writer = cluster.bank_writer(primary, pause=0.02)
    for node in (primary, standby):
        wait_until(lambda: all(past["samples"] and past["events"] for past in history(node).values()), "both")
    clock.set(0)
    writer.advance(60)
    assert standby.status()["commit_lag"][-1]["sum_seconds"] < 2 * 3600


def test_a_deleted_data_directory_is_named(cluster, pair):
    primary, standby = pair
    standby.data_dir.rename(cluster.folder / "away")
    bank.transfer(primary.db, "one")
    standby.wait_problem("was deleted or moved", "put it back")
    (cluster.folder / "away").rename(standby.data_dir)
    cluster.converge(primary, standby)
