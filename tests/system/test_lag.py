"""Every figure of lag, held against the rows that a follower really lacks and since when."""

import bisect
import json
import os
import re
import threading
import time
from contextlib import closing
from datetime import datetime, timezone

import pytest

from harness import connect, execute, scalar, wait_until
from harness.database import insert_blobs
from harness.etcd import Etcd
from harness.slow_link import SlowLink
from harness.trouble import Clock, SlowDisk
from harness.web import browser, fetch

SCHEMA = "CREATE TABLE tick(id INTEGER PRIMARY KEY, filler BLOB); CREATE TABLE bulk(x)"
PAGE_AGE = 3.5  # It asks each second, and a silent node makes an answer take another.
STAMP_AGE = 0.3  # What a source says of its own arrears holds until its next commit.
SHOWN = "return document.querySelector(`[data-lag-of='${arguments[0]}']`)?.dataset.seconds"


class Oracle:
    """Commits numbered rows, and watches a copy for them. It knows nothing of redoubt."""

    def __init__(self, cluster, primary, copy, row_bytes=16):
        self.committed = []  # When each row was.
        self.seen = []  # Times, each with the number of rows that the copy then had.
        self._stop_writing, self._stop_watching = threading.Event(), threading.Event()
        self._first = scalar(primary.db, "SELECT count(*) FROM tick")
        self._writer = threading.Thread(target=self._write, args=(primary.db, row_bytes))
        self._watcher = threading.Thread(target=self._watch, args=(copy.db,))
        for thread, stop in ((self._writer, self._stop_writing), (self._watcher, self._stop_watching)):
            thread.start()
            cluster.cleanup.callback(thread.join)
            cluster.cleanup.callback(stop.set)
        wait_until(lambda: self.seen and self.seen[-1][1] > 0, "the first row")

    def stop_writing(self):
        self._stop_writing.set()
        self._writer.join()

    def _write(self, path, row_bytes):
        with closing(connect(path)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            while not self._stop_writing.wait(0.05):
                db.execute("INSERT INTO tick(filler) VALUES (?)", (os.urandom(row_bytes),))
                self.committed.append(time.monotonic())

    def _watch(self, path):
        with closing(connect(path)) as db:
            while not self._stop_watching.wait(0.02):
                rows = db.execute("SELECT ifnull(max(id), 0) FROM tick").fetchall()[0][0] - self._first
                self.seen.append((time.monotonic(), rows))

    def _lag(self, when, rows):
        return max(when - self.committed[rows], 0) if rows < len(self.committed) else 0

    def lag(self):
        return self._lag(*self.seen[-1])

    def between(self, start, end):
        """The least and the greatest lag of that time."""
        wait_until(lambda: self.seen[-1][0] > end, "the copy to be read")
        first, last = bisect.bisect(self.seen, (start,)), bisect.bisect(self.seen, (end,))
        stretch = self.seen[max(first - 1, 0):last + 1]
        # Between two looks the copy may have changed at any moment.
        lags = [self._lag(when, rows) for pair in zip(stretch, stretch[1:])
                for when, _ in pair for _, rows in pair]
        return min(lags), max(lags)

    def check(self, what, read, age=0.0):
        start = time.monotonic()
        figure = read()
        least, most = self.between(start - age, time.monotonic())
        assert least - slack(least) <= figure <= most + slack(most), (
            f"{what} says {figure:.2f} s, and the truth is {least:.2f} to {most:.2f} s")


def slack(lag):
    return max(1, lag / 5)


def metric(node, name, labels=""):
    metrics = fetch(node.http, "/metrics")[1]
    found = re.search(rf"^redoubt_{name}{{[^}}]*{labels}[^}}]*}} (\S+)", metrics, re.M)
    return float(found[1]) if found else None


def agree(oracle, follower, page=None, source=None):
    oracle.check("the metric", lambda: metric(follower, "replication_lag_seconds"), STAMP_AGE)
    if source:
        oracle.check("its source", lambda: metric(source, "follower_lag_seconds", f'"{follower.name}"'))
    if page:
        oracle.check("the page", lambda: float(wait_until(
            lambda: page.execute_script(SHOWN, follower.name), "the page's figure")), PAGE_AGE)
    for limit in (0.3, 2):
        start = time.monotonic()
        passed = fetch(follower.http, f"/replica?lag={limit * 1000:.0f}ms")[0] == 200
        least, _ = oracle.between(start, time.monotonic())
        assert not passed or least <= limit, f"a node that is {least:.2f} s behind passes at {limit} s"


def agree_until(condition, what, *arguments, **options):
    wait_until(lambda: agree(*arguments, **options) or condition(), what)
    agree(*arguments, **options)


def page_of(cluster, node):
    page = browser(cluster)
    page.get(f"http://{node.http}/")
    wait_until(lambda: "All is well" in verdict(page), "a healthy cluster")
    return page


def verdict(page):
    return page.execute_script("return document.getElementById('verdict')?.innerText ?? ''")


def rise_and_fall(oracle, mend, follower, page, source, peak=7):
    agree_until(lambda: oracle.lag() > peak, "the lag to rise", oracle, follower, page, source)
    wait_until(lambda: "All is well" not in verdict(page), "the headline to change")
    mend()
    agree_until(lambda: oracle.lag() < 0.5, "the lag to fall", oracle, follower, page)
    wait_until(lambda: fetch(follower.http, "/replica?lag=2s")[0] == 200, "the follower to pass again")


@pytest.mark.parametrize("kind", ["standby", "replica"])
def test_a_slow_link(cluster, kind):
    primary = cluster.node("a", http=True)
    link = SlowLink(cluster, primary.address)
    primary.options += ["--advertise", link.address]
    execute(primary.db, SCHEMA)
    primary.start()
    follower = cluster.node("b", "--follow", link.address, *["--tables"] * (kind == "replica"), http=True)
    follower.start().catch_up()
    page = page_of(cluster, primary)
    oracle = Oracle(cluster, primary, follower, row_bytes=6000)
    link.bytes_per_second = 30_000
    rise_and_fall(oracle, lambda: setattr(link, "bytes_per_second", None), follower, page, primary)


@pytest.mark.parametrize("place", ["primary", "standby"])
def test_a_slow_disk(cluster, place):
    disk = SlowDisk(cluster)
    primary = cluster.primary(schema=SCHEMA, http=True, env=disk.env if place == "primary" else None)
    standby = cluster.standby(primary, http=True, env=disk.env if place == "standby" else None)
    page = page_of(cluster, primary)
    oracle = Oracle(cluster, primary, standby)
    disk.set(flush=4, write=4)
    rise_and_fall(oracle, disk.set, standby, page, primary)


def test_a_capture_backlog_counts_and_its_commits_keep_their_times(cluster):
    disk = SlowDisk(cluster)
    primary = cluster.primary(schema=SCHEMA, http=True, env=disk.env)
    standby = cluster.standby(primary, http=True)
    cascade = cluster.standby(standby, name="c", http=True)
    page = page_of(cluster, primary)
    disk.set(write=0.5)
    oracle = Oracle(cluster, primary, standby)
    execute(primary.db, insert_blobs("bulk", 12_000, 1000))
    wait_until(lambda: oracle.lag() > 2, "capture to fall behind")
    rows, moment = len(oracle.committed), time.time()

    def check_stages_and_mend():
        oracle.check("a standby's standby", lambda: metric(cascade, "replication_lag_seconds"))
        oracle.check("the primary", lambda: metric(primary, "replication_lag_seconds"))
        for status in (standby.status(), primary.follower("b")):
            assert status["lag"]["capture_seconds"] > status["lag_seconds"] / 2
        assert "disks" not in primary.status()["problem"]
        disk.set()

    rise_and_fall(oracle, check_stages_and_mend, standby, page, primary)
    oracle.stop_writing()
    primary.catch_up()
    restored = cluster.restore(primary, "--to-time", datetime.fromtimestamp(moment, timezone.utc).isoformat())
    assert rows - 10 <= scalar(restored, "SELECT count(*) FROM tick") <= rows + 1


def test_a_frozen_primary(cluster):
    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary, http=True)
    page = page_of(cluster, standby)
    oracle = Oracle(cluster, primary, standby)
    primary.pause()
    rise_and_fall(oracle, primary.resume, standby, page, None, peak=5)


@pytest.mark.parametrize("kind", ["standby", "replica"])
@pytest.mark.parametrize("trouble", ["frozen", "restarted", "clock set back"])
def test_commits_whose_times_are_too_late_count_from_when_they_were_made(cluster, kind, trouble):
    clock = Clock(cluster, "a")
    primary = cluster.node("a", http=True, env=clock.env if trouble == "clock set back" else None)
    link = SlowLink(cluster, primary.address)
    primary.options += ["--advertise", link.address]
    execute(primary.db, SCHEMA)
    primary.start()
    follower = cluster.node("b", "--follow", link.address, *["--tables"] * (kind == "replica"), http=True)
    follower.start().catch_up()
    oracle = Oracle(cluster, primary, follower, row_bytes=6000)
    {"frozen": primary.pause, "restarted": primary.stop, "clock set back": follower.stop}[trouble]()
    wait_until(lambda: oracle.lag() > 6, "commits to pile up")
    oracle.stop_writing()
    link.bytes_per_second = 150_000
    clock.set(-6)
    {"frozen": primary.resume, "restarted": primary.start, "clock set back": follower.start}[trouble]()

    def is_behind():
        start = time.monotonic()
        figure = metric(follower, "replication_lag_seconds")
        passed = fetch(follower.http, "/replica?lag=3s")[0] == 200
        least, _ = oracle.between(start, time.monotonic())
        assert least <= 3 or not passed
        # With a wrong clock, it counts from each commit's capture, which a busy machine delays.
        allowed = slack(least) * (2 if trouble == "clock set back" else 1)
        assert figure >= least - allowed or not follower.status()["healthy"]
        return least > 0

    wait_until(lambda: not is_behind(), "the follower to catch up")
    wait_until(lambda: metric(follower, "replication_lag_seconds") < 1, "its figure to fall")


def test_a_failover(cluster):
    options = Etcd(cluster).options()
    primary = cluster.primary(*options, schema=SCHEMA, http=True)
    standbys = [cluster.standby(primary, *options, name=name, http=True) for name in "bc"]
    cluster.session(primary, guarded=True).execute(insert_blobs("bulk", 5000, 1000))
    for node in standbys:
        node.catch_up()
        node.wait_for(lambda status: status["election"]["may_lead"], "to be able to take over")
    page = page_of(cluster, standbys[0])
    primary.kill()
    heir = wait_until(lambda: next((node for node in standbys if node.status()["writable"]), None), "an heir")
    standby, = (node for node in standbys if node is not heir)
    oracle = Oracle(cluster, heir, standby)
    # At first the page may still show the time without a primary, of which the oracle knows nothing.
    agree_until(lambda: time.monotonic() - oracle.committed[0] > PAGE_AGE, "a new page",
                oracle, standby, None, heir)
    agree_until(lambda: len(oracle.committed) > 100, "more commits", oracle, standby, page, heir)
    # The old primary lacks only what came after it.
    lost = heir.follower("a")
    assert lost["lag_bytes"] < 1 << 20
    assert lost["lag_seconds"] >= time.monotonic() - oracle.committed[0] - 2


def test_every_commit_of_a_steady_writer_is_measured(cluster):
    primary = cluster.primary(schema=SCHEMA, http=True)
    followers = [cluster.standby(primary, http=True),
                 cluster.standby(primary, "--tables", name="r", http=True),
                 cluster.standby(primary, "--delay", "1s", name="late", http=True)]
    before = [metric(node, "commit_lag_seconds_count", "total") or 0 for node in followers]
    oracle = Oracle(cluster, primary, followers[0])
    wait_until(lambda: len(oracle.committed) >= 40, "some commits")
    oracle.stop_writing()
    for node, earlier in zip(followers, before):
        node.catch_up()
        assert metric(node, "commit_lag_seconds_count", "total") - earlier == len(oracle.committed)
        stages = {each["stage"]: each for each in node.status()["commit_lag"]}
        total = stages.pop("total")
        assert sum(each["sum_seconds"] for each in stages.values()) == pytest.approx(total["sum_seconds"])
        assert 0 < total["median_seconds"] <= total["p99_seconds"]
        assert (total["median_seconds"] > 0.9) == (node.name == "late")
    assert stages["applying"]["median_seconds"] > 0.8 and stages["capture"]["sum_seconds"] > 0
    assert metric(primary, "commit_lag_seconds_count", "capture") >= len(oracle.committed)
    wait_until(lambda: any(sample["median_seconds"] > 0 for sample in json.loads(
        fetch(followers[0].http, "/history?since=1m+ago")[1])["nodes"][0]["samples"]), "the chart's samples")


def test_a_limit_below_the_pace_of_keep_alives_is_proved(cluster):
    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary, http=True)
    wait_until(lambda: standby.status()["lag_at_most_seconds"] > 0.5
               and fetch(standby.http, "/replica?lag=400ms")[0] == 200, "an idle standby to pass")
    primary.pause()
    execute(primary.db, "INSERT INTO tick(filler) VALUES (1)")
    committed = time.monotonic()
    wait_until(lambda: time.monotonic() > committed + 0.1, "the limit to pass")
    assert fetch(standby.http, "/replica?lag=100ms")[0] == 503


def test_a_check_waits_for_a_commit(cluster):
    primary = cluster.primary(schema=SCHEMA)
    standby = cluster.standby(primary, "--delay", "300ms", http=True)
    execute(primary.db, "INSERT INTO tick(filler) VALUES (1)")
    lsa = primary.cli("wait").out.strip()
    wait_until(lambda: fetch(standby.http, f"/replica?lsa={lsa}")[0] == 200, "the commit")
    assert scalar(standby.db, "SELECT count(*) FROM tick") == 1
    code, text = fetch(standby.http, "/replica?lsa=1/99999:0")
    assert code == 503 and "does not show 1/99999:0" in text
    assert fetch(standby.http, "/replica?lsa=soon")[0] == fetch(standby.http, f"/health?lsa={lsa}")[0] == 400


def test_no_follower_passes_for_a_commit_that_a_promotion_left_behind(cluster):
    primary = cluster.primary(schema=SCHEMA)
    heir = cluster.standby(primary)
    followers = [cluster.standby(heir, "--tables", name="r", http=True),
                 cluster.standby(heir, name="c", http=True)]
    kept = primary.cli("wait").out.strip()
    heir.stop()
    execute(primary.db, "INSERT INTO tick(filler) VALUES (1)")
    lost = primary.cli("wait").out.strip()
    primary.kill()
    heir.start().cli("promote", "--force")
    execute(heir.db, insert_blobs("bulk", 50, 1000))
    for node in followers:
        node.catch_up()
        wait_until(lambda: fetch(node.http, f"/replica?lsa={kept}")[0] == 200, "the kept commit")
        code, text = fetch(node.http, f"/replica?lsa={lost}")
        assert code == 503 and "abandoned" in text


def test_a_primary_that_is_still_starting_makes_no_standby_look_current(cluster):
    disk = SlowDisk(cluster)
    primary = cluster.primary(schema=SCHEMA, env=disk.env)
    standby = cluster.standby(primary, http=True)
    oracle = Oracle(cluster, primary, standby)
    primary.stop()
    wait_until(lambda: oracle.lag() > 4, "commits to pile up")
    disk.set(flush=0.4)
    primary.start(wait=False)

    def has_caught_up():
        start = time.monotonic()
        passed = fetch(standby.http, "/replica?lag=3s")[0] == 200
        least, _ = oracle.between(start, time.monotonic())
        assert least <= 3 or not passed
        return passed

    wait_until(has_caught_up, "the standby to catch up")
