"""Nodes and their arbiter, each on its own host, with a client on every node and a checker."""

import sys
import time
from typing import Any, Optional, Sequence, Union

from harness import BANK, GUARD, ROOT, Cluster, Node, Process, bank, wait_until
from harness.archives import Archive, Minio
from harness.etcd import Etcd, EtcdMember
from harness.network import Network
from harness.roles import settle
from harness.settings import REDOUBT, SABOTAGED
from harness.trouble import Clock

TTL = 2


class Site:
    fake_clocks = True

    def __init__(self, cluster: Cluster, sabotage: str = "", alone: bool = True,
                 bucket: bool = False) -> None:
        """Three nodes and three members of etcd or, with `bucket`, two nodes and a store.

        With `alone`, a primary may go on without a second copy.
        """
        self.cluster = cluster
        self.bucket = bucket
        self.network = Network(cluster)
        self.arbiter_hosts = [self.network.host(f"arbiter{number}") for number in range(1 if bucket else 3)]
        places = [(host.address, host.wrapper) for host in self.arbiter_hosts]
        self.arbiters: Sequence[Union[EtcdMember, Minio]]
        if bucket:
            self.arbiters = [Minio(cluster, *places[0])]
            options = Archive(cluster, self.arbiters[0].address).failover(TTL)
        else:
            etcd = Etcd(cluster, places)
            self.arbiters, options = etcd.members, etcd.options(TTL)
        self.nodes: list[Node] = []
        self.hosts, self.clocks = {}, {}
        options += ["--sync-timeout", "4s", *["--min-in-sync", 0] * alone]
        program = SABOTAGED if sabotage else REDOUBT
        for name in "ab" if bucket else "abc":
            host, clock = self.network.host(name), Clock(cluster, name)
            env = {**(clock.env if self.fake_clocks else {}),
                   **({"REDOUBT_LOSE_DATA_BY": sabotage} if sabotage else {})}
            node = self._start_node(name, *options, host=host.address, wrapper=host.wrapper, env=env,
                                    program=program)
            self.nodes.append(node)
            self.hosts[node], self.clocks[node] = host, clock
        self.wait_whole()
        self._start_witnesses()

    def _start_node(self, name: str, *options: object, **placement: Any) -> Node:
        if self.nodes:
            return self.cluster.standby(self.nodes[0], *options, name=name, **placement)
        return self.cluster.primary(*options, name=name, schema=BANK, **placement)

    def _start_witnesses(self) -> None:
        self._clients = {node: self._witness("client", node) for node in self.nodes}
        self._observer = self._witness("observer", *self.nodes)

    def _stop_witnesses(self) -> None:
        for witness in [*self._clients.values(), self._observer]:
            assert witness.stop() == 0, witness.log()[-2000:]

    def _witness(self, program: str, *nodes: Node) -> Process:
        command = [sys.executable, "-S", "-m", "faults.witnesses", program, *(node.db for node in nodes)]
        return self.cluster.spawn(command, {"PYTHONPATH": str(ROOT / "tests"), "LD_PRELOAD": str(GUARD)})

    def outcomes(self, node: Node, kind: str) -> dict[str, float]:
        """When each transfer with this outcome ended, by its token."""
        lines = (line.split() for line in self._clients[node].log().split("\n")[:-1])
        return {words[1]: float(words[2]) for words in lines if words[0] == kind}

    def wait_write(self, among: list[Node]) -> Node:
        """Waits until one of these acknowledges a commit."""
        since = time.monotonic()
        return wait_until(
            lambda: next((node for node in among
                          if max(self.outcomes(node, "acknowledged").values(), default=0) > since), None),
            f"a write on one of {among}")

    def wait_whole(self) -> Node:
        """Waits for a primary that holds the lease, with the others in sync."""
        def leader() -> Optional[Node]:
            for node in self.nodes:
                status = node.status()
                if (status["writable"] and status["election"]["lease_seconds"] > 0
                        and len(status["election"]["in_sync"]) == len(self.nodes)):
                    return node
            return None

        return wait_until(leader, "a primary with every standby in sync")

    def others(self, node: Node) -> list[Node]:
        return [other for other in self.nodes if other is not node]

    def isolate(self, node: Node) -> None:
        self.network.cut([self.hosts[node]],
                         [self.hosts[other] for other in self.others(node)] + self.arbiter_hosts)

    def kill_arbiter(self) -> None:
        for member in self.arbiters:
            member.process.kill()

    def repair(self) -> None:
        self.network.heal()
        for member in self.arbiters:
            member.process.resume()
            if not member.process.running:
                member.start()
        for node in self.nodes:
            node.resume()
            if not node.running:
                node.start(wait=False)

    def failovers(self) -> int:
        """How often the acknowledgements moved to another node."""
        order = sorted((when, node.name) for node in self.nodes
                       for when in self.outcomes(node, "acknowledged").values())
        return sum(one[1] != other[1] for one, other in zip(order, order[1:]))

    def check(self) -> dict[str, int]:
        """Ends the faults and the clients, and judges what they recorded. Returns the outcomes' counts."""
        self.repair()
        self.wait_whole()
        self.wait_write(self.nodes)
        self._stop_witnesses()
        primary = self.wait_whole()
        tokens = {kind: {token for node in self.nodes for token in self.outcomes(node, kind)}
                  for kind in ("acknowledged", "refused", "unknown")}
        present = self._present(primary)
        findings = {
            "acknowledged commits are missing": tokens["acknowledged"] - present,
            "refused commits are present": tokens["refused"] & present,
            "commits that no client made are present": present - set().union(*tokens.values()),
            **self._other_findings(primary),
        }
        found = [f"{what}: {sorted(which)[:5]}" for what, which in findings.items() if which]
        assert not found, "\n".join(found)
        self._settle(primary)
        return {kind: len(each) for kind, each in tokens.items()}

    def _present(self, primary: Node) -> set[str]:
        return bank.tokens(primary.db)

    def _other_findings(self, primary: Node) -> dict[str, set[str]]:
        return {"two nodes allowed writes at once": set(self._observer.log().splitlines())}

    def _settle(self, primary: Node) -> None:
        settle(self.cluster, primary, *self.others(primary))
