"""The dashboard, in a real browser."""

import json
import re
import shlex
from datetime import datetime, timedelta, timezone

import pytest
from selenium.webdriver import Keys

from harness import BANK, bank, execute, wait_until
from harness.database import quote
from harness.etcd import Etcd
from harness.groups import group_node
from harness.web import Dashboard, fetch

HOSTILE = "<img src=x onerror=window.hacked=1>\"'`&amp;"
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


@pytest.fixture
def page(cluster):
    dashboard = Dashboard(cluster)
    yield dashboard
    assert dashboard.errors() == []


def serve_many(cluster, names, groups=None):
    node = group_node(cluster, "a", names)
    node.http = cluster.address()
    for name, group in (groups or {}).items():
        node.databases[name]["group"] = group
    node.start().wait_all(lambda status: status["writable"], "to take writes")
    return node


def assert_fits(page):
    try:
        wait_until(lambda: not page.layout_faults(), "the page to fit")
    except AssertionError:
        assert page.layout_faults() == []


def peak(values):
    return max((value for value in values if value is not None), default=0)


def test_a_small_lag_shows_and_an_outage_outlasts_restarts(cluster, page):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary, http=True)
    cluster.bank_writer(primary, pause=0.05)
    page.open(primary.http, "?span=2m")
    page.wait_text("#verdict", "All is well")
    page.wait_text("#lag figure", "Lag of b", "Last minute: median", "capture", "shipping", "applying")
    wait_until(lambda: len([value for value in page.line("Lag of b", "median") if value]) >= 2, "a line")
    assert 0 not in page.line("Lag of b", "median") and peak(page.line("Capture lag of a", "p99")) > 0
    assert peak(page.line("Commits a second", "a")) > 1 and peak(page.line("Size of the -wal file", "a")) > 0
    assert "follows a" in page.text("#nodes") and page.driver.title == "app on a · redoubt"
    loaded = page.run("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert all(name.startswith(f"http://{primary.http}/") for name in loaded)

    standby.stop()
    page.wait_text("#verdict", "b does not answer")
    page.wait_text("[data-health-of=b]", "unknown")
    wait_until(lambda: (page.lag("b") or 0) > 5, "the lag to rise")
    assert page.driver.title.startswith("⚠")
    primary.stop()
    page.wait_text("#stale", "stale")
    assert page.driver.title.startswith("⚠ No answer") and "is well" not in page.text("#verdict")
    page.driver.get("about:blank")
    primary.start()
    standby.start().catch_up()

    page.open(standby.http)
    page.wait_text("#verdict", "All is well")
    page.wait_text("#earlier", "b was not running for")
    page.wait_text("#events", "follower-lost", "stop", "start")
    assert page.texts("[data-health-of=b] .down") and peak(page.line("Lag of b", "worst")) > 3
    assert page.run("return sessionStorage.length + localStorage.length") == 0

    # A fixed range, by keyboard and by mouse, is a link.
    page.tab_to("#range a", "2 min")
    page.press(Keys.ENTER)
    assert page.query == {"span": "2m"}
    wait_until(lambda: re.search(r"\d-+\d", "".join(
        "-" if rate is None else "1" for rate in page.line("Commits a second", "b"))), "a gap, and not 0")
    page.tab_to("#range a", "Freeze")
    page.press(Keys.ENTER)
    frozen = page.query
    page.wait_text("#range", "fixed")
    page.drag("#lag canvas", 100)
    assert frozen["from"] < page.query["from"] < page.query["to"] < frozen["to"]
    page.wait_text("#events", "None.")
    page.driver.back()
    page.click("#events li:has(.badge.bad) a")
    assert page.query != frozen
    page.open(primary.http, page.run("return location.search"))
    page.wait_text("#earlier", "In the chosen range", "b was not running")
    page.click("#range a", "7 d")
    page.wait_text("#earlier", "In the last 7 d")
    tomorrow = datetime.now(timezone.utc) + timedelta(days=1)
    page.open(primary.http, f"?from={frozen['from']}&to={tomorrow:%FT%T}+00:00")
    page.wait_text("#range", "fixed")
    page.wait_text("[data-health-of=b]", "not running for")
    assert re.search(r"not running for [\d.]+ s", page.text("[data-health-of=b]")), "the future is no outage"
    page.open(primary.http, "?from=yesterday")
    page.wait_text("#range", "not a range", "moving")


def test_one_broken_database_of_thirty_is_seen_from_every_view(cluster, page):
    names = ["billing", "orders", *(f"tenant{number}" for number in range(28))]
    node = serve_many(cluster, names, {"billing": "shop", "orders": "shop"})
    page.open(node.http)
    page.wait_text("#verdict", "All is well", "All 30 databases")
    assert page.texts("#rows h4") == ["Group shop", "In no group"]
    node.path("tenant17").unlink()
    page.wait_text("#verdict", "1 of 30 databases has a problem", "tenant17")
    assert page.texts(".row > a")[0] == "tenant17" and page.driver.title.startswith("⚠ 1 of 30")

    page.tab_to("#search")
    page.press("shop")
    assert page.texts(".row > a") == ["billing", "orders"] and page.query == {"q": "shop"}
    page.click(".row > a", "orders")
    verdict = page.wait_text("#verdict", "orders is well", "1 other database has a problem", "tenant17")
    assert "All is well" not in verdict and page.driver.title.startswith("⚠ orders")
    assert page.text("#database") == "orders"
    page.driver.back()
    page.wait_text("#found", "2 of 30")
    assert page.text("#search") == "shop"
    page.driver.forward()
    page.wait_text("#verdict", "orders is well")

    page.open(node.http, "?database=billing")
    page.wait_text("#verdict", "billing is well", "tenant17")
    page.tab_to("#database")
    page.press("ten", Keys.DOWN, Keys.ESCAPE)
    assert page.text("#database") == "billing"
    page.press("tenant2", Keys.DOWN, Keys.DOWN, Keys.UP)
    assert page.query == {"database": "billing"} and page.text("[aria-selected=true]") == "tenant20"
    page.press(Keys.ENTER)
    page.wait_text("#verdict", "tenant20 is well")
    page.click("#database")
    page.click("[role=option]", "tenant17")
    page.wait_text("#verdict", "a has a problem")
    assert page.text("#database") == "tenant17"

    page.use_phone()
    assert_fits(page)
    page.click("#verdict code")
    assert page.selection() == f"redoubt restore --in-place {node.path('tenant17')}"
    page.open(node.http, "?database=biling")
    page.wait_text("#verdict", "no database named “biling”", "Did you mean billing", "1 of 30")
    assert page.text("#stale") == ""
    page.click("#verdict a", "See all databases")
    page.wait_text("#rows", "With problems: 1", "Healthy: 29")
    assert_fits(page)


def test_thousands_of_databases_come_a_page_at_a_time(cluster, page):
    node = serve_many(cluster, ["one", "two"])
    overview = json.loads(fetch(node.http, "/overview")[1])
    overview["databases"] = [overview["databases"][0] | {"name": f"tenant{n}"} for n in range(4000)]
    overview["databases"][3210]["notices"] = [dict(kind="bad", title="a has a problem", text="")]
    page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", dict(
        source=f"window.fetch = async () => new Response({json.dumps(json.dumps(overview))})"))
    page.open(node.http)
    page.wait_text("#verdict", "1 of 4,000 databases")
    assert page.texts(".row > a")[:2] == ["tenant3210", "tenant0"] and len(page.texts(".row")) == 100
    page.click("#rows a", "Next")
    assert page.query == {"page": "2"} and page.texts(".row > a")[0] == "tenant99"
    page.click("#search")
    page.press("3999")
    assert page.texts(".row > a") == ["tenant3999"]
    page.click("#database")
    page.wait_text("#choices", "3,950 more")


def test_times_can_be_pasted_and_disks_are_counted_in_full(cluster, page):
    primary = cluster.primary(schema=BANK, http=True)
    replica = cluster.standby(primary, "--tables", name="reports")
    primary.wait_for(lambda status: status["storage"]["restorable_from"], "to take a snapshot")
    bank.transfer(primary.db, "last")
    replica.catch_up()
    (primary.data_dir / "history").mkdir(exist_ok=True)
    (primary.data_dir / "history" / "old").write_bytes(bytes(3 << 20))
    for zone, offset in [("Asia/Kolkata", r"\+05:30"), ("America/Phoenix", "-07:00"), ("UTC", "UTC")]:
        page.use_zone(zone)
        page.open(primary.http)
        page.wait_text("#events", "start")
        assert all(re.fullmatch(rf"{TIME}(\.\d+)? {offset}", time) for time in page.texts("time"))
        page.click("#storage time")
        assert bank.tokens(cluster.restore(primary, "--to-time", page.selection())) == set()
        page.press(Keys.TAB)
        assert bank.tokens(cluster.restore(primary, "--to-time", page.selection())) == {"last"}

    page.wait_text("#storage [data-key=a]", "history 3 MiB", "other")
    assert re.search(r"database [\d.]+ KiB", page.text("#storage [data-key=reports]"))
    page.use_phone()
    assert_fits(page)


def test_an_old_primary_is_not_behind_by_the_whole_log(cluster, page):
    old = cluster.primary(schema=BANK)
    new = cluster.standby(old, http=True)
    cluster.bank_writer(old, count=20, memo_bytes=100_000).finish()
    new.catch_up()
    old.kill()
    page.open(new.http)
    page.wait_text("#verdict", "No primary answers")
    wait_until(lambda: page.lag("b") != 0, "a standby with no primary not to claim that it is current")
    new.cli("promote", "--force")
    page.wait_text("#events", "promotion")
    caption = page.wait_text("#lag", "Capture lag of b", "Lag of a", "behind")
    assert "MiB" not in caption


def test_failover_is_green_only_while_a_standby_could_take_over(cluster, page):
    etcd = Etcd(cluster)
    primary = cluster.primary(*etcd.options(), "--min-in-sync", 0, schema=BANK, http=True)
    page.use_phone()
    page.use_dark_mode()
    page.open(primary.http)
    page.wait_text("#election .badge.bad", "no standby can take over")
    cluster.standby(primary, *etcd.options())
    page.wait_text("#election .badge.good", "on")
    assert page.run("return getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 26)"
    assert_fits(page)
    etcd.kill()
    page.wait_text("#election .badge.bad", "no node reaches etcd")
    page.wait_text("#verdict .bad", "etcd")
    assert not page.texts("#election .good, #verdict .good") and "holds" not in page.text("#election .title")
    assert_fits(page)


def test_advice_copied_on_a_phone_works(cluster, page):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary)
    replica = cluster.standby(standby, "--tables", name="reports")
    page.use_phone()
    page.open(primary.http)
    page.wait_text("#nodes", "follows b")
    replica.stop()
    page.wait_text("#verdict", "reports does not answer", "forget")
    assert_fits(page)
    page.click("#verdict code")
    command = page.selection()
    assert command == f"redoubt forget reports --node {standby.address} --database app --key {cluster.key}"
    cluster.redoubt(*shlex.split(command)[1:])
    page.wait_text("#verdict", "All is well")


def test_hostile_names_stay_text(cluster, page):
    def assert_harmless():
        assert page.run("return [window.hacked, document.querySelectorAll('img').length]") == [None, 1]

    database, table = f"db{HOSTILE}", quote(f"t{HOSTILE}")
    primary = group_node(cluster, "a", ["plain", "odd"])
    primary.name, primary.http = f"a{HOSTILE}", cluster.address()
    primary.databases["odd"] = {"name": database, "group": f"g{HOSTILE}"}
    execute(primary.path("odd"), f"CREATE TABLE {table}(x); INSERT INTO {table} VALUES (1)")
    primary.start()
    replica = cluster.standby(primary, "--tables", "--database", database, name=f"r{HOSTILE}")
    execute(replica.db, f"DELETE FROM {table}")
    execute(primary.path("odd"), f"DELETE FROM {table}")
    page.open(primary.http)
    page.wait_text("#rows", database, f"g{HOSTILE}", f"r{HOSTILE}", "t<img src=x")
    page.click("#database")
    page.wait_text("#choices", database)
    assert_harmless()

    page.click("[role=option]", database)
    page.wait_text("#verdict", "t<img src=x")
    page.wait_text("#events", f"r{HOSTILE}", "t<img src=x")
    assert f"a{HOSTILE}" in page.text("#nodes") and database in page.driver.title
    assert f"r{HOSTILE}" in page.text("#tables") and f"t{HOSTILE}".lower() in page.text("#tables")
    assert_harmless()
    page.open(primary.http, page.run("return location.search") + "x")
    page.wait_text("#verdict", f"“{database}x”", f"Did you mean {database}")
    assert_harmless()
