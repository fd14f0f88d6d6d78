"""A real etcd, of one member or several, that lasts as long as its cluster."""

import json
import shutil
import unittest
from pathlib import Path
from typing import Any, Optional, Sequence

from .cluster import Cluster
from .processes import Process, Result, run
from .waiting import wait_until


class EtcdMember:
    def __init__(self, cluster: Cluster, name: str, host: str, wrapper: Sequence[object]) -> None:
        self.cluster = cluster
        self.name = name
        self.wrapper = wrapper
        self.address = cluster.address(host)
        self.peer_url = f"http://{cluster.address(host)}"
        self.folder = cluster.folder / name
        self.options: list[object] = []
        self.process: Process

    def __repr__(self) -> str:
        return self.name

    def start(self) -> None:
        self.process = self.cluster.spawn([*self.wrapper, "etcd", *self.options])


class Etcd:
    """`places` are each member's host and command wrapper. With `tls`, clients need certificates too."""

    def __init__(self, cluster: Cluster, places: Sequence[tuple[str,
                                                                Sequence[object]]] = (("127.0.0.1", ()), ),
                 tls: bool = False, flags: Sequence[object] = ()) -> None:
        if not shutil.which("etcd") or not shutil.which("etcdctl"):
            raise unittest.SkipTest("etcd-server and etcd-client are not installed")
        self.members = [EtcdMember(cluster, f"etcd{n}", *place) for n, place in enumerate(places)]
        self.tls = tls
        self.login: list[str] = []  # For etcdctl.
        self.certificate, self.key = cluster.folder / "etcd.crt", cluster.folder / "etcd.key"
        if tls:
            _make_certificate(self.certificate, self.key)
        self.peers = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            url = f"{'https' if tls else 'http'}://{member.address}"
            member.options = [
                "--name", member.name, "--data-dir", member.folder, "--initial-cluster", self.peers,
                "--listen-client-urls", url, "--advertise-client-urls", url, "--pre-vote",
                "--listen-peer-urls", member.peer_url, "--initial-advertise-peer-urls", member.peer_url,
                *flags]
            if tls:
                member.options += ["--client-cert-auth",
                                   *self._tls_options("--trusted-ca-file", "--cert-file", "--key-file")]
        self.start()

    def options(self, ttl: int = 2) -> list[object]:
        """For `redoubt serve`."""
        tls = self._tls_options("--etcd-ca", "--etcd-cert", "--etcd-key")
        endpoints = ",".join(member.address for member in self.members)
        return ["--etcd", endpoints, "--lease-ttl", f"{ttl}s", *tls]

    def start(self) -> None:
        for member in self.members:
            member.start()
        wait_until(lambda: self.control("get", "/", code=None).code == 0, "etcd to answer")

    def kill(self) -> None:
        for member in self.members:
            member.process.kill()

    def control(self, *arguments: object, code: Optional[int] = 0) -> Result:
        """Runs etcdctl beside the first member."""
        first = self.members[0]
        tls = self._tls_options("--cacert", "--cert", "--key")
        command = [*first.wrapper, "etcdctl", "--endpoints", first.address, *tls, *self.login, *arguments]
        return run(command, {"ETCDCTL_API": "3"}).expect(code)

    def require_login(self, user: str, password: str) -> None:
        """Turns authentication on. The user has a role of its name, which may read and write /redoubt/."""
        for name, secret in (("root", "root"), (user, password)):
            self.control("user", "add", f"{name}:{secret}")
            self.control("role", "add", name)
            self.control("user", "grant-role", name, name)
        self.permit(user, "readwrite")
        self.control("auth", "enable")
        self.login = ["--user", "root:root"]

    def permit(self, role: str, access: str) -> None:
        self.control("role", "grant-permission", role, "--prefix", access, "/redoubt/")

    def revision(self) -> int:
        return int(self.control("get", "/", "--write-out", "json").json()["header"]["revision"])

    def record(self) -> Any:
        """The only database's record; None if there is none."""
        lines = self.control("get", "--prefix", "/redoubt/").out.splitlines()
        return next((json.loads(value) for key, value in zip(lines, lines[1:]) if key.endswith("/record")),
                    None)

    def restore(self, snapshot: Path) -> None:
        """Replaces a one-member etcd's data with a snapshot."""
        member, = self.members
        self.kill()
        shutil.rmtree(member.folder)
        self.control("snapshot", "restore", snapshot, "--name", member.name, "--data-dir", member.folder,
                     "--initial-cluster", self.peers, "--initial-advertise-peer-urls", member.peer_url)
        self.start()

    def _tls_options(self, authority: str, certificate: str, key: str) -> list[object]:
        return [authority, self.certificate, certificate, self.certificate, key, self.key] if self.tls else []


def _make_certificate(certificate: Path, key: Path) -> None:
    """One that is its own authority."""
    run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
         "-subj", "/CN=etcd", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key,
         "-out", certificate]).expect(0)
