"""Asking a daemon's HTTP port, and looking at it in a browser."""

import os
import shutil
import unittest
import urllib.error
import urllib.request
from typing import Any, Optional

from .cluster import Cluster
from .settings import PATIENCE
from .waiting import wait_until

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address: object, path: str, method: str = "GET") -> tuple[int, str]:
    """The status and the body; status 0 if nothing answers."""
    try:
        with _OPENER.open(urllib.request.Request(f"http://{address}{path}", method=method),
                          timeout=PATIENCE) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def browser(cluster: Cluster) -> Any:
    """A headless Chromium that lasts as long as the cluster."""
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    driver = shutil.which("chromedriver")
    if not driver:
        raise unittest.SkipTest("chromium-driver is not installed")
    options = webdriver.ChromeOptions()
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "window-size=1280,1000",
                 *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    page = webdriver.Chrome(service=Service(driver), options=options)
    cluster.cleanup.callback(page.quit)
    return page


# Whatever sticks out of the screen or is cut off, and each short word that lies on two lines.
_LAYOUT_FAULTS = r"""
const faults = [];
for (const element of document.body.querySelectorAll("*")) {
  if (!element.checkVisibility() || element.matches(".strip, .strip *, .bar, .bar *, input")) continue;
  if (element.getBoundingClientRect().right > arguments[0] + 1 ||
      (element.clientWidth && element.scrollWidth > element.clientWidth + 1))
    faults.push(`too wide: ${element.tagName} ${element.textContent.slice(0, 40)}`);
}
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
while (texts.nextNode()) {
  const text = texts.currentNode;
  for (const word of text.data.matchAll(text.parentElement.closest("code") ? /\S+/g : /[\w.:]+/g)) {
    range.setStart(text, word.index);
    range.setEnd(text, word.index + word[0].length);
    const lines = new Set([...range.getClientRects()].map(({top}) => top));
    if (word[0].length < 30 && lines.size > 1) faults.push(`broken: ${word[0]}`);
  }
}
return faults;
"""


class Dashboard:
    """The page, as its user handles it. Elements are named by CSS selectors."""

    def __init__(self, cluster: Cluster) -> None:
        self.driver = browser(cluster)
        self.width = 1280

    def open(self, address: object, query: str = "") -> None:
        self.driver.get(f"http://{address}/{query}")

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    @property
    def query(self) -> dict[str, str]:
        return dict(self.run("return [...new URLSearchParams(location.search)]"))

    def texts(self, selector: str) -> list[str]:
        """Of the matching elements that can be seen."""
        found = self.run("""return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility({opacityProperty: true}))
            .map((each) => each.value || each.innerText)""", selector)
        return [text.replace("\xa0", " ") for text in found]

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def wait_text(self, selector: str, *words: str) -> str:
        def shown() -> Optional[str]:
            text = self.text(selector)
            return text if all(word in text for word in words) else None

        try:
            return wait_until(shown, f"{words} in {selector}")
        except AssertionError as error:
            error.add_note(f"the page says: {self.text('body')}\nits errors: {self.errors()}")
            raise

    def lag(self, follower: str) -> Optional[float]:
        """The seconds that it shows for a follower; None if it shows none."""
        seconds = self.run("""return [...document.querySelectorAll("[data-lag-of]")]
            .find(({dataset}) => dataset.lagOf === arguments[0])?.dataset.seconds""", follower)
        return None if seconds is None else float(seconds)

    def line(self, chart: str, label: str) -> list[Optional[float]]:
        """The values of one line of the chart with that title; None in its gaps."""
        return list(self.run("""return Object.values(Chart.instances)
            .find(({canvas}) => canvas.ariaLabel?.startsWith(`${arguments[0]}:`))
            ?.data.datasets.find(({label}) => label === arguments[1])?.data.map(({value}) => value) ?? []""",
                             chart, label))

    def find(self, selector: str, text: str = "") -> Any:
        """Waits for the first visible match that has the text."""
        return wait_until(lambda: self.run("""return [...document.querySelectorAll(arguments[0])].find(
            (each) => each.checkVisibility({opacityProperty: true}) &&
                      each.textContent.includes(arguments[1]))""", selector, text), f"{selector} {text!r}")

    def click(self, selector: str, text: str = "") -> None:
        self.find(selector, text).click()

    def drag(self, selector: str, pixels: int) -> None:
        """From the element's middle to the right."""
        from selenium.webdriver import ActionChains

        element = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        ActionChains(self.driver).drag_and_drop_by_offset(element, pixels, 0).perform()

    def press(self, *keys: str) -> None:
        self.driver.switch_to.active_element.send_keys(*keys)

    def tab_to(self, selector: str, text: str = "") -> None:
        """Presses Tab until the element has the focus, which must show."""
        from selenium.webdriver import ActionChains

        element = self.find(selector, text)
        for _ in range(100):
            ActionChains(self.driver, duration=0).send_keys("\t").perform()
            if self.driver.switch_to.active_element == element:
                assert element.value_of_css_property("outline-style") != "none"
                return
        raise AssertionError(f"Tab does not reach {selector} {text!r}")

    def selection(self) -> str:
        return str(self.run("return getSelection().toString()"))

    def use_phone(self) -> None:
        self.width = 390
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    dict(width=self.width, height=844, deviceScaleFactor=1, mobile=True))

    def use_dark_mode(self) -> None:
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    dict(features=[dict(name="prefers-color-scheme", value="dark")]))

    def use_zone(self, name: str) -> None:
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", dict(timezoneId=name))

    def layout_faults(self) -> list[str]:
        return list(self.run(_LAYOUT_FAULTS, self.width))

    def errors(self) -> list[str]:
        """What scripts threw or the security policy refused since the last call, less failed requests."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]
