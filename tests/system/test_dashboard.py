"""The dashboard, in a real browser."""

from harness import BANK, bank, execute, wait_until
from harness.database import quote
from harness.web import browser

HOSTILE = "<img src=x onerror=window.hacked=1>\"'`&amp;"
LAG = """return Math.max(0, ...Object.values(Chart.instances).slice(0, 1).flatMap(
    (chart) => chart.data.datasets.map(({data}) => data.at(-1)?.y ?? 0)))"""


def text(page, element):
    return page.execute_script("return document.getElementById(arguments[0]).innerText", element)


def test_lag_rises_and_falls_and_staleness_is_said(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary, http=True)
    cluster.bank_writer(primary, pause=0.02)
    page = browser(cluster)
    page.get(f"http://{primary.http}/")
    wait_until(lambda: "All is well" in text(page, "verdict"), "a healthy cluster")
    assert "follows a" in text(page, "nodes") and "Restorable from" in text(page, "storage")

    standby.stop()
    wait_until(lambda: page.execute_script(LAG) > 2, "the lag to rise")
    assert "b does not answer" in text(page, "verdict")
    standby.start()
    wait_until(lambda: page.execute_script(LAG) < 1 and "All is well" in text(page, "verdict"),
               "the lag to fall")
    assert page.get_log("browser") == []
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert all(name.startswith(f"http://{primary.http}/") for name in loaded)

    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                         dict(width=375, height=700, deviceScaleFactor=1, mobile=True))
    wait_until(lambda: page.execute_script("return document.documentElement.scrollWidth") <= 375,
               "it to fit a phone")
    primary.kill()
    wait_until(lambda: "stale" in text(page, "stale"), "the page to say that it is stale")
    page.get(f"http://{standby.http}/")
    wait_until(lambda: "No primary answers" in text(page, "verdict"), "the standby's view")


def test_hostile_names_stay_text(cluster):
    primary = cluster.primary("--database", f"db{HOSTILE}", name=f"a{HOSTILE}", schema=BANK, http=True)
    execute(primary.db,
            f"CREATE TABLE {quote('t' + HOSTILE)}(x); INSERT INTO {quote('t' + HOSTILE)} VALUES (1)")
    replica = cluster.standby(primary, "--tables", name=f"r{HOSTILE}")
    bank.transfer(primary.db, "one")
    replica.catch_up()
    execute(replica.db, f"DELETE FROM {quote('t' + HOSTILE)}")
    execute(primary.db, f"DELETE FROM {quote('t' + HOSTILE)}")
    page = browser(cluster)
    page.get(f"http://{primary.http}/")
    wait_until(lambda: "t<img src=x" in text(page, "verdict"), "the replica's problem")
    assert f"a{HOSTILE}" in text(page, "nodes") and f"db{HOSTILE}" in page.title
    assert f"r{HOSTILE}" in text(page, "tables") and f"t{HOSTILE}".lower() in text(page, "tables")
    assert page.execute_script("return [window.hacked, document.querySelectorAll('main img').length]") == [
        None, 0
    ]
