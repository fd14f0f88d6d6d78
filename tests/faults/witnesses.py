"""Guarded programs that record what they see of a cluster: `python3 -m faults.witnesses NAME DATABASE...`."""

import itertools
import os
import random
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import bank, connect

_stopping = False


def _stop(*_: object) -> None:
    global _stopping
    _stopping = True


def _note(text: str) -> None:
    os.write(sys.stdout.fileno(), f"{text}\n".encode())


def client(path: Path) -> None:
    """Tries one node for ever, whatever its role, and notes each outcome with its time."""
    chance = random.Random(path.parent.name)
    for turn in itertools.count():
        if _stopping:
            return
        token, committing = f"{path.parent.name}-{turn}", False
        try:
            with closing(connect(path, "rw", timeout=1)) as db:
                db.execute("PRAGMA synchronous = NORMAL")
                bank.begin_transfer(db, chance, token, 16)
                committing = True
                db.execute("COMMIT")
                outcome = "acknowledged"
        except sqlite3.Error as error:
            unknown = committing and error.sqlite_errorcode == sqlite3.SQLITE_IOERR_FSYNC
            outcome = "unknown" if unknown else "refused"
        _note(f"{outcome} {token} {time.monotonic()}")
        time.sleep(0.05 if outcome == "refused" else 0.02)


def observer(*paths: Path) -> None:
    """Notes any moment at which the guards of two nodes both allow writes."""
    def writable(path: Path) -> bool:
        try:
            with closing(connect(path, "ro")) as db:
                return bool(db.execute("PRAGMA redoubt_guard").fetchall()[0][0] == "writable")
        except sqlite3.OperationalError:
            return False  # The file is being replaced.

    while not _stopping:
        started = time.monotonic()
        found = [path for path in paths if writable(path)]
        # The first must be writable both before and after the second, too soon for two changes of primary.
        if len(found) > 1 and writable(found[0]) and time.monotonic() - started < 0.05:
            _note(f"overlap {'+'.join(path.parent.name for path in found)}")
        time.sleep(0.025)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _stop)
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
