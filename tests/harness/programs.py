"""The applications themselves. Each runs in a process of its own, started through `apps`."""

import hashlib
import itertools
import json
import os
import pickle
import random
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any, Iterator, Optional

from . import bank
from .database import connect, dump
from .workload import FormulaWorkload, Workload

_stopping = False


def _stop(*_: object) -> None:
    global _stopping
    _stopping = True


def _note(text: str) -> None:
    """One line for the test, in one write, so that a kill cannot tear it."""
    os.write(sys.stdout.fileno(), f"{text}\n".encode())


def _turns(count: Optional[int], pause: float) -> Iterator[int]:
    for turn in itertools.count() if count is None else range(count):
        if _stopping:
            return
        yield turn
        if pause:
            time.sleep(pause)


def bank_writer(paths: list[str], name: str, count: Optional[int], pause: float, timeout: float,
                persist: bool, memo_bytes: int, setup: str) -> None:
    places = itertools.cycle(paths)
    db = None
    for turn in _turns(count, pause):
        token, outcome = f"{name}-{turn}", "refused"
        try:
            if db is None:
                db = connect(Path(next(places)), "rw", timeout)
                db.executescript(setup)
            bank.begin_transfer(db, random.Random(token), token, memo_bytes)
            outcome = "unknown"
            db.execute("COMMIT")
            _note(f"acknowledged {token}")
        except sqlite3.Error as error:
            _note(f"{outcome} {token} {error}")
            if not persist:
                raise
            if db:
                db.close()
            db = None
            time.sleep(0.005)
    if db:
        db.close()


def bank_reader(path: str, pause: float, reconnect: bool) -> None:
    seen = -1
    db = connect(Path(path), "rw")
    for _ in _turns(None, pause):
        transfers = bank.audit(db)
        assert transfers >= seen, f"went back from {seen} transfers to {transfers}"
        if transfers > seen:
            _note(f"saw {transfers}")
        seen = transfers
        if reconnect:
            db.close()
            db = connect(Path(path), "rw")


def random_writer(path: str, seed: int, count: Optional[int], pause: float, ddl: bool, setup: str,
                  formulas: bool = False) -> None:
    with closing(connect(Path(path), "rw")) as db:
        db.executescript(setup)
        workload = (FormulaWorkload if formulas else Workload)(db, seed, ddl)
        for turn in _turns(count, pause):
            workload.step()
            _note(f"step {turn}")


def one_life(path: str, seed: int, steps: int, ending: str) -> None:
    """Notes the rows that it finds and leaves. Any error ends it."""
    def note_state() -> None:
        _note(f"state {hashlib.sha1(repr(dump(Path(path))).encode()).hexdigest()}")

    db = connect(Path(path), "rw")
    _note(f"version {sqlite3.sqlite_version}")
    _note(f"integrity {db.execute('PRAGMA integrity_check').fetchall()}")
    note_state()
    # Before 3.50.2, SQLite by itself may lose a spilled commit if it is killed before it closes the database.
    workload = Workload(db, seed, spills=ending == "exit")
    workload.run(steps)
    if ending == "exit":
        workload.roll_back_spilled_savepoint()
    note_state()
    if ending == "kill in a transaction":
        db.executescript("PRAGMA cache_size = 2; BEGIN; CREATE TABLE unfinished AS SELECT zeroblob(90000)")
    if ending != "exit":
        os.kill(os.getpid(), signal.SIGKILL)
    db.close()


def session(path: str, timeout: float) -> None:
    with closing(connect(Path(path), "rw", timeout)) as db:
        while request := pickle.load(sys.stdin.buffer):
            answer: Any
            try:
                answer = db.execute(*request).fetchall()
            except sqlite3.Error as error:
                answer = error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _stop)
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
