"""Asking a daemon's HTTP port, and looking at it in a browser."""

import os
import shutil
import unittest
import urllib.error
import urllib.request
from typing import Any

from .cluster import Cluster
from .settings import PATIENCE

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
