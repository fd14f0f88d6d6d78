"""--proxy and the cluster: held replies, switchovers, failovers, and reads on a standby."""

import signal

import pytest

from harness import ROOT, execute, query, rounds, wait_until
from harness.etcd import Etcd
from harness.groups import group_node
from harness.proxies import (LOCAL_READS, NOTES, Client, Load, app_command, connect, has_bytes, option_of,
                             proxy_options, proxy_status, read_until, wait_proxy, web_nodes)
from harness.roles import wait_in_sync
from harness.web import fetch

HANDSHAKE = (b"GET /socket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
             b"Sec-WebSocket-Key: a2V5\r\n\r\n")


def notes(path):
    return {text for text, in query(path, "SELECT text FROM note")}


class Stall:
    """A request that the application has, and answers only once it is released."""

    def __init__(self, cluster, place, method, name="stall"):
        self.mark, self.release = cluster.folder / f"{name}-mark", cluster.folder / f"{name}-release"
        self.client = Client(place).send(method, f"/notes?mark={self.mark}&until={self.release}",
                                         name if method == "POST" else None)
        wait_until(self.mark.exists, "the request to arrive")

    def finish(self):
        self.release.touch()
        return self.client.receive()


def test_no_byte_of_any_kind_leaves_before_the_commit_is_acknowledged(cluster):
    primary, standby = web_nodes(cluster, "ab", "--sync")
    with connect(primary) as events, connect(primary) as socket:
        events.sendall(b"GET /events HTTP/1.1\r\nHost: x\r\n\r\n")
        socket.sendall(HANDSHAKE)
        for connection in (events, socket):
            read_until(connection, b"\r\n\r\n")
        writer = Stall(cluster, primary, "POST")
        standby.pause()
        assert Client(primary).get("/notes").json() == []  # It follows no new commit.

        writer.release.touch()
        wait_until(lambda: notes(primary.db), "the commit")
        socket.sendall(b"\x81\x82\0\0\0\0hi")
        reader = Client(primary).send("GET", "/notes")
        wait_proxy(primary, held_replies=4)
        assert not any(map(has_bytes,
                           [events, socket, reader.connection.sock, writer.client.connection.sock]))

        standby.resume()
        assert writer.finish().status == 201 and "stall" in reader.receive().json()
        assert read_until(socket, b"hi") == b"\x81\x02hi" and b"stall" in read_until(events, b"stall")


def test_a_reply_that_cannot_be_made_safe_is_never_sent(cluster):
    primary, standby = web_nodes(cluster, "ab", "--sync", "--proxy-timeout", "1s")
    writer = Stall(cluster, primary, "POST")
    standby.kill()
    assert writer.finish().status == 504
    reply = Client(primary).get("/notes")
    assert reply.status == 504 and b"stall" not in reply.body
    standby.start()
    wait_in_sync(primary, standby)
    assert Client(primary).get("/notes").json() == ["stall"]


def test_without_a_second_copy_writes_wait_outside_and_reads_go_on(cluster):
    primary, standby = web_nodes(cluster, "ab", "--sync")
    assert Client(primary).post("first").status == 201
    standby.stop()
    writer = Client(primary).send("POST", "/notes", "second")
    wait_proxy(primary, held_requests=1)
    wait_until(lambda: primary.wal.stat().st_size == 0, "the idle -wal to be emptied")
    assert Client(primary).get("/notes").json() == ["first"]
    standby.start()
    assert writer.receive().status == 201


def test_a_commit_to_files_that_are_not_captured_is_not_vouched_for(cluster):
    primary, _ = web_nodes(cluster, "ab", "--sync", "--proxy-timeout", "2s")
    writer = Stall(cluster, primary, "POST")
    primary.pause()
    primary.delete_database()
    execute(primary.db, NOTES)
    writer.release.touch()
    wait_until(lambda: notes(primary.db), "the commit")
    primary.resume()
    assert writer.finish().status in (502, 504)


def test_every_database_of_the_group_is_waited_for(cluster):
    def node(name, **settings):
        app = cluster.address()
        made = group_node(cluster, name, "xy", sync=True, proxy=cluster.address(), app=app, **settings)
        made.settings["exec"] = app_command(app, made.path("x"), made.path("y"))
        return made

    primary = node("a")
    execute(primary.path("y"), NOTES)
    primary.start()
    standby = node("b", follow=primary.address).start()
    primary.wait_grouped("primary")
    assert Client(standby.settings["proxy"]).post("first", "/notes?db=1").status == 201
    standby.pause()
    execute(primary.path("y"), "INSERT INTO note VALUES ('by a job')")
    reader = Client(primary.settings["proxy"]).send("GET", "/echo")
    wait_proxy(primary, held_replies=1)
    standby.resume()
    assert reader.receive().status == 200
    standby.cli("promote", "--all")
    assert Client(primary.settings["proxy"]).get("/notes?db=1").json() == ["by a job", "first"]


@pytest.mark.parametrize("mode", ["plain", "guarded", "local reads", "asynchronous", "etcd"])
def test_switchovers_fail_no_request(cluster, mode):
    options = (LOCAL_READS if mode == "asynchronous" else Etcd(cluster).options(4) if mode == "etcd"
               else ("--sync", *LOCAL_READS * (mode == "local reads")))
    nodes = web_nodes(cluster, "abc" if mode == "local reads" else "ab", *options, guarded=mode == "guarded")
    with Load(nodes) as load:
        for turn in range(1, rounds(4, 31)):
            load.advance()
            nodes[turn % len(nodes)].cli("promote")
        load.advance()
    assert not load.failures
    for node in nodes:
        node.catch_up()
        assert notes(node.db) == set(load.written)


def test_no_request_fails_behind_the_shipped_haproxy(cluster):
    nodes, front = web_nodes(cluster, "ab", "--sync", "--min-in-sync", 0, "--proxy-trust", "127.0.0.1",
                             http=True), cluster.address()
    config = (ROOT / "deploy/haproxy/proxy.cfg").read_text().replace("bind :80", f"bind {front}")
    for number, node in enumerate(nodes, 1):
        config = config.replace(f"db{number}:8080 check port 7421",
                                f"{option_of(node, '--proxy')} check port {node.http.split(':')[1]}")
    (cluster.folder / "haproxy.cfg").write_text(config)
    cluster.spawn(["haproxy", "-db", "-n", "100", "-f", cluster.folder / "haproxy.cfg"])
    wait_until(lambda: fetch(front, "/echo")[0] == 200, "HAProxy to serve")
    assert b"evil" not in Client(front).get("/echo", **{"X-Forwarded-Host": "evil"}).body
    with Load([front]) as load:
        for node in reversed(nodes):
            load.advance()
            node.cli("promote")
        load.advance()
        nodes[1].stop()
        load.advance()


def test_a_switchover_waits_for_requests_but_not_for_streams(cluster):
    old, new = web_nodes(cluster, "ab", "--sync", "--proxy-drain", "20s", guarded=True)
    with connect(new) as socket, connect(old) as events:
        socket.sendall(HANDSHAKE)
        events.sendall(b"GET /events HTTP/1.1\r\nHost: x\r\n\r\n")
        for connection in (events, socket):
            read_until(connection, b"\r\n\r\n")
        writer = Stall(cluster, new, "POST")
        promotion = cluster.spawn(new.cli_command("promote"))
        old.wait_for(lambda status: status["handing_over"], "to hand over")
        for connection in (events, socket):
            with pytest.raises(ConnectionResetError):
                read_until(connection)
    large = Client(new).send("PUT", "/echo", "x" * 70_000)
    wait_proxy(new, held_requests=1)
    reply = writer.finish()
    assert (reply.status, reply.node) == (201, "a")
    reply = large.receive()
    assert (reply.json()["size"], reply.node) == (70_000, "b")
    assert promotion.wait() == 0 and "had not ended" not in old.log()


def test_a_request_that_outlasts_the_drain_fails_and_is_not_sent_again(cluster):
    old, new = web_nodes(cluster, "ab", "--sync", "--proxy-drain", "100ms")
    reader = Stall(cluster, new, "GET")
    new.cli("promote")
    assert reader.finish().status == 502
    assert Client(new).get("/echo").node == "b" and reader.mark.read_text() == "arrived\n"
    assert "--proxy-drain" in old.log()


def test_a_switchover_that_is_called_off_brings_the_application_back(cluster):
    old, new = web_nodes(cluster, "ab", "--sync", "--proxy-drain", "20s")
    reader = Stall(cluster, old, "GET")
    promotion = cluster.spawn(new.cli_command("promote"))
    old.wait_for(lambda status: status["handing_over"], "to hand over")
    promotion.kill()
    old.wait_for(lambda status: not status["handing_over"], "to give that up")
    assert reader.finish().status == 200
    assert Client(new).post("after").node == "a"


def test_a_client_that_has_stopped_reading_does_not_hold_up_a_switchover(cluster):
    old, new = web_nodes(cluster, "ab", "--proxy-drain", "20s")
    client = Client(new).send("GET", "/blocks?count=9000")
    assert client.has_answer(within=30)
    new.cli("promote")
    assert "had not ended" not in old.log()


def test_a_reload_fails_no_request_and_leaves_no_stream_unheld(cluster):
    app = cluster.address()
    node = group_node(cluster, "a", ["app"], proxy=cluster.address(), app=app, exec=app_command(app))
    execute(node.db, NOTES)
    node.start()
    with connect(node.settings["proxy"]) as socket:
        socket.sendall(HANDSHAKE)
        read_until(socket, b"\r\n\r\n")
        writer = Stall(cluster, node.settings["proxy"], "POST")
        node.settings |= {"sync": True, "min_in_sync": 0}
        node.reload()
        with pytest.raises(ConnectionResetError):
            read_until(socket)
    assert writer.finish().status == 201
    node.wait_for(lambda status: status["promise"] == "proxy", "to hold replies")
    assert Client(node.settings["proxy"]).post("after").status == 201
    assert node.log().count("starting the application") == 1


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP])
def test_a_restart_of_the_application_fails_no_request(cluster, number):
    nodes = web_nodes(cluster, "ab", "--sync", *LOCAL_READS, env={"HEEDS_HANGUP": "1"})
    with Load(nodes) as load:
        for node in nodes:
            load.advance()
            starts = node.log().count("starting the application")
            node.process.signal(number)
            wait_until(lambda: node.log().count("starting the application") > starts, "the restart")
        load.advance()
    assert not load.failures


def test_an_application_that_another_supervises_gets_requests_once_the_hook_has_run(cluster):
    def start(make, *arguments, name):
        app = cluster.address()
        hook = f"until [ -e {cluster.folder}/{name}-$REDOUBT_ROLE ]; do sleep 0.01; done"
        node = make(*arguments, "--sync", "--proxy", cluster.address(), "--app", app, "--on-role-change",
                    hook,
                    name=name, **({} if arguments else {"schema": NOTES}))
        cluster.spawn(["sh", "-c", "exec " + app_command(app, node.db)], {"REDOUBT_NODE": name})
        return node

    for name in ("a-primary", "a-standby", "b-standby"):
        (cluster.folder / name).touch()
    old = start(cluster.primary, name="a")
    new = start(cluster.standby, old, name="b")
    assert Client(new).post("first").node == "a"
    new.cli("promote")
    writer = Client(old).send("POST", "/notes", "second")
    wait_proxy(old, held_requests=1)
    (cluster.folder / "b-primary").touch()
    reply = writer.receive()
    assert (reply.status, reply.node) == (201, "b")


def test_a_hook_that_fails_to_restart_the_application_is_a_problem(cluster):
    node = cluster.primary("--proxy", cluster.address(), "--app", cluster.address(), "--on-role-change",
                           "exit 3")
    node.wait_problem("exited with status 3", "SIGUSR1")
    cluster.spawn(["sh", "-c", "exec " + app_command(option_of(node, "--app"), node.db)])
    node.process.signal(signal.SIGUSR1)
    node.wait_healthy()


@pytest.mark.parametrize("loss", ["kill", "pause"])
def test_in_a_failover_only_what_was_not_sent_is_held(cluster, loss):
    old, new = web_nodes(cluster, "ab", *Etcd(cluster).options(), "--min-in-sync", 0)
    forwarded, direct = Stall(cluster, new, "POST"), Stall(cluster, old, "GET", "direct")
    getattr(old, loss)()
    wait_until(lambda: proxy_status(new)["destination"] != old.address, "the loss to be noticed")
    reply = Client(new).post("held")
    assert (reply.status, reply.node) == (201, "b")
    reply = forwarded.finish()
    assert reply.status == 502 and b"may have run" in reply.body
    assert forwarded.mark.read_text() == "arrived\n" and notes(new.db) == {"held"}
    if loss == "pause":
        direct.release.touch()
        old.resume()
        assert direct.finish().status == 502  # It would be a stale read.
        assert Client(old).get("/notes").json() == ["held"]


def test_a_node_that_is_stopped_finishes_its_requests(cluster):
    primary, standby, other = web_nodes(cluster, "abc", "--sync")
    for node, place in [(standby, standby), (primary, other)]:
        writer = Stall(cluster, place, "POST", node.name)
        node.process.signal(signal.SIGTERM)
        wait_until(lambda: is_refused(node), "the port to close")
        assert writer.finish().status == 201
        assert node.process.wait() == 0


def is_refused(node):
    try:
        connect(node).close()
    except ConnectionError:
        return True
    return False


def test_a_table_replica_forwards_everything(cluster):
    old, new = web_nodes(cluster, "ab")
    replica = cluster.standby(old, "--tables", *proxy_options(cluster), *LOCAL_READS, name="r")
    assert Client(replica).get("/notes").node == "a"
    new.cli("promote")
    assert Client(replica).post("note").node == "b"


def wait_local(node, cookie=""):
    wait_until(lambda: Client(node, cookie).get("/notes").node == node.name, f"{node} to serve reads")


@pytest.mark.parametrize("mode", ["--sync", "--no-sync"])
def test_a_client_reads_its_own_writes_from_a_standby(cluster, mode):
    primary, = web_nodes(cluster, "a", mode, "--min-in-sync", 0)  # It needs no option for that.
    standby = cluster.standby(primary, *proxy_options(cluster), *LOCAL_READS)
    wait_local(standby)
    writers, reader = [Client(primary), Client(standby)], Client(standby)
    count, local = rounds(200, 10_000), 0
    for number in range(count):
        writer = writers[number % 2]
        assert writer.post(str(number)).node == "a"
        reader.cookie = writer.cookie
        reply = reader.get(f"/notes?text={number}")
        assert reply.json() == [str(number)]
        local += reply.node == "b"
    assert local > count / 2
    assert not all("Set-Cookie" in Client(primary).get("/notes").headers for _ in range(5))

    late = writers[0].send("POST", f"/dribble?end={cluster.folder}/end", "late").connection.getresponse()
    (cluster.folder / "end").touch()
    late.read()
    reply = Client(standby, late.headers["Set-Cookie"].split(";")[0]).get("/notes?text=late")
    assert (reply.json(), reply.node) == (["late"], "a")


def test_a_standby_that_lacks_a_write_leaves_the_read_to_the_primary(cluster):
    primary, = web_nodes(cluster, "a", *LOCAL_READS)
    standby = cluster.standby(primary, *proxy_options(cluster), *LOCAL_READS, "--delay", "1h", wait=False)
    wait_proxy(standby, destination=primary.address)
    client = Client(standby)
    assert client.post("note").status == 201
    reply = client.get("/notes")
    assert (reply.json(), reply.node) == (["note"], "a")
    wait_until(lambda: Client(standby).get("/notes").json() == ["note"],
               "the standby to know that it is behind")


def test_a_standby_shows_no_commit_that_is_not_acknowledged(cluster):
    primary, standby, other = web_nodes(cluster, "abc", "--sync", *LOCAL_READS)
    wait_local(standby)
    reader = Stall(cluster, standby, "GET")
    other.pause()
    execute(primary.db, "INSERT INTO note VALUES ('unsure')")
    wait_until(lambda: notes(standby.db), "the standby to apply it")
    reader.release.touch()
    wait_proxy(standby, held_replies=1)
    assert not reader.client.has_answer()
    other.resume()
    reply = reader.finish()
    assert (reply.json(), reply.node) == (["unsure"], "b")


def test_a_cookie_outlasts_a_failover_and_a_forged_one_stalls_no_one(cluster):
    old, new, other = web_nodes(cluster, "abc", "--sync", *LOCAL_READS)
    client = Client(other)
    assert client.post("note").status == 201
    old.kill()
    new.cli("promote", "--force")
    wait_local(other)
    earlier = client.cookie
    reply = client.get("/notes")
    assert (reply.json(), reply.node) == (["note"], "b") and client.cookie != earlier
    wait_local(other, client.cookie)

    ahead = client.cookie.split(".")[0] + ".18446744073709551615"
    forgers = [Client(other, cookie).send("GET", "/notes")
               for cookie in [ahead] * 20 + ["redoubt_seen=", "a=b; redoubt_seen=zz.1", ahead + "0"]]
    wait_local(other)
    assert {forger.receive().node for forger in forgers} == {"b"}
