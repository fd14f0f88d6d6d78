"""Places for an archive: a folder, real S3 servers on loopback, and a relay that makes one misbehave."""

import http.client
import os
import shutil
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from .cluster import Cluster
from .processes import Result, run
from .settings import BUILD
from .waiting import wait_until

ACCESS_KEY, SECRET_KEY = "GK" + "0123456789ab" * 2, "5e" * 32


def _program(name: str) -> str:
    found = shutil.which(name, path=f"{BUILD / 's3/bin'}:{BUILD.parent / 's3/bin'}:{os.environ['PATH']}")
    if not found:
        raise unittest.SkipTest(f"{name} is not installed")
    return found


def _signed(method: str, url: str, wrapper: Sequence[object] = ()) -> Result:
    return run([*wrapper, "curl", "-sf", "--noproxy", "*", "-X", method, "--aws-sigv4",
                "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}",
                "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", url])


def list_bucket(address: str, prefix: str) -> str:
    """The first thousand objects, as XML."""
    return _signed("GET", f"http://{address}/backups/?list-type=2&prefix={prefix}").expect(0).out


class Minio:
    """A server that has the bucket `backups`."""

    def __init__(self, cluster: Cluster, host: str = "127.0.0.1", wrapper: Sequence[object] = ()) -> None:
        self.cluster = cluster
        self.wrapper = wrapper
        self.address = cluster.address(host)
        self.start()
        wait_until(lambda: _signed("PUT", f"http://{self.address}/backups", wrapper).code == 0,
                   "MinIO to make a bucket")

    def start(self) -> None:
        folder = self.cluster.folder
        self.process = self.cluster.spawn(
            [*self.wrapper, _program("minio"), "server", folder / "minio", "--address", self.address,
             "--quiet", "--certs-dir", folder / "minio-certs"],
            {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "MINIO_UPDATE": "off",
             "MINIO_BROWSER": "off", "MINIO_SITE_REGION": "us-east-1", "MINIO_CI_CD": "1"})


def start_garage(cluster: Cluster) -> str:
    """Returns the address of another kind of server, which has the same bucket."""
    address, peers, config = cluster.address(), cluster.address(), cluster.folder / "garage.toml"
    config.write_text(
        f'metadata_dir = "{cluster.folder}/garage/meta"\ndata_dir = "{cluster.folder}/garage/data"\n'
        f'db_engine = "sqlite"\nreplication_factor = 1\nrpc_bind_addr = "{peers}"\n'
        f'rpc_public_addr = "{peers}"\nrpc_secret = "{SECRET_KEY}"\n'
        f'[s3_api]\ns3_region = "us-east-1"\napi_bind_addr = "{address}"\n')
    garage = [_program("garage"), "-c", config]
    cluster.spawn([*garage, "server"])
    wait_until(lambda: run([*garage, "status"]).code == 0, "Garage to start")
    node = run([*garage, "node", "id", "-q"]).expect(0).out.split("@")[0]
    for command in (f"layout assign -z here -c 1G {node}", "layout apply --version 1",
                    "bucket create backups", f"key import --yes {ACCESS_KEY} {SECRET_KEY}",
                    f"bucket allow --read --write backups --key {ACCESS_KEY}"):
        run([*garage, *command.split()]).expect(0)
    return address


class Relay(ThreadingHTTPServer):
    """Passes requests on to a server, and keeps them.

    `mischief` sees each request's method and path, and may return what to do instead: an S3 error's code,
    "lose" to drop the reply, or "stall" to hold the request for a moment and then drop it.
    """

    daemon_threads = True
    STATUSES = {"InternalError": 500, "SlowDown": 503, "AccessDenied": 403}

    def __init__(self, cluster: Cluster, target: str) -> None:
        self.address = cluster.address()
        host, port = self.address.split(":")
        super().__init__((host, int(port)), _Relaying)
        self.target = target
        self.requests: list[tuple[str, str, bytes]] = []
        self.mischief: Callable[[str, str], Optional[str]] = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=(0.05, ), daemon=True).start()
        cluster.cleanup.callback(self.server_close)
        cluster.cleanup.callback(self.shutdown)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed in the middle of requests."""

    def count(self, method: str) -> int:
        return sum(request[0] == method for request in self.requests)


class _Relaying(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, body))
        mischief = self.server.mischief(self.command, self.path)
        self.close_connection = mischief in ("lose", "stall")
        if mischief == "stall":
            return time.sleep(1)
        if mischief in Relay.STATUSES:
            return self.answer(Relay.STATUSES[mischief], f"<Error><Code>{mischief}</Code></Error>".encode())
        connection = http.client.HTTPConnection(self.server.target)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        connection.request(self.command, self.path, body, headers)
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        if mischief != "lose":
            self.answer(reply.status, content, reply.getheader("ETag"))

    def answer(self, status: int, content: bytes, tag: Optional[str] = None) -> None:
        self.send_response(status)
        if tag:
            self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_DELETE = relay


class Archive:
    """In a new folder or, given a server's address, in its bucket."""

    def __init__(self, cluster: Cluster, server: Optional[str] = None, prefix: str = "shop",
                 encrypted: bool = True) -> None:
        self.cluster = cluster
        self.folder = Path(tempfile.mkdtemp(prefix="archive-", dir=cluster.folder))
        self.url = f"s3://backups/{prefix}" if server else str(self.folder)
        self.key = self.folder.with_suffix(".key")
        cluster.redoubt("keygen", self.key, "--encryption")
        self.access: list[object] = ["--archive-key", self.key if encrypted else "none"]
        if server:
            credentials = self.folder.with_suffix(".credentials")
            credentials.write_text(
                f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n")
            self.access += ["--archive-endpoint", f"http://{server}", "--archive-credentials", credentials,
                            "--archive-region", "us-east-1"]

    def options(self, every: str = "20ms") -> list[object]:
        """For `redoubt serve`."""
        return ["--archive", self.url, "--archive-every", every, *self.access]

    def failover(self, ttl: int = 2) -> list[object]:
        """With it as the arbiter. Only commits that wait for it go up soon."""
        return [*self.options("1h"), "--failover", "archive", "--lease-ttl", f"{ttl}s"]

    def command(self, name: str, *arguments: object, code: Optional[int] = 0) -> Result:
        return self.cluster.redoubt(name, self.url, *arguments, *self.access, code=code)

    def restore(self, *options: object) -> Path:
        output = Path(tempfile.mkdtemp(prefix="restored-", dir=self.cluster.folder)) / "app.db"
        self.command("restore", output, *options)
        return output

    def refusal(self, *options: object, code: int = 1) -> str:
        """What a restore that must fail says."""
        said = self.command("restore", "refused.db", *options, code=code).err
        assert not list(self.cluster.folder.glob("refused.db*"))
        return said

    def objects(self, kind: str = "*") -> list[Path]:
        """Of an archive in a folder: "log" or "snapshot", in the order of their ends."""
        return sorted(path for path in self.folder.glob(f"*/*.{kind}") if path.suffix != ".partial")
