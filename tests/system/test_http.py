"""The HTTP port under clients that are idle, slow or wrong."""

import http.client
import resource
import socket
from contextlib import suppress

import pytest

from harness import BANK, bank
from harness.settings import PATIENCE
from harness.web import fetch


def dial(node):
    host, port = node.http.split(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def exchange(node, request):
    with dial(node) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def peak_mib(node):
    with open(f"/proc/{node.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


@pytest.mark.parametrize("descriptors", [256, 16384])
def test_idle_and_slow_clients_hold_up_nobody(cluster, descriptors):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    primary = cluster.primary(schema=BANK, http=True,
                              wrapper=["prlimit", f"--nofile={min(descriptors, most)}"])
    idle = [cluster.cleanup.enter_context(dial(primary)) for _ in range(1000)]
    for connection in idle[-20:]:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: sl")
    assert fetch(primary.http, "/primary") == (200, "ok\n")
    # That answer did not wait for their time to run out.
    idle[-1].sendall(b"ow\r\n\r\n")
    assert idle[-1].recv(12) == b"HTTP/1.1 200"
    bank.transfer(primary.db, "one")
    cluster.converge(primary, cluster.standby(primary))


def test_an_endless_request_is_refused_and_not_kept(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    before = peak_mib(primary)
    for start in (b"GET /", b"GET / HTTP/1.1\r\nCookie: ",
                  b"POST / HTTP/1.1\r\nContent-Length: 300000000\r\n\r\n"):
        with dial(primary) as connection:
            connection.sendall(start + b"x" * 40_000)
            assert connection.recv(12) == b"HTTP/1.1 " + (b"405" if b"POST" in start else b"431")
            with suppress(ConnectionError):
                for _ in range(300):
                    connection.sendall(b"x" * 1_000_000)
    assert peak_mib(primary) < before + 30
    assert fetch(primary.http, "/health")[0] == 200


def test_requests_as_clients_send_them(cluster):
    primary = cluster.primary("--database", "a b&c", schema=BANK, http=True)
    for request, code in [
        (b"GET /health HTTP/1.0\r\n\r\n", 200),
        (b"GET /health?database=a+b%26c HTTP/1.1\r\n\r\n", 200),
        (b"GET http://localhost/health HTTP/1.1\r\n\r\n", 200),
        (b"GET /health?database=%ff%00%0a HTTP/1.1\r\n\r\n", 503),
        (b"GET /health?database=%zz HTTP/1.1\r\n\r\n", 400),
        (b"GET /../../etc/passwd HTTP/1.1\r\n\r\n", 404),
        (b"GET /health HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc", 400),
        (b"GET /health HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n", 400),
    ]:
        assert exchange(primary, request)[9:12] == str(code).encode(), request
    assert exchange(primary, b"HEAD /health HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")
    assert exchange(primary, b"GET /health HTTP/1.1\r\n\r\n" * 3).count(b"\r\n\r\nok\n") == 3

    connection = http.client.HTTPConnection(primary.http, timeout=PATIENCE)
    for path in ("/", "/status", "/metrics"):
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read() and not reply.will_close
    connection.close()


def test_clients_that_never_read_cost_bounded_memory(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    before = peak_mib(primary)
    for _ in range(600):
        connection = cluster.cleanup.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
        connection.connect(("127.0.0.1", int(primary.http.split(":")[1])))
        connection.sendall(b"GET /chart.min.js HTTP/1.1\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert peak_mib(primary) < before + 70


def test_checks_that_wait_for_commits_hold_up_no_others(cluster):
    standby = cluster.standby(cluster.primary(schema=BANK), http=True)
    for _ in range(400):
        cluster.cleanup.enter_context(dial(standby)).sendall(b"GET /replica?lsa=1/99999:0 HTTP/1.1\r\n\r\n")
    assert fetch(standby.http, "/replica?lag=5s") == (200, "ok\n")
