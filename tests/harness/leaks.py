"""Looking for a marker value in all that a filtered reader is sent, prints and stores."""

import base64
import functools
import queue
import runpy
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from .cluster import Cluster
from .database import query, scalar
from .node import Node
from .processes import run
from .rows import INFO
from .settings import PATIENCE, ROOT

# One full-text token. No four of its bytes occur elsewhere, so LZ4 leaves its first use as it is.
SECRET = "zq7xk9vw3jh5mq2z"


def shows(data: bytes, marker: str = SECRET) -> bool:
    """Also inside a blob, which the audit log has in hex, and the change stream in base64."""
    plain = marker.encode()
    shifted = (base64.b64encode(plain[skip:skip + 12]) for skip in range(3))
    return any(form in data for form in (plain, plain.hex().encode(), plain.hex().upper().encode(), *shifted))


def files_showing(replica: Node, marker: str = SECRET) -> list[str]:
    """Among those in its folder. This process must have no connection to its database."""
    found = []
    for path in replica.db.parent.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and shows(path.read_bytes(), marker):
                found.append(path.name)
    return found


def audit_dir(replica: Node) -> Path:
    return replica.db.parent / "audit"


def audited_replica(cluster: Cluster, source: Node, *options: object, name: str = "r") -> Node:
    """A table replica that is caught up, with an audit log where `files_showing` looks."""
    replica = cluster.node(name, "--follow", source.address, "--tables")
    replica.options += map(str, ["--audit-dir", audit_dir(replica), *options])
    replica.start().catch_up()
    return replica


def layout(path: Path) -> dict[str, list[str]]:
    """The columns of each table, but for SQLite's, redoubt's and shadow tables."""
    tables = query(path, "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual')"
                         " AND name NOT LIKE 'sqlite^_%' ESCAPE '^' AND name <> ?", (INFO,))
    return {table: [name for name, in query(path, "SELECT name FROM pragma_table_xinfo(?)", (table,))]
            for table, in tables}


def listed(status: dict[str, Any], kind: str = "withheld") -> set[str]:
    """The names that the sentences in one of a replica's lists start with."""
    return {sentence.split()[0].rstrip(":,") for sentence in status["table_apply"][kind]}


def cursor_of(replica: Node) -> bytes:
    """Its filter and position. It must be stopped."""
    return bytes(scalar(replica.db, f"SELECT cursor FROM {INFO}"))


@functools.cache
def _messages() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run(["protoc", f"--python_out={folder}", "-I", ROOT / "proto", "redoubt/v1/changes.proto"]).expect(0)
        return runpy.run_path(f"{folder}/redoubt/v1/changes_pb2.py")


def sent_after(source: Node, cursor: bytes, until: str, reload: bool = False) -> bytes:
    """What a replica at `cursor` is sent, inside the TLS, until it is current and has seen `until`."""
    key, messages = source.key.read_bytes(), _messages()
    options = [("grpc.ssl_target_name_override", "redoubt"), ("grpc.enable_http_proxy", 0)]
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    requests.put(messages["ReplicateRequest"](node="tap", cursor=cursor, reload=[b"*"] * reload))
    sent = b""
    with grpc.secure_channel(source.address, grpc.ssl_channel_credentials(key, key, key), options) as channel:
        replicate = channel.stream_stream("/redoubt.v1.Changes/Replicate",
                                          messages["ReplicateRequest"].SerializeToString,
                                          messages["ReplicaBatch"].FromString)
        try:
            for batch in replicate(iter(requests.get, None), timeout=PATIENCE):
                sent += batch.commits
                if batch.read_to >= batch.end and shows(sent, until):
                    return sent
        finally:
            requests.put(None)
    raise AssertionError(f"{source} ended the stream early")
