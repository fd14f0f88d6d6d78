"""Checks on the outcome of a change of primary."""

from pathlib import Path

from .bank import BANK
from .cluster import Cluster
from .database import is_writable
from .node import Node
from .processes import run


def follows(node: Node, primary: Node) -> None:
    """Waits until a node is a connected standby in its primary's epoch."""
    epoch = primary.wait_writable()["epoch"]
    node.wait_for(lambda status: (status["role"], status["state"], status["epoch"], status["connected"])
                  == ("standby", "standby", epoch, True), f"to follow {primary} in epoch {epoch}")


def settle(cluster: Cluster, primary: Node, *standbys: Node) -> None:
    """With the writers stopped: one node is the primary, and the others are read-only copies of it."""
    for standby in standbys:
        follows(standby, primary)
    cluster.converge(primary, *standbys)
    assert not any(is_writable(standby.db) for standby in standbys)


def saved_scripts(node: Node) -> list[Path]:
    return sorted(node.data_dir.glob("diverged/*/commits.sql"))


def replay(script: Path, database: Path) -> None:
    """Runs saved SQL as the runbook says to."""
    run(["sqlite3", "-bail", "-cmd", ".dbconfig enable_trigger off", database, f".read '{script}'"]).expect(0)


def wait_in_sync(primary: Node, *standbys: Node) -> None:
    names = {standby.name for standby in standbys}
    primary.wait_for(lambda status: status["writable"] and names == {
        entry["node"] for entry in status["followers"] if entry["in_sync"]}, f"to have {names} in sync")


def sync_pair(cluster: Cluster, *options: object, schema: str = BANK) -> tuple[Node, Node]:
    primary = cluster.primary("--sync", *options, schema=schema)
    standby = cluster.standby(primary, *options)
    wait_in_sync(primary, standby)
    return primary, standby
