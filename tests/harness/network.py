"""Hosts in network namespaces of their own, joined by a bridge that reaches nothing else."""

import os
import unittest

from .cluster import Cluster
from .processes import run


class Host:
    def __init__(self, name: str, namespace: str, address: str) -> None:
        self.name = name
        self.namespace = namespace
        self.address = address
        self.wrapper = ["nsenter", f"--net=/run/netns/{namespace}"]

    def __repr__(self) -> str:
        return self.name

    def nft(self, script: str) -> None:
        run([*self.wrapper, "nft", script]).expect(0)


class Network:
    """Lasts as long as the cluster. Skips the test where namespaces cannot be made."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._prefix = f"redoubt-{os.getpid()}-{id(self):x}"
        self._troubled: set[Host] = set()
        self._hosts = 0
        self._switch = self._namespace("switch")
        self._ip(self._switch, "link add bridge0 up type bridge")

    def host(self, name: str) -> Host:
        self._hosts += 1
        host = Host(name, self._namespace(name), f"10.77.0.{self._hosts}")
        self._ip(self._switch, f"link add port{self._hosts} up master bridge0 type veth"
                               f" peer name eth0 netns {host.namespace}")
        for command in (f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            self._ip(host.namespace, command)
        host.nft("add table ip faults; add chain ip faults input { type filter hook input priority 0; }")
        return host

    def drop(self, senders: list[Host], receivers: list[Host], percent: int = 100) -> None:
        """Loses packets in one direction."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        sources = ", ".join(sender.address for sender in senders)
        for receiver in receivers:
            receiver.nft(f"add rule ip faults input iifname eth0 ip saddr {{ {sources} }} {chance} drop")
            self._troubled.add(receiver)

    def cut(self, one: list[Host], other: list[Host]) -> None:
        self.drop(one, other)
        self.drop(other, one)

    def heal(self) -> None:
        while self._troubled:
            self._troubled.pop().nft("flush chain ip faults input")

    def _namespace(self, name: str) -> str:
        namespace = f"{self._prefix}-{name}"
        made = run(["ip", "netns", "add", namespace])
        if made.code:
            raise unittest.SkipTest(f"cannot make a network namespace: {made.err}")
        self._cluster.cleanup.callback(run, ["ip", "netns", "delete", namespace])
        return namespace

    @staticmethod
    def _ip(namespace: str, command: str) -> None:
        run(["ip", "-n", namespace, *command.split()]).expect(0)
