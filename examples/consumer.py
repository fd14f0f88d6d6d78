#!/usr/bin/python3
"""Follows redoubt's change stream, printing each commit once it is whole, and resumes where it stopped.

Usage: consumer.py HOST:PORT CLUSTER_KEY CURSOR_FILE
It needs the messages: protoc --python_out=. -I /usr/include redoubt/v1/changes.proto
"""

import queue
import sys
from pathlib import Path
from typing import Any, Iterator

import grpc
from redoubt.v1 import changes_pb2 as pb


def unpack(batches: Iterator[Any]) -> Iterator[Any]:
    """Each change, with the pieces of a large one put together."""
    pieces = bytearray()
    for batch in batches:
        yield from batch.changes
        pieces += batch.piece
        if batch.last_piece:
            yield pb.Change.FromString(bytes(pieces))
            pieces.clear()


def values(fields: Any) -> dict[str, Any]:
    return {field.name: (kind := field.WhichOneof("value")) and getattr(field, kind) for field in fields}


def main(address: str, key_file: str, cursor_file: str) -> None:
    key, cursor = Path(key_file).read_bytes(), Path(cursor_file)
    channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(key, key, key),
                                  [("grpc.ssl_target_name_override", "redoubt"),
                                   ("grpc.enable_http_proxy", 0)])
    stream = channel.stream_stream("/redoubt.v1.Changes/Stream", pb.ChangesRequest.SerializeToString,
                                   pb.ChangeBatch.FromString)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    requests.put(pb.ChangesRequest(consumer="example", watch=True,
                                   after=cursor.read_text() if cursor.exists() else ""))

    commit = []
    for change in unpack(stream(iter(requests.get, None))):
        if change.op not in (pb.Change.COMMIT, pb.Change.HEARTBEAT):
            commit.append(change)
            continue
        for each in commit:
            print(pb.Change.Op.Name(each.op), each.table, each.sql or values(each.new_row or each.key),
                  flush=True)
        commit.clear()
        # A crash just here repeats a commit. A cursor stored in the work's own transaction would not.
        draft = cursor.with_name(cursor.name + ".new")
        draft.write_text(change.lsa)
        draft.replace(cursor)
        requests.put(pb.ChangesRequest(acknowledge=change.lsa))


if __name__ == "__main__":
    main(*sys.argv[1:])
