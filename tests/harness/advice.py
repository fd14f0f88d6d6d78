"""Doing what a message says, as an operator who pastes it into a shell."""

import json
import os
import re
from typing import Mapping, Optional

from .cluster import Cluster
from .node import Node
from .processes import Result, run
from .settings import BUILD
from .waiting import wait_until
from .web import fetch


def commands(message: str, words: str = "") -> list[str]:
    """What stands between backticks, and has these words."""
    return [command for command in re.findall("`([^`]*)`", message) if words in command]


def obey(cluster: Cluster, message: str, words: str, env: Optional[Mapping[str, str]] = None) -> Result:
    """Runs the message's one command with these words, exactly as printed. There is no default key."""
    found = set(commands(message, words))
    assert len(found) == 1, f"{len(found)} commands with {words!r} in: {message}"
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "XDG_CONFIG_HOME": str(cluster.folder / "no-config"),
           **(env or {})}
    return run(["sh", "-c", found.pop()], env, cwd=cluster.folder).expect(0)


def notices(node: Node) -> str:
    """What its dashboard says, a line for each notice."""
    code, body = fetch(node.http, "/cluster")
    found = json.loads(body)["notices"] if code == 200 else []
    return "\n".join(f"{notice['title']}: {notice['text']}" for notice in found)


def wait_notice(node: Node, words: str) -> str:
    return wait_until(lambda: next((line for line in notices(node).splitlines() if words in line), None),
                      f"the dashboard of {node} to say {words!r}")


def all_that_is_said(*nodes: Node) -> str:
    """Their statuses, logs and dashboards."""
    return "\n".join(text for node in nodes for text in (node.cli("status").out, node.log(), notices(node)))
