"""Daemons that serve several databases from a configuration file."""

import json
import signal
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from .bank import BANK
from .cluster import Cluster
from .database import execute
from .node import Node, Status
from .waiting import wait_until


class GroupNode(Node):
    """`settings` are the file's keys, and `databases` each one's own. Both may be changed between runs."""

    settings: dict[str, Any]
    databases: dict[str, dict[str, Any]]

    def path(self, database: str) -> Path:
        return self.db.with_name(f"{database}.db")

    def write_configuration(self) -> Path:
        def keys(table: Mapping[str, Any]) -> str:
            return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

        own = {"name": self.name, "listen": self.address, "http": self.http or "off"}
        if "tls_ca" not in self.settings:
            own["key"] = str(self.key)
        tables = [keys({"path": f"{name}.db", **table}) for name, table in self.databases.items()]
        path = self.db.with_name("redoubt.toml")
        path.write_text("[[database]]\n".join([keys(own | self.settings), *tables]))
        return path

    def command(self) -> list[object]:
        return [*self.wrapper, self.program, "serve", "--config", self.write_configuration()]

    def reload(self) -> None:
        self.write_configuration()
        self.process.signal(signal.SIGHUP)

    def statuses(self) -> dict[str, Status]:
        result = self.cli("status", "--json", code=None)
        return {each["name"]: each for each in result.json()["databases"]} if result.out else {}

    def wait_all(self, condition: Callable[[Status], object], what: str) -> dict[str, Status]:
        last: dict[str, Status] = {}

        def met() -> bool:
            nonlocal last
            last = self.statuses()
            return last.keys() == self.databases.keys() and all(map(condition, last.values()))

        try:
            wait_until(met, f"every database of {self} {what}")
        except AssertionError as error:
            error.add_note(f"its last statuses: {last}")
            raise
        return last

    def wait_grouped(self, role: str) -> dict[str, Status]:
        """Waits until all its databases are one healthy group."""
        return self.wait_all(lambda status: status["healthy"] and status["role"] == role and status.get(
            "group", {}).get("databases") == len(self.databases), f"to be a healthy {role} in one group")


def group_node(cluster: Cluster, name: str, databases: Sequence[str], **settings: Any) -> GroupNode:
    """One that is not started yet. Unless it follows, it gets a bank in each database that is missing."""
    plain = cluster.node(name, db=cluster.folder / name / f"{databases[0]}.db")
    node = GroupNode(plain.name, plain.db, plain.address, None, plain.key, plain.log_path, (), (), {},
                     plain.program)
    cluster.nodes[-1] = node
    node.settings, node.databases = settings, {database: {} for database in databases}
    for database in databases:
        if "follow" not in settings and not node.path(database).exists():
            execute(node.path(database), BANK)
    return node


def group_of_nodes(cluster: Cluster, names: str, databases: Sequence[str],
                   **settings: Any) -> list[GroupNode]:
    """A primary and its standbys, each named by a letter, once all have the databases in one group."""
    first = group_node(cluster, names[0], databases, **settings)
    first.start()
    rest = [group_node(cluster, name, databases, follow=first.address, **settings) for name in names[1:]]
    for node in rest:
        node.start()
    first.wait_all(lambda status: len(status["members"]) == len(names) and (
        not status["sync"] or all(member["in_sync"] for member in status["members"])), "to have its members")
    first.wait_grouped("primary")
    for node in rest:
        node.wait_grouped("standby")
        node.wait_all(lambda status: len(status["members"]) == len(names), "to know the members")
    return [first, *rest]
