"""How the HTTP port and the dashboard stand up to many clients and many databases."""

import resource
import socket
import time
from contextlib import ExitStack

from harness import wait_until
from harness.groups import GroupNode, group_node
from harness.web import browser, fetch

from ..run import Case, Run, counted, measure

_MOST_DATABASES = 1500  # What a limit of 20,000 descriptors allows.


def _milliseconds(node: GroupNode, path: str) -> float:
    start = time.monotonic()
    code, body = fetch(node.http, path)
    assert code == 200, body
    return (time.monotonic() - start) * 1e3


def _served(run: Run, count: int) -> GroupNode:
    node = group_node(run.cluster, run.name("node"), ["first"])
    node.http = run.cluster.address()
    node.databases = {f"db{number}": {"create": True} for number in range(count)}
    node.start(wait=False)
    wait_until(lambda: fetch(node.http, "/primary")[0] == 200, "every database to start", 600)
    return node


@measure(health="`/health`, worst of 20, ms", metrics="`/metrics`, ms", page="The page, ms")
def http(run: Run) -> None:
    """the HTTP port beside 1,000 idle connections, with one database and with 1,500"""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    many = min(10 * run.sizes.idle_databases, _MOST_DATABASES)
    page = browser(run.cluster)

    def trials(count: int) -> Case:
        node = _served(run, count)
        host, port = str(node.http).split(":")
        while True:
            with ExitStack() as idle:
                for _ in range(1000):
                    idle.enter_context(socket.create_connection((host, int(port))))
                figures = {"health": max(_milliseconds(node, "/health") for _ in range(20)),
                           "metrics": _milliseconds(node, "/metrics")}
                start = time.monotonic()
                page.get(f"http://{node.http}/")
                while "All is well" not in page.execute_script("return document.body.innerText"):
                    assert time.monotonic() < start + 60, "the page does not say that all is well"
                figures["page"] = (time.monotonic() - start) * 1e3
                page.get("about:blank")
            yield figures

    run.interleave({counted(count, "database"): trials(count) for count in (1, many)})
