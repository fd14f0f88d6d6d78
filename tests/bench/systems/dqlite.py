"""Three voting dqlite nodes, each run by go-dqlite's demonstration server."""

import json
import shutil

from harness import Process, wait_until
from harness.processes import run as run_command

from ..run import Absent, Run
from .site import Site

_NODES = 3
_VOTER = 0


class Dqlite(Site):
    def __init__(self, run: Run) -> None:
        if not shutil.which("dqlite-demo"):
            raise Absent("go-dqlite is not installed")
        super().__init__(run, None)
        run.result.versions["dqlite"] = run_command(
            ["dpkg-query", "--show", "--showformat=${source:Upstream-Version}", "libdqlite0"]).out
        self.folder = run.cluster.folder / run.name("dqlite")
        self.addresses = [run.cluster.address() for _ in range(_NODES)]
        self.writer = self.reader = "dqlite:" + ",".join(each.split(":")[1] for each in self.addresses)
        self.servers: dict[str, Process] = {}
        for address in self.addresses:
            self.start_node(address)
        self.execute(*self.bank.statements())

    def start_node(self, address: str) -> None:
        first = self.addresses[0]
        self.servers[address] = self.run.cluster.spawn(
            ["dqlite-demo", "--dir", self.folder, "--db", address, "--api", self.run.cluster.address(),
             *(["--join", first] if address != first else [])])
        wanted = _NODES if len(self.servers) == _NODES else 1  # Of two nodes, only one votes.
        wait_until(lambda: (self.folder / address / "info.yaml").exists(), f"dqlite at {address}")
        wait_until(lambda: self._has(len(self.servers), wanted), f"dqlite at {address} to join")

    def leader(self) -> str:
        return self._ask(".leader").strip()

    def _has(self, members: int, voters: int) -> bool:
        roles = [node["Role"] for node in json.loads(self._ask(".cluster"))]
        return len(roles) == members and roles.count(_VOTER) == voters

    def _ask(self, command: str) -> str:
        return run_command(["dqlite", "--servers", ",".join(self.servers), "--format", "json", "demo",
                            command]).expect(0).out
