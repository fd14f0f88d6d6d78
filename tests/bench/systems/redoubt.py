"""An SQLite file with its redoubt daemon."""

import shutil
import os
import struct
import time
from typing import Optional

from harness import GUARD, REDOUBT, Process, wait_until
from harness.node import lsa_key
from harness.processes import run as run_command

from .. import simulation
from ..bank import Bank
from ..run import Figures, Run
from .sqlite import Sqlite

_LOG_PAGE_BYTES = 16384
_DECODER_REST_SECONDS = 0.3


class Redoubt(Sqlite):
    def __init__(self, run: Run, *options: object, bank: Optional[Bank] = None,
                 synchronous: str = "NORMAL") -> None:
        self.node = run.cluster.node(run.name("node"), *options)
        super().__init__(run, self.node.db, bank, synchronous)
        self.remote = simulation.address_for_peers(run.cluster, self.node.address)
        self.node.options += ["--advertise", self.remote]
        if {"--sync", "--etcd", "--failover"} & set(options):
            self.guard()

    def guard(self) -> None:
        self.wrapper = ["env", f"LD_PRELOAD={GUARD} {os.environ.get('LD_PRELOAD', '')}"]

    @classmethod
    def primary(cls, run: Run, *options: object, bank: Optional[Bank] = None,
                synchronous: str = "NORMAL", schema: str = "") -> "Redoubt":
        """Returns once it has its first snapshot, so that taking it is no part of a trial."""
        site = cls(run, *options, bank=bank, synchronous=synchronous)
        site.generate(schema)
        site.start()
        site.node.wait_for(lambda status: status["writable"] and status["storage"]["restorable_from"],
                           "to take its first snapshot", site.patience)
        return site

    def unseeded(self, *options: object) -> "Redoubt":
        """A follower that has not been started."""
        return Redoubt(self.run, "--follow", self.remote, *options, bank=self.bank,
                       synchronous=self.synchronous)

    def standby(self, *options: object) -> "Redoubt":
        standby = self.unseeded(*options)
        standby.start()
        standby.node.wait_for(lambda status: status["healthy"] and not status["activity"], "to be seeded",
                              self.patience)
        self.sync(standby)
        return standby

    def follower(self, tables: bool = False) -> "Redoubt":
        return self.standby("--tables") if tables else self.standby()

    def wait_in_sync(self, standby: "Redoubt") -> None:
        self.node.wait_for(lambda status: status["writable"] and any(
            each["node"] == standby.node.name and each["in_sync"] for each in status["followers"]),
            f"to have {standby.node} in sync")

    def wait_checkpointed(self) -> None:
        """An idle daemon checkpoints after a second or two, and that flush would stall another's trial."""
        def checkpointed() -> bool:
            with open(f"{self.path}-shm", "rb") as index:
                frames, backfilled = struct.unpack("=16xI76xI", index.read(100))
            return bool(frames == backfilled)

        wait_until(checkpointed, f"{self.node} to checkpoint")
        os.sync()

    def wait_decoded(self) -> None:
        """Until its row cache has stopped growing."""
        def at_rest() -> bool:
            before = self.node.status()["decode_seconds"]
            time.sleep(_DECODER_REST_SECONDS)
            return bool(self.node.status()["decode_seconds"] == before)

        wait_until(at_rest, f"{self.node} to finish decoding", self.patience)

    def logged_bytes(self) -> int:
        self.node.catch_up()
        page, offset = lsa_key(self.node.status()["flushed_lsa"])
        return page * _LOG_PAGE_BYTES + offset

    def restart(self) -> None:
        """Which also empties its row cache."""
        self.node.catch_up()
        self.node.restart()
        self.node.wait_writable()
        self.node.catch_up()

    def process(self) -> Process:
        return self.node.process

    def start(self) -> None:
        self.node.start(wait=False)

    def stop(self) -> None:
        self.node.stop()

    def remove(self) -> None:
        self.node.kill()
        shutil.rmtree(self.path.parent)

    def restore(self) -> Figures:
        """Restores the latest commit from this node's data directory, and checks the result."""
        copy = Sqlite(self.run, self.run.cluster.folder / f"{self.run.name('restored')}.db", self.bank)
        self.node.catch_up()
        self.run.settle()
        start = time.monotonic()
        done = run_command(["time", "--format=%M", REDOUBT, "restore", self.node.data_dir, copy.path],
                           timeout=self.patience).expect(0)
        seconds = time.monotonic() - start
        self.compare(copy)
        copy.path.unlink()
        return {"seconds": seconds, "memory": int(done.err.split()[-1]) / 1024}
