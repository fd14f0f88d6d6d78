"""Loopback ports that no other run of the harness is given."""

import random
import socket

# Below the kernel's range for outgoing connections, so a port stays free while its daemon restarts.
_PORTS = range(10000, 32000)
_claims: dict[int, socket.socket] = {}


def free_port() -> int:
    """A port that is this process's until it exits or calls `release_port`."""
    for port in random.SystemRandom().sample(_PORTS, 1000):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0redoubt-test-port-{port}")  # Abstract: it goes when the process does.
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims[port] = claim
        return port
    raise RuntimeError("no loopback port is free")


def release_port(port: int) -> None:
    _claims.pop(port).close()
