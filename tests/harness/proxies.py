"""Nodes that run `web_app` behind --proxy, and its clients."""

import http.client
import itertools
import json
import select
import shlex
import socket
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Mapping, Optional, Sequence, Union

from .cluster import Cluster
from .node import Node
from .roles import wait_in_sync
from .settings import PATIENCE
from .waiting import wait_until

NOTES = "CREATE TABLE note(text TEXT UNIQUE)"
LOCAL_READS = ("--proxy-reads", "local", "--exec-on", "always")


def app_command(address: str, *paths: Path, guarded: bool = False) -> str:
    """Unless `guarded`, it stands for a program that the guard cannot enter."""
    words = [sys.executable, "-I", "-S", Path(__file__).with_name("web_app.py"), address, *paths]
    return ("" if guarded else "env -u LD_PRELOAD ") + shlex.join(map(str, words))


def proxy_options(cluster: Cluster, guarded: bool = False) -> list[object]:
    app = cluster.address()
    return ["--proxy", cluster.address(), "--app", app, "--exec", app_command(app, guarded=guarded)]


def option_of(node: Node, name: str) -> str:
    return node.options[node.options.index(name) + 1]


def proxy_status(node: Node) -> dict[str, Any]:
    result = node.cli("status", "--json", code=None)
    return dict(result.json()["proxy"]) if result.out else {}


def wait_proxy(node: Node, **wanted: object) -> None:
    wait_until(lambda: wanted.items() <= proxy_status(node).items(), f"the proxy of {node} to have {wanted}")


def web_nodes(cluster: Cluster, names: str, *options: object, guarded: bool = False,
              **placement: Any) -> list[Node]:
    """A primary and its standbys, each named by a letter, once every proxy serves."""
    first = cluster.primary(*proxy_options(cluster, guarded), *options, schema=NOTES, name=names[0],
                            **placement)
    rest = [cluster.standby(first, *proxy_options(cluster, guarded), *options, name=name, **placement)
            for name in names[1:]]
    if first.status()["sync"]:
        wait_in_sync(first, *rest)
    wait_proxy(first, destination="application")
    for node in rest:
        wait_proxy(node, destination=first.address)
    return [first, *rest]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def node(self) -> str:
        return str(self.headers["X-Node"])

    def json(self) -> Any:
        assert self.status in (200, 201), self
        return json.loads(self.body)


def address_of(place: Union[Node, str]) -> tuple[str, int]:
    host, port = (place if isinstance(place, str) else option_of(place, "--proxy")).split(":")
    return host, int(port)


class Client:
    """One connection, which is kept if it can be, and the proxy's cookie. It never tries a request twice."""

    def __init__(self, place: Union[Node, str], cookie: str = "") -> None:
        self.connection = http.client.HTTPConnection(*address_of(place), timeout=PATIENCE)
        self.cookie = cookie

    def __del__(self) -> None:
        self.connection.close()

    def send(self, method: str, path: str, body: Union[None, str, Iterable[bytes]] = None,
             headers: Optional[Mapping[str, str]] = None) -> "Client":
        cookie = {"Cookie": self.cookie} if self.cookie else {}
        self.connection.request(method, path, body, {**cookie, **(headers or {})})
        return self

    def receive(self) -> Reply:
        reply = self.connection.getresponse()
        self.cookie = reply.getheader("Set-Cookie", self.cookie).split(";")[0]
        return Reply(reply.status, reply.headers, reply.read())

    def get(self, path: str, **headers: str) -> Reply:
        return self.send("GET", path, None, headers).receive()

    def post(self, text: str, path: str = "/notes") -> Reply:
        return self.send("POST", path, text).receive()

    def has_answer(self, within: float = 0) -> bool:
        return has_bytes(self.connection.sock, within)


def connect(place: Union[Node, str]) -> socket.socket:
    return socket.create_connection(address_of(place), PATIENCE)


def has_bytes(connection: socket.socket, within: float = 0) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    return bool(watch.poll(within * 1000))


def read_until(connection: socket.socket, end: bytes = b"") -> bytes:
    """With no `end`, until the connection's."""
    seen = b""
    while not (end and end in seen) and (part := connection.recv(65536)):
        seen += part
    return seen


def exchange(place: Union[Node, str], request: bytes) -> bytes:
    with connect(place) as connection:
        connection.sendall(request)
        return read_until(connection)


class Load:
    """In a `with`, clients that each write a note at one place and read it back at another."""

    def __init__(self, places: Sequence[Union[Node, str]], clients: int = 4) -> None:
        self.written: list[str] = []
        self.failures: list[str] = []
        self._places = places
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(number, )) for number in range(clients)]

    def __enter__(self) -> "Load":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def advance(self, count: int = 10) -> None:
        goal = len(self.written) + count
        wait_until(lambda: len(self.written) >= goal or self.failures, f"{count} more notes")
        assert not self.failures

    def _run(self, number: int) -> None:
        clients = [Client(place) for place in self._places]
        for turn in itertools.takewhile(lambda _: not self._stopping.wait(0.002), itertools.count()):
            writer, reader = (clients[(number + step) % len(clients)] for step in (turn, turn // 2))
            text = f"{number}-{turn}"
            try:
                reply = writer.post(text)
                assert reply.status == 201, reply
                self.written.append(text)
                reader.cookie = writer.cookie
                assert reader.get(f"/notes?text={text}").json() == [text], "a stale read"
            except (AssertionError, OSError, http.client.HTTPException) as error:
                self.failures.append(f"{text}: {error!r}")
                return
