"""An etcd that wants a password, denies writes or is out of space."""

import pytest

from harness import BANK, REDOUBT, bank, wait_until
from harness.etcd import Etcd
from harness.web import fetch

PASSWORD = "sésame ouvre#toi "


def login(cluster, content=PASSWORD.encode() + b"\n"):
    file = cluster.folder / "password"
    file.write_bytes(content)
    return ["--etcd-user", "app", "--etcd-password-file", file]


def guarded_etcd(cluster, *flags):
    etcd = Etcd(cluster, flags=["--bcrypt-cost", 4, *flags])
    etcd.require_login("app", PASSWORD)
    return etcd


def members(cluster, etcd, *options):
    options = [*etcd.options(), "--min-in-sync", 0, *options]
    primary = cluster.primary(*options, schema=BANK, http=True)
    standby = cluster.standby(primary, *options, http=True)
    wait_ready(primary, standby)
    return primary, standby


def wait_ready(*nodes):
    for node in nodes:
        node.wait_for(lambda status: status["healthy"] and status["election"]["may_lead"]
                      and len(status["election"]["in_sync"]) == len(nodes), "to be able to lead")


def wait_leading(node):
    node.wait_for(lambda status: status["election"]["may_lead"] and status["election"]["lease_seconds"] > 0,
                  "to lead")


def check_no_failover_is_reported(cluster, primary, standby, cause, mend, *words):
    writer = cluster.bank_writer(primary, guarded=True, pause=0.02)
    writer.advance(3)
    cause()
    for node in (primary, standby):
        status = node.wait_for(lambda status: all(word in status["problem"] for word in words),
                               f"to say {words}", timeout=10)
        assert not status["healthy"] and not status["election"]["may_lead"]
        assert fetch(node.http, "/health")[0] == 503
    writer.advance(150)  # For longer than a lease lasts.
    assert fetch(primary.http, "/primary")[0] == 200
    mend()
    wait_ready(primary, standby)
    writer.stop()
    assert not writer.refused() and not writer.unknown()
    primary.kill()
    standby.wait_writable()
    assert writer.acknowledged() <= bank.tokens(standby.db)


def test_failover_with_a_password_after_etcd_restarts(cluster):
    etcd = guarded_etcd(cluster)
    a, b = members(cluster, etcd, *login(cluster), "--log-level", "debug")
    etcd.kill()
    b.wait_problem("etcd at")
    etcd.start()
    wait_ready(a, b)
    shown = fetch(a.http, "/cluster")[1] + fetch(a.http, "/metrics")[1]
    a.kill()
    b.wait_writable()
    assert "ouvre" not in shown + a.log() + b.log()


def test_tokens_that_expire_go_unnoticed(cluster):
    key = cluster.folder / "token.key"
    key.write_text("only for this test")
    etcd = guarded_etcd(cluster, "--auth-token", f"jwt,priv-key={key},sign-method=HS256,ttl=2s")
    a, b = members(cluster, etcd, *login(cluster))
    start = len(a.log()), len(b.log())
    cluster.bank_writer(a, guarded=True, count=100, pause=0.04).finish()
    etcd.control("role", "add", "other")  # Outdates every token.
    b.cli("failover", "pause")
    a.wait_for(lambda status: status["election"]["paused"], "to read etcd")
    assert "etcd" not in a.log()[start[0]:] + b.log()[start[1]:]


def test_a_token_from_before_a_restore_is_dropped(cluster):
    etcd = guarded_etcd(cluster)
    etcd.control("snapshot", "save", cluster.folder / "snapshot")
    for _ in range(30):
        etcd.control("put", "/other", "x")
    a, b = members(cluster, etcd, *login(cluster))
    etcd.restore(cluster.folder / "snapshot")
    wait_until(etcd.record, "a new record")
    wait_ready(a, b)


def test_authentication_is_turned_on_under_running_members(cluster):
    etcd = Etcd(cluster, flags=["--bcrypt-cost", 4])
    a, b = members(cluster, etcd, *login(cluster))
    stranger = cluster.primary(*etcd.options(), "--min-in-sync", 0, "--database", "other", name="c")
    etcd.require_login("app", PASSWORD)
    stranger.wait_problem("etcd wants a user", "--etcd-user")
    b.cli("promote")
    wait_ready(a, b)


def test_a_password_file_as_people_save_it(cluster):
    etcd = guarded_etcd(cluster)
    contents = [PASSWORD.encode(), f"{PASSWORD}\r\n".encode(), f"{PASSWORD}\n\n".encode(),
                f"{PASSWORD}\r\n".encode("utf-8-sig"), f"{PASSWORD}\r\n".encode("utf-16")]
    address = cluster.address()
    text = (f'listen = "{address}"\nhttp = "off"\nkey = "{cluster.key}"\ncreate = true\n'
            f'etcd = "{etcd.members[0].address}"\netcd_user = "app"\nmin_in_sync = 0\n')
    for number, content in enumerate(contents):
        (cluster.folder / f"{number}.txt").write_bytes(content)
        text += f'[[database]]\npath = "{number}.db"\netcd_password_file = "{number}.txt"\n'
    (cluster.folder / "redoubt.toml").write_text(text)
    cluster.spawn([REDOUBT, "serve", "--config", cluster.folder / "redoubt.toml"])

    def all_lead():
        result = cluster.redoubt("status", "--json", "--node", address, "--key", cluster.key, code=None)
        databases = result.json()["databases"] if result.out else []
        return sum(each["writable"] for each in databases) == len(contents)

    wait_until(all_lead, "every database to get its lease")


def test_a_wrong_password_is_named_and_mended_by_a_reload(cluster):
    etcd = guarded_etcd(cluster)
    node = cluster.node("a", "--create", "--min-in-sync", 0, *etcd.options(), *login(cluster, b"hunter2\n"))
    node.start()
    assert "hunter2" not in node.wait_problem("does not accept the user app", "SIGHUP")
    login(cluster)
    node.hang_up("reloaded the password")
    wait_leading(node)

    login(cluster, b"")
    node.hang_up("the password for etcd stays as it was")
    etcd.kill()
    node.wait_problem("etcd at")
    etcd.start()
    wait_leading(node)
    assert "hunter2" not in node.log()


@pytest.mark.parametrize("content, words", [(b"\r\n", "is empty"), (b"app\nhunter2\n", "not one line")])
def test_an_unfit_password_file_is_refused(cluster, content, words):
    options = ["--create", "--etcd", cluster.address(), *login(cluster, content)]
    for said in (cluster.node("a", *options).refusal(),
                 cluster.redoubt("serve", "app.db", "--check", *options, code=2).err):
        assert words in said and "hunter2" not in said


@pytest.mark.parametrize("user, words", [("app", "go together"), ("app:hunter2", "a name alone")])
def test_a_user_needs_a_password_file(cluster, user, words):
    said = cluster.node("a", "--create", "--etcd", cluster.address(), "--etcd-user", user).refusal(code=2)
    assert words in said and "hunter2" not in said


def test_a_user_that_may_only_read(cluster):
    etcd = guarded_etcd(cluster)
    a, b = members(cluster, etcd, *login(cluster))
    check_no_failover_is_reported(cluster, a, b, lambda: etcd.permit("app", "read"),
                                  lambda: etcd.permit("app", "readwrite"),
                                  "denies the user app", "grant-permission")


def test_etcd_out_of_space(cluster):
    etcd = Etcd(cluster, flags=["--quota-backend-bytes", 1 << 20])
    a, b = members(cluster, etcd)
    lone = cluster.primary(*etcd.options(), "--min-in-sync", 0, "--database", "lone", name="c", schema=BANK)
    lone_writer = cluster.bank_writer(lone, guarded=True, pause=0.05)

    def fill():
        junk = "x" * 100_000
        wait_until(lambda: "space exceeded" in etcd.control("put", "/junk", junk, code=None).err,
                   "etcd to fill up")

    def mend():
        deleted = etcd.control("del", "/junk", "--write-out", "json").json()
        etcd.control("compact", "--physical", deleted["header"]["revision"])
        etcd.control("defrag")
        status = b.wait_for(lambda status: status["election"]["etcd_reachable"], "to read etcd")
        assert "out of space" in status["problem"]  # For the alarm alone.
        lone_writer.advance(3)
        etcd.control("alarm", "disarm")

    check_no_failover_is_reported(cluster, a, b, fill, mend, "out of space", "alarm disarm")


def test_the_probe_changes_nothing(cluster):
    etcd = Etcd(cluster)
    node = cluster.primary(*etcd.options(), "--min-in-sync", 0)
    wait_leading(node)

    def proposals():
        return etcd.control("endpoint", "status", "--write-out", "json").json()[0]["Status"]["raftIndex"]

    revision, before = etcd.revision(), proposals()
    wait_until(lambda: proposals() >= before + 2, "two probes")
    assert etcd.revision() == revision and not etcd.control("get", "/redoubt/probe").out
