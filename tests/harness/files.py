"""What operators do to a database's files, and what a primary says when it will not go on from them."""

import shutil
from contextlib import closing
from pathlib import Path

from .database import connect, pages
from .node import Node
from .waiting import wait_until

WAYS_OUT = ("redoubt restore --in-place", "redoubt adopt")


def backup(path: Path, target: Path, way: str = "cp") -> Path:
    """A copy of a live database: its very bytes, or what `.backup` or `VACUUM INTO` makes."""
    with closing(connect(path, "ro")) as source:
        if way == "cp":
            image = pages(path)
            image[18] = 2
            target.write_bytes(image)
        elif way == ".backup":
            with closing(connect(target)) as copy:
                source.backup(copy)
        else:
            source.execute("VACUUM INTO ?", (str(target),))
    return target


def file_alone(node: Node, target: Path) -> Path:
    """What `cp` of the database alone gives. This process must have no connection to it."""
    return Path(shutil.copyfile(node.db, target))


def delete_wal(node: Node) -> None:
    for suffix in ("-wal", "-shm"):
        Path(f"{node.db}{suffix}").unlink(missing_ok=True)


def wait_wal_empty(node: Node) -> None:
    wait_until(lambda: not node.wal.exists() or node.wal.stat().st_size == 0, f"{node} to empty its -wal")


def refuses_file(node: Node) -> str:
    """Starts a primary that must refuse its file, and returns what it said."""
    said = node.refusal()
    assert all(way in said for way in WAYS_OUT), said
    return said
