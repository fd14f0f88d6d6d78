"""Archives in real S3 servers, behind a relay that makes them misbehave."""

import itertools
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest

from harness import BANK, assert_same_pages, bank, execute, rounds, scalar, wait_until
from harness.archives import ACCESS_KEY, SECRET_KEY, Archive, Relay, start_garage
from harness.database import insert_blobs
from harness.leaks import SECRET, shows
from harness.processes import run
from harness.settings import REDOUBT
from harness.trouble import Clock
from harness.web import Dashboard, fetch
from test_archive import RESTLESS, SMALL, archived

_prefixes = itertools.count()


@pytest.fixture
def archive(cluster, relay):
    return Archive(cluster, relay.address, f"test{next(_prefixes)}")


def serve(cluster, answer):
    """Answers each request with what `answer` makes of its path, headers and body. Returns the URL."""
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            content = answer(self.path, self.headers, body).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_PUT = do_POST = do_GET

        def log_message(self, *arguments):
            pass

    host, port = cluster.address().split(":")
    server = HTTPServer((host, int(port)), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05, ), daemon=True).start()
    cluster.cleanup.callback(server.server_close)
    cluster.cleanup.callback(server.shutdown)
    return f"http://{host}:{port}"


@pytest.mark.parametrize("server", ["minio", "garage"])
def test_a_store_that_misbehaves(request, cluster, server):
    relay = Relay(cluster, request.getfixturevalue("minio") if server == "minio" else start_garage(cluster))
    archive = Archive(cluster, relay.address, "odd ü+&=%41<>#?/deeper")
    chance = random.Random(1)
    relay.mischief = lambda method, path: chance.choices(
        [None, "InternalError", "SlowDown", "lose", "stall"], [80, 6, 6, 6, 2])[0]
    primary = cluster.primary(*archive.options("10ms"), "--database", "a b%ü",
                              schema=BANK + f"CREATE TABLE t(x); {insert_blobs('t', 10, 1_000_000)}")
    execute(primary.db, f"INSERT INTO t VALUES ('{SECRET}')")
    writer = cluster.bank_writer(primary, pause=0.005)
    wait_until(lambda: relay.count("POST"), "objects to be joined")
    writer.stop()
    archived(primary, "last")
    primary.wait_for(lambda status: status["healthy"] and status["archive"]["drilled"], "to drill")
    primary.stop()
    relay.mischief = lambda method, path, turns=itertools.cycle(["SlowDown", None, None]): next(turns)
    assert_same_pages(primary.db, archive.restore())
    assert not any(shows(body) for _, _, body in relay.requests)


def test_while_the_store_is_away_the_log_is_held(cluster, relay, archive):
    pings = []
    monitor = serve(cluster, lambda *request: pings.append(request) or "ok")
    primary = cluster.primary(*archive.options(), *RESTLESS, "--verify-every", "200ms",
                              "--archive-ping", monitor, schema=BANK, http=True)
    archived(primary, "first")
    wait_until(lambda: pings, "a ping")
    relay.mischief = lambda method, path: "InternalError"
    bank.transfer(primary.db, "held")
    primary.wait_problem("not being archived", "InternalError")
    held = primary.commits()[-1]["lsa"]
    pinged, snapshots = len(pings), primary.snapshots()
    wait_until(lambda: bank.transfer(primary.db, "bulk", memo_bytes=50_000) or
               primary.snapshots()[-1:] > snapshots[-1:] and primary.status()["archive"]["lag_seconds"] > 4,
               "the window to pass")
    assert len(pings) <= pinged + 1 and fetch(primary.http, "/primary")[0] == 200
    assert "InternalError" in primary.cli("wait", "--archived", "--timeout", "100ms", code=1).err
    page = Dashboard(cluster)
    page.open(primary.http)
    page.wait_text(".archive", archive.url, "behind", "last good drill")

    primary.stop()
    assert "the archive lacks commits" in primary.log()
    relay.mischief = lambda method, path: None
    archived(primary.start(), "last")
    assert bank.tokens(archive.restore("--to-lsa", held)) == {"first", "held"}
    wait_until(lambda: len(pings) > pinged + 1, "pings again")


def test_mistakes_are_named(cluster, minio):
    good = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY + "\r\n",
            "AWS_ENDPOINT_URL": f"http://{minio}/", "AWS_REGION": "us-east-1"}
    late = Clock(cluster, "late")
    late.set(3600)
    for url, env, words in (
            ("s3://backups/none", {}, "holds no archive"),
            ("s3://absent", {}, "check the bucket's name"),
            ("s3://backups", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "the credentials are wrong"),
            ("s3://backups", {"AWS_ACCESS_KEY_ID": "wrong"}, "the credentials are wrong"),
            ("s3://backups", {"AWS_ACCESS_KEY_ID": ""}, "there are no credentials"),
            ("s3://backups", {"AWS_REGION": "eu-west-1"}, "the region is wrong"),
            ("s3://backups", late.env, "clock differs"),
            ("s3://backups", {"AWS_ENDPOINT_URL": minio}, "start it with https://"),
            ("s3://backups", {"AWS_ENDPOINT_URL": f"http://{cluster.address()}"}, "connect"),
            ("s3://backups", {"AWS_ENDPOINT_URL": serve(cluster, lambda *_: "<html/>")}, "not one of S3's")):
        said = cluster.redoubt("restore", url, "no.db", env={**good, **env}, code=None)
        assert said.code != 0 and words in said.err and SECRET_KEY not in said.err, (words, said)


@pytest.mark.parametrize("source", ["instance", "web identity"])
def test_temporary_credentials(cluster, relay, archive, source):
    archived(cluster.primary(*archive.options(), schema=BANK), "first")

    def answer(path, headers, body):
        if source == "web identity":
            form = parse_qs(body)
            assert form["WebIdentityToken"] == ["a+b"] and form["RoleArn"] == ["arn:role/backup"]
            return (f"<R><Result><Credentials><AccessKeyId>{ACCESS_KEY}</AccessKeyId>"
                    f"<SecretAccessKey>{SECRET_KEY}</SecretAccessKey></Credentials></Result></R>")
        if path == "/latest/api/token":
            return "session"
        assert headers["X-aws-ec2-metadata-token"] == "session"
        credentials = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
        return json.dumps(credentials) if path.endswith("/backup") else "backup\n"

    (cluster.folder / "token").write_text("a+b\n")
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": serve(cluster, answer)} if source == "instance" else {
        "AWS_ENDPOINT_URL_STS": serve(cluster, answer), "AWS_ROLE_ARN": "arn:role/backup",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(cluster.folder / "token")}
    cluster.redoubt("restore", archive.url, "out.db", "--archive-key", archive.key,
                    env={"AWS_ENDPOINT_URL": f"http://{relay.address}", "AWS_ACCESS_KEY_ID": "", **env})
    assert bank.tokens(cluster.folder / "out.db") == {"first"}


def test_credentials_that_may_not_delete_still_archive(cluster, relay, archive):
    relay.mischief = lambda method, path: "AccessDenied" if method == "POST" else None
    primary = cluster.primary(*archive.options("10ms"), schema=BANK)
    writer = cluster.bank_writer(primary, pause=0.005)
    primary.wait_problem("cannot delete from", "list, get, put and delete")
    writer.stop()
    archived(primary, "last")
    relay.mischief = lambda method, path: None if method == "GET" else "AccessDenied"
    assert_same_pages(primary.db, archive.restore())


def test_more_objects_than_one_listing_gives(cluster, relay, archive):
    primary = cluster.primary(*archive.options(), *SMALL,
                              schema=f"CREATE TABLE t(x); {insert_blobs('t', 1, 1000)}")
    primary.cli("wait", "--archived")
    execute(primary.db, "PRAGMA synchronous = OFF;" + "INSERT INTO t VALUES (randomblob(40000));" * 1100)
    primary.cli("wait", "--archived", "--timeout", "150s")
    assert primary.status()["archive"]["objects"] > 1000
    primary.stop()
    assert scalar(archive.restore(), "SELECT count(*) FROM t") == 1101
    assert any("continuation-token" in path for _, path, _ in relay.requests)


@pytest.mark.skipif(not rounds(0, 1), reason="it takes minutes, and 25 GB")
def test_a_snapshot_larger_than_any_object_may_be(cluster, minio):
    archive = Archive(cluster, minio, "large")
    primary = cluster.primary(*archive.options(), schema=f"CREATE TABLE t(x); {insert_blobs('t', 55, 10**8)}")
    run(primary.cli_command("wait", "--archived", "--timeout", "20m"), timeout=1200).expect(0)
    assert primary.status()["archive"]["stored_bytes"] > 5 << 30
    primary.stop()
    said = run([REDOUBT, "restore", archive.url, cluster.folder / "out.db", *archive.access], timeout=1200)
    assert "checksum verified" in said.expect(0).out
