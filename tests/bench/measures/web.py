"""What the proxy adds to a request, and how long it holds one in a switchover."""

import shlex
import time
from typing import Any, Callable, Optional

from harness import Process, scalar, wait_until
from harness.proxies import wait_proxy
from harness.web import fetch

from ..run import Case, Figures, Run, measure
from ..systems.redoubt import Redoubt
from ..systems.site import DRIVER
from ..usage import cpu_seconds

_HAPROXY = """
defaults
    mode http
    option forwardfor
    http-reuse always
    timeout connect 2s
    timeout client 30s
    timeout server 30s
listen web
    bind {proxy}
    server app {app}
"""


class WebNode:
    """A node under --sync with a proxy. Its application is the driver's, without the guard."""

    def __init__(self, run: Run, primary: Optional["WebNode"] = None) -> None:
        self.proxy, self.app = run.cluster.address(), run.cluster.address()
        self.site: Redoubt = primary.site.unseeded("--sync") if primary else Redoubt(run, "--sync")
        self.site.node.options += ["--proxy", self.proxy, "--app", self.app, "--exec",
                                   shlex.join(["env", "-u", "LD_PRELOAD", *self.command(self.app)])]
        if not primary:
            self.site.generate()
        self.site.start()
        self.site.node.wait_for(lambda status: status["role"], "to start")
        if primary:
            wait_proxy(self.site.node, destination=primary.site.remote)
            wait_proxy(primary.site.node, destination="application")
            self.site.node.wait_healthy()

    def command(self, address: str) -> list[str]:
        return [str(DRIVER), "web-app", _port(address), self.site.writer]

    def load(self, address: str, seconds: float, action: Optional[Callable[[], object]] = None,
             **options: Any) -> Figures:
        """Checks that each POST has made one row."""
        before = scalar(self.site.path, "SELECT count(*) FROM marks")
        figures = self.site.drive("web-load", _port(address), action=action, seconds=seconds,
                                  ready=int(bool(action)), **options)
        self.site.node.catch_up()
        made = scalar(self.site.path, "SELECT count(*) FROM marks") - before
        assert made == figures["requests"] * (options.get("method") == "POST")
        return figures


def _port(address: str) -> str:
    return address.split(":")[1]


def _wait_answer(address: str) -> None:
    wait_until(lambda: fetch(address, "/")[0] == 200, f"{address} to answer")


@measure(read="Added to a read, ms", rate="Reads/s, 32 clients", cpu="CPU a read, µs",
         write="Added to a write under the guard, ms")
def proxy(run: Run) -> None:
    """the proxy beside HAProxy, in front of an application that does almost nothing"""
    primary = WebNode(run)
    standby = WebNode(run, primary)
    guarded, balancer = run.cluster.address(), run.cluster.address()
    run.cluster.spawn([*primary.site.wrapper, *primary.command(guarded)])
    configuration = run.cluster.folder / "haproxy.cfg"
    configuration.write_text(_HAPROXY.format(proxy=balancer, app=guarded))
    haproxy = run.cluster.spawn(["haproxy", "-db", "-n", "1000", "-f", configuration])
    _wait_answer(guarded)
    _wait_answer(balancer)

    def added(address: str, method: str) -> float:
        direct, proxied = (primary.load(each, run.sizes.seconds, method=method)
                           for each in (guarded, address))
        return proxied["latency_median"] - direct["latency_median"]

    def trials(address: str, *processes: Process) -> Case:
        while True:
            before = sum(map(cpu_seconds, processes))
            busy = primary.load(address, run.sizes.seconds, clients=32)
            cpu = (sum(map(cpu_seconds, processes)) - before) / busy["requests"] * 1e6
            yield {"rate": busy["rate"], "cpu": cpu, "read": added(address, "GET"),
                   "write": added(address, "POST")}

    daemons = [node.site.node.process for node in (primary, standby)]
    run.interleave({"redoubt": trials(primary.proxy, daemons[0]), "HAProxy": trials(balancer, haproxy),
                    "redoubt, through the standby": trials(standby.proxy, *daemons)})


@measure(pause="Longest request, ms", restart="The application's own restart, ms", excess="Difference, ms")
def proxy_switchover(run: Run) -> None:
    """a switchover under a client that writes through the proxy"""
    def own_restart(node: WebNode) -> float:
        address = run.cluster.address()
        process = run.cluster.spawn(node.command(address))
        _wait_answer(address)
        start = time.monotonic()
        process.stop()
        process = run.cluster.spawn(node.command(address))
        while fetch(address, "/")[0] != 200:
            assert process.running, process.log()
            time.sleep(0.001)
        seconds = time.monotonic() - start
        process.stop()
        return seconds * 1000

    def trials() -> Case:
        old = WebNode(run)
        new = WebNode(run, old)
        while True:
            figures = new.load(old.proxy, 1, lambda: new.site.node.cli("promote"), method="POST")
            old, new = new, old
            restart = own_restart(old)
            yield {"pause": figures["latency_worst"], "restart": restart,
                   "excess": figures["latency_worst"] - restart}

    run.interleave({"redoubt": trials()}, 3 * run.sizes.repeats - 2)
