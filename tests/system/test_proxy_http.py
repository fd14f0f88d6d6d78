"""--proxy as an HTTP proxy: what it passes on, what it refuses, and its limits."""

import hashlib
import http.client
import itertools
import os
import random
import signal
import socket
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import Cluster, rounds, wait_until
from harness.proxies import (NOTES, Client, connect, exchange, has_bytes, option_of, proxy_options,
                             read_until, wait_proxy, web_nodes)
from harness.settings import TSAN
from harness.web import browser, fetch
from harness.web_app import BLOCK


@pytest.fixture(scope="module")
def nodes():
    with Cluster() as cluster:
        yield web_nodes(cluster, "ab", "--sync", http=True)


@pytest.fixture(params=["primary", "standby"])
def node(request, nodes):
    """Whatever holds for the primary's proxy must hold for one that forwards to it."""
    return nodes[request.param == "standby"]


def headers_of(reply):
    return [(name.lower(), value) for name, value in reply.json()["headers"]]


def test_requests_share_a_connection_and_may_be_pipelined(node):
    client = Client(node)
    assert client.get("/echo").node == "a"
    connection = client.connection.sock
    assert client.send("HEAD", "/blocks?count=2").receive().headers["Content-Length"] == str(2 * len(BLOCK))
    assert client.get("/blocks?count=2&unsized=1").body == 2 * BLOCK
    assert client.get("/missing").status == 404
    assert client.connection.sock is connection

    replies = exchange(node, b"POST /echo HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n\r\nabc\r\n"
                             b"GET /missing HTTP/1.1\r\nHost: x\r\n\r\n"
                             b"GET /echo HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
    assert [part[:3] for part in replies.split(b"HTTP/1.1 ")[1:]] == [b"200", b"404", b"200"]
    assert b'"size": 3' in replies


def test_an_old_client_gets_no_chunks(node):
    head, body = exchange(node, b"GET /blocks?count=1&unsized=1 HTTP/1.0\r\n\r\n").split(b"\r\n\r\n", 1)
    assert body == BLOCK and b"chunked" not in head


def test_bodies_arrive_whole_however_they_are_cut(node):
    chance = random.Random(1)
    for size, chunked in itertools.product([0, 1, 4096, 65536, 65537, 700_000], [False, True]):
        body = chance.randbytes(size)
        cuts = sorted({0, size, *(chance.randint(0, size) for _ in range(5))})
        framed = b"".join(b"%x;a=b\r\n%s\r\n" % (end - start, body[start:end])
                          for start, end in zip(cuts, cuts[1:])) + b"0\r\nX-Forwarded-For: evil\r\n\r\n"
        framing = b"Transfer-Encoding: Chunked" if chunked else b"Content-Length: %d" % size
        request = (b"PUT /echo HTTP/1.1\r\nHost: x\r\nConnection: close\r\n%s\r\n\r\n" % framing
                   + (framed if chunked else body))
        with connect(node) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            cuts = sorted({0, len(request), len(request) - 1, *(chance.randrange(120) for _ in range(4))})
            for start, end in zip(cuts, cuts[1:]):
                connection.sendall(request[start:end])
                time.sleep(0.002)
            reply = read_until(connection)
        assert hashlib.md5(body).hexdigest().encode() in reply and b"evil" not in reply, (size, chunked)


def test_a_client_that_expects_it_is_told_to_continue(node):
    with connect(node) as connection:
        connection.sendall(b"PUT /echo HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
                           b"Content-Length: 2\r\n\r\n")
        assert read_until(connection, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"ab")
        assert b'"size": 2' in read_until(connection, b"}")


def test_a_reply_may_come_before_the_body_has_been_read(node):
    with connect(node) as connection:
        connection.sendall(b"PUT /missing HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\nabc")
        reply = read_until(connection)
    assert reply.startswith(b"HTTP/1.1 404") and b"Connection: close" in reply


def peak_kib(node):
    return int(Path(f"/proc/{node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


@pytest.mark.skipif(TSAN, reason="the sanitizer's own memory grows")
def test_large_bodies_pass_in_flat_memory(nodes, node):
    count = rounds(2048, 16384)
    before = [peak_kib(each) for each in nodes]
    digest = hashlib.md5()
    for _ in range(count):
        digest.update(BLOCK)
    client = Client(node)
    assert client.send("PUT", "/echo",
                       itertools.repeat(BLOCK, count)).receive().json()["md5"] == digest.hexdigest()

    reply = client.send("GET", f"/blocks?count={count}").connection.getresponse()
    time.sleep(0.5)  # The application is far quicker than a client that does not read.
    assert sum(block == BLOCK for block in iter(lambda: reply.read(len(BLOCK)), b"")) == count
    assert all(peak_kib(each) - earlier < 24 * 1024 for each, earlier in zip(nodes, before))


def test_a_browser_has_its_websocket_and_its_events(cluster, nodes):
    page = browser(cluster)
    for node in nodes:
        page.get(f"http://{option_of(node, '--proxy')}/echo")
        assert page.execute_async_script("""
            const [text, done] = arguments, socket = new WebSocket(`ws://${location.host}/socket`), seen = [];
            const note = (what) => seen.push(what) === 2 && done(seen.sort());
            new EventSource("/events").onmessage = ({data}) => data === text && note("event");
            socket.onmessage = ({data}) => data === text && note("message");
            socket.onopen = () => socket.send(text);""", f"by {node}") == ["event", "message"]


def test_a_client_cannot_forge_the_forwarding_headers(node):
    forged = {"X-Forwarded-For": "6.6.6.6", "x_forwarded_for": "6.6.6.6", "X-Forwarded-Proto": "https",
              "X-Forwarded-Host": "evil", "X-Forwarded-Ssl": "on", "Forwarded": "for=6.6.6.6",
              "X.Forwarded.For": "6.6.6.6", "Client-IP": "6.6.6.6", "Transfer_Encoding": "chunked",
              "X-Real-IP": "6.6.6.6", "Redoubt-Await": "1", "Upgrade": "h2c", "Secret": "hop",
              "Connection": "Upgrade, Secret, X-Forwarded-For", "Host": "shop.example", "Kept": "yes"}
    assert sorted(headers_of(Client(node).get("/echo", **forged))) == [
        ("accept-encoding", "identity"), ("host", "shop.example"), ("kept", "yes"),
        ("x-forwarded-for", "127.0.0.1"), ("x-forwarded-host", "shop.example"), ("x-forwarded-proto", "http")]


@pytest.mark.parametrize("network, path, proto", [("10.0.0.0/8, 127.0.0.0/31", "1.2.3.4, 127.0.0.1", "https"),
                                                  ("127.0.0.2/31,::1", "127.0.0.1", "http")])
def test_only_a_trusted_front_is_believed(cluster, network, path, proto):
    node, = web_nodes(cluster, "a", "--proxy-trust", network)
    sent = {"X-Forwarded-For": "1.2.3.4", "X-Forwarded-Proto": "https", "X_Forwarded_For": "6.6.6.6"}
    seen = [pair for pair in headers_of(Client(node).get("/echo", **sent))
            if pair[0][-4:] in ("-for", "_for", "roto")]
    assert sorted(seen) == [("x-forwarded-for", path), ("x-forwarded-proto", proto)]


def test_what_is_malformed_or_ambiguous_never_reaches_the_application(nodes, tmp_path):
    start = f"POST /echo?mark={tmp_path}/mark HTTP/1.1\r\nHost: x\r\n".encode()
    for rest, status in [
        (b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (b"Transfer-Encoding: chunked\r\nContent-Length: 4\r\n\r\n0\r\n\r\n", 400),
        (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        (b"Content-Length: +1\r\n\r\na", 400),
        (b"Content-Length: 99999999999999999999999\r\n\r\n", 400),
        (b"Content-Length : 1\r\n\r\na", 400),
        (b"Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n", 400),
        (b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
        (b"Transfer-Encoding: identity\r\nContent-Length: 1\r\n\r\na", 400),
        (b"Transfer-Encoding: chunked\r\n\r\nzz\r\n\r\n", 400),
        (b"A: b\nContent-Length: 1\r\n\r\na", 400),
        (b"A: b\0c\r\n\r\n", 400),
        (b"Host: y\r\n\r\n", 400),
        (b"Expect: more\r\n\r\n", 417),
        (b"A: " + b"x" * 66_000 + b"\r\n\r\n", 431),
        (b"A: b\r\n" * 1001 + b"\r\n", 431),
        ((b"A: " + b"x" * 100 + b"\r\n") * 900, 431),
    ]:
        reply = exchange(nodes[0], start + rest)
        assert reply.startswith(b"HTTP/1.1 %d" % status) and b"redoubt: " in reply, rest[:60]
    for request, status in [(b"GET / HTTP/1.1\r\n\r\n", 400), (b"GET / HTTP/1.1\nHost: x\n\n", 400),
                            (b"\x16\x03\x01\x02\x00", 400), (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
                            (b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
                            (b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n", 405)]:
        assert exchange(nodes[0], request).startswith(b"HTTP/1.1 %d" % status), request
    assert not (tmp_path / "mark").exists()


def test_a_bad_reply_is_an_error_and_one_that_is_cut_short_never_looks_whole(node):
    def ask(text):
        return Client(node).get(f"/raw?bytes={quote(text)}")

    for text in ["nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
                 "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", "HTTP/1.1 200"]:
        assert ask(text).status == 502
    for text in ["Content-Length: 9\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"]:
        with pytest.raises((OSError, http.client.HTTPException)):
            ask("HTTP/1.1 200 OK\r\n" + text)
    # Only a proxy may have a request sent elsewhere.
    reply = ask("HTTP/1.1 100 Continue\r\nRedoubt-Verdict: declined\r\n\r\nHTTP/1.1 204 None\r\n\r\n")
    assert reply.status == 204


def test_a_body_that_the_application_leaves_unread_is_no_request(node, tmp_path):
    inner = f"GET /echo?mark={tmp_path}/mark HTTP/1.1\r\nHost: x\r\n\r\n"
    assert Client(node).send("GET", "/missing", inner).receive().status == 404
    assert Client(node).get("/missing").status == 404
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("version, end", [("1.1", "restart"), ("1.0", "kill")])
def test_a_reply_without_a_length_is_not_ended_by_the_daemon(cluster, version, end):
    node, = web_nodes(cluster, "a", "--proxy-drain", "100ms")
    with connect(node) as connection:
        connection.sendall(f"GET /dribble?end=never HTTP/{version}\r\nHost: x\r\n\r\n".encode())
        read_until(connection, b"begun")
        node.process.signal(signal.SIGUSR1 if end == "restart" else signal.SIGKILL)
        with pytest.raises(ConnectionResetError):
            read_until(connection, b"0\r\n\r\n")


def test_a_write_is_answered_though_its_client_has_ended_its_side(node, tmp_path):
    with connect(node) as connection:
        connection.sendall(f"PUT /echo?until={tmp_path}/go HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        connection.shutdown(socket.SHUT_WR)
        assert not has_bytes(connection, 1.5)
        (tmp_path / "go").touch()
        assert read_until(connection).startswith(b"HTTP/1.1 200")


def test_an_application_that_hangs_is_a_problem(cluster):
    node, = web_nodes(cluster, "a", "--proxy-timeout", "300ms")
    clients = [Client(node).send("GET", f"/echo?until={cluster.folder}/go") for _ in range(3)]
    node.wait_problem("has answered none")
    (cluster.folder / "go").touch()
    assert {client.receive().status for client in clients} == {200}
    node.wait_healthy()


def test_a_client_that_leaves_a_quiet_stream_is_let_go(cluster):
    nodes = web_nodes(cluster, "ab")
    with connect(nodes[1]) as connection:
        connection.sendall(b"GET /events HTTP/1.1\r\nHost: x\r\n\r\n")
        read_until(connection, b"\r\n\r\n")
        wait_proxy(nodes[0], connections=1)
    for node in nodes:
        wait_proxy(node, connections=0, failed_requests=0)


def test_slow_and_idle_clients_are_dropped(cluster):
    node, = web_nodes(cluster, "a", "--proxy-timeout", "500ms")
    start = b"PUT /echo HTTP/1.1\r\nHost: x\r\n"
    idle, dripping, short, long, deaf = (connect(node) for _ in range(5))
    short.sendall(start + b"Content-Length: 9\r\n\r\nabc")
    deaf.sendall(b"GET /blocks?count=9000 HTTP/1.1\r\nHost: x\r\n\r\n")
    dripping.sendall(start)
    while not has_bytes(dripping, 0.1):
        dripping.sendall(b"A: b\r\n")
    long.sendall(start + b"Content-Length: 9000000\r\n\r\nabc")
    while not has_bytes(long, 0.1):
        long.sendall(b"a")
    for connection in (dripping, short, long):
        assert read_until(connection, b"slowly").startswith(b"HTTP/1.1 408")
    assert read_until(idle) == b""
    wait_proxy(node, connections=0)
    for connection in (idle, dripping, short, long, deaf):
        connection.close()


def test_idle_connections_make_way_and_held_requests_are_limited(cluster):
    node, = web_nodes(cluster, "a", wrapper=["prlimit", "--nofile=256:256"])
    idle = [connect(node) for _ in range(300)]
    assert Client(node).get("/echo").status == 200
    for connection in idle:
        connection.close()

    release = cluster.folder / "release"
    lending = cluster.spawn([*node.cli_command("run", "--exclusive"), "--", "sh", "-c",
                             f"until [ -e {release} ]; do sleep 0.01; done"])
    node.wait_problem("--exclusive")
    clients = [Client(node).send("POST", "/notes", str(number)) for number in range(32)]
    wait_proxy(node, held_requests=32)
    refusal = Client(node).post("one too many")
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1") and b"too many" in refusal.body
    release.touch()
    assert [client.receive().status for client in clients] == [201] * 32
    assert lending.wait() == 0


def test_an_application_that_listens_elsewhere_is_named(cluster):
    options = proxy_options(cluster)
    options[3] = wrong = cluster.address()
    node = cluster.primary(*options, "--proxy-timeout", "300ms", schema=NOTES, http=True)
    reply = Client(node).get("/echo")
    assert reply.status == 503 and b"has not run" in reply.body
    node.wait_problem(f"nothing answers at {wrong}", "--app")
    assert fetch(node.http, "/proxy")[0] == 503
    cluster.standby(node, *proxy_options(cluster), "--proxy-timeout", "300ms").wait_problem("nowhere to send")


def test_a_standby_without_a_proxy_is_named(cluster):
    primary, = web_nodes(cluster, "a")
    standby = cluster.standby(primary)
    wait_until(lambda: f"{standby.address} has no --proxy" in primary.cli("status").out, "the remark")


def test_a_primary_without_a_proxy_is_named(cluster):
    primary = cluster.primary(schema=NOTES)
    cluster.standby(primary, *proxy_options(cluster), "--proxy-timeout",
                    "300ms").wait_problem("without --proxy")


def test_the_proxy_shows_in_the_status_and_the_metrics(nodes):
    primary, standby = nodes
    assert Client(standby).post(os.urandom(4).hex()).status == 201
    status = primary.wait_for(lambda status: status["unguarded_commits"] > 0, "to count the commit")
    assert status["healthy"] and status["promise"] == "proxy"
    assert "the proxy's replies and guarded commits wait" in primary.cli("status").out
    assert f"forwards requests to {primary.address}" in standby.cli("status").out
    assert fetch(standby.http, "/proxy")[0] == 200
    wait_until(lambda: 'redoubt_proxy_requests_total{route="forwarded"} 0' not in fetch(standby.http,
                                                                                        "/metrics")[1],
               "the request to be counted")


@pytest.mark.parametrize("options, words", [
    ("--proxy :80", "needs --app"), ("--app :80", "need --proxy"), ("--proxy-reads local", "need --proxy"),
    ("--proxy :80 --app localhost:80", "same address"),
    ("--proxy :80 --app localhost", "not a host and a port"),
    ("--proxy :80 --app 127.0.0.1:7421", "--http and --app are the same"),
    ("--proxy :80 --app http://localhost:81", "is a URL"),
    ("--proxy :80 --app :81 --proxy-reads local --exec true", "--exec-on always"),
    ("--proxy :80 --app :81 --proxy-trust 10.0.0.0/33", "not an IP address"),
    ("--proxy :80 --app :81 --proxy-drain 1m", "at most"),
])
def test_mistaken_options(cluster, options, words):
    assert words in cluster.redoubt("serve", "app.db", "--check", *options.split(), code=2).err


def test_a_port_that_is_taken_touches_no_database(cluster, nodes):
    node = cluster.node("c", "--create", "--proxy", option_of(nodes[0], "--proxy"), "--app",
                        cluster.address())
    assert "the proxy cannot listen" in node.refusal()
    assert not node.db.exists()
