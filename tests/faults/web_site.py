"""A site whose nodes run an unguarded web application behind --proxy, with clients of every proxy."""

import ctypes
import http.client
import itertools
import os
import shlex
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Callable, Optional

from harness import Cluster, Node, pages, query, wait_until
from harness.proxies import LOCAL_READS, Client, Reply
from harness.roles import follows

from .site import Site
from .web_apps import WebApp

NO_CONNECTION, BROKEN = "no connection", "broken"
# What an answer to a write promises. After any other, the write may or may not have run.
_PROMISES = {"201": "acknowledged", "503": "refused", NO_CONNECTION: "refused"}


@dataclass
class Request:
    node: Node  # Whose proxy was asked.
    title: str  # Empty for a read.
    began: float
    seconds: float
    answer: str  # An HTTP status, NO_CONNECTION or BROKEN.
    detail: str


class WebSite(Site):
    fake_clocks = False  # libfaketime does not survive a change of user.

    def __init__(self, cluster: Cluster, app: WebApp, *options: object, local_reads: bool = False,
                 sabotage: str = "", alone: bool = False) -> None:
        self.app = app
        self.requests: list[Request] = []
        self.shown: set[str] = set()
        self._local_reads = local_reads
        self._options = [*options, *LOCAL_READS * local_reads]
        self._own_reads: set[Node] = set()
        self._stopping = threading.Event()
        super().__init__(cluster, sabotage, alone)

    def _start_node(self, name: str, *options: object, **placement: Any) -> Node:
        db, address = self.cluster.folder / name / "app.db", self.cluster.address()
        db.parent.mkdir()
        command = ["env", "-u", "LD_PRELOAD", *self.app.install(db, address, first=not self.nodes)]
        options += ("--proxy", self.cluster.address(placement["host"]), "--app", address,
                    "--exec", shlex.join(map(str, command)), *self._options)
        placement["wrapper"] = [*placement["wrapper"], *self.app.wrapper]
        if self.nodes:
            return super()._start_node(name, *options, **placement)
        return self.cluster.primary(*options, name=name, **placement)

    # The clients. They are threads on a host of their own, which no fault cuts off.

    def _start_witnesses(self) -> None:
        namespace = self.network.host("clients").namespace
        self.clients = ThreadPoolExecutor(2 * len(self.nodes) + 2, initializer=_enter, initargs=(namespace, ))
        self.cluster.cleanup.enter_context(self.clients)
        self.cluster.cleanup.callback(self._stopping.set)
        first = self.nodes[0]
        wait_until(lambda: self.clients.submit(lambda: Client(first).get("/").status != 503).result(),
                   "the application to start")
        self.clients.submit(lambda: self.app.populate(Client(first))).result()
        self._loops: list[Future[None]] = [self.clients.submit(self._keep_asking, node, writes)
                                           for node in self.nodes for writes in (True, False)]
        if self._local_reads:
            self._wait(lambda: len(self._own_reads) == len(self.nodes), "every node to serve a read itself")

    def _stop_witnesses(self) -> None:
        self._stopping.set()
        for loop in self._loops:
            loop.result()

    def _keep_asking(self, node: Node, writes: bool) -> None:
        client = Client(node)
        for turn in itertools.takewhile(lambda _: not self._stopping.wait(0.03), itertools.count()):
            self.ask(client, node, f"{node}-{turn}" * writes)

    def ask(self, client: Client, node: Node, title: str = "", parameters: str = "") -> None:
        """Writes the title or, without one, reads. It tries once, and must run in `clients`."""
        began, path, answer = time.monotonic(), self.app.path + parameters, NO_CONNECTION
        try:
            if not client.connection.sock:
                client.connection.connect()
            answer = BROKEN
            reply = (client.send("POST", path, f"title={title}", self.app.write_headers).receive() if title
                     else client.get(path))
            answer, detail = str(reply.status), repr(reply.body[:200])
            if reply.status == 200:
                self._note_read(node, reply)
        except (OSError, http.client.HTTPException) as error:
            client.connection.close()
            detail = repr(error)
        self.requests.append(Request(node, title, began, time.monotonic() - began, answer, detail))

    def _note_read(self, node: Node, reply: Reply) -> None:
        self.shown.update([entry["title"] for entry in reply.json()])
        if reply.node == node.name:
            self._own_reads.add(node)

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        """Ends early with the error of a client that has died."""
        wait_until(lambda: any(loop.result() for loop in self._loops if loop.done()) or condition(), what)

    # What they saw.

    def outcomes(self, node: Node, kind: str) -> dict[str, float]:
        """When each write through this node's proxy with this outcome began, by its title."""
        return {each.title: each.began for each in self.requests
                if each.node is node and each.title and _PROMISES.get(each.answer, "unknown") == kind}

    def wait_served(self, *nodes: Node) -> None:
        """Waits until a new write has succeeded through each of these nodes' proxies."""
        since = time.monotonic()
        self._wait(lambda: all(max(self.outcomes(node, "acknowledged").values(), default=0) > since
                               for node in nodes), f"a write through each of {nodes}")

    def wait_write(self, among: list[Node]) -> Node:
        """Every proxy takes writes, so only the status tells which node made them."""
        def writable() -> Optional[Node]:
            return next((node for node in among if (node.try_status() or {}).get("writable")), None)

        primary = wait_until(writable, f"one of {among} to take writes")
        self.wait_served(primary)
        return primary

    def failed(self) -> list[Request]:
        return [each for each in self.requests if each.answer not in ("200", "201")]

    def check(self) -> dict[str, int]:
        counts = super().check()
        answers = Counter(f"{'POST' if each.title else 'GET'} {each.answer}" for each in self.requests)
        print(", ".join(f"{count} {answer}" for answer, count in sorted(answers.items())),
              f"(the slowest took {max(each.seconds for each in self.requests):.1f} s)", file=sys.stderr)
        assert self.shown, "no read showed anything"
        return counts

    def _titles(self, primary: Node) -> Counter[str]:
        return Counter(title for title, in query(primary.db, self.app.titles))

    def _present(self, primary: Node) -> set[str]:
        return set(self._titles(primary))

    def _other_findings(self, primary: Node) -> dict[str, set[str]]:
        titles = self._titles(primary)
        return {"commits that replies showed are missing": self.shown - set(titles),
                "requests ran twice": {title for title, count in titles.items() if count > 1}}

    def _settle(self, primary: Node) -> None:
        """An application may go on committing by itself, so the copies need only be equal at some moment."""
        for node in self.others(primary):
            follows(node, primary)
            wait_until(lambda: pages(node.db) == pages(primary.db), f"{node} to equal {primary}")


def _enter(namespace: str) -> None:
    """Moves the calling thread into a network namespace."""
    with open(f"/run/netns/{namespace}") as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
