"""Litestream, replicating to a folder, and `litestream restore -f` following that folder."""

import json
import shutil
import time
from contextlib import contextmanager
from typing import Iterator, Optional

from harness import Process, wait_until
from harness.processes import run as run_command

from ..bank import Bank
from ..run import Absent, Figures, Run
from .sqlite import Sqlite

# It cannot reach any store while AWS_CA_BUNDLE is set.
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": ""}


class Litestream(Sqlite):
    def __init__(self, run: Run, bank: Optional[Bank] = None, synchronous: str = "NORMAL",
                 interval: Optional[str] = None) -> None:
        """`interval` replaces the default of 1 s for watching, shipping and following."""
        if not shutil.which("litestream"):
            raise Absent("litestream is not on the PATH")
        self.folder = run.cluster.folder / run.name("litestream")
        self.folder.mkdir()
        super().__init__(run, self.folder / "app.db", bank, synchronous)
        self.generate()
        run.result.versions["Litestream"] = self._command("version").strip().lstrip("v")
        self.interval = interval
        self.replica = self.folder / "replica"
        self.config = self.folder / "litestream.yml"
        replica = {"type": "file", "path": str(self.replica)}
        database = {"path": str(self.path), "replica": replica}
        if interval:
            database["monitor-interval"] = replica["sync-interval"] = interval
        self.config.write_text(json.dumps({"dbs": [database], "socket": {"enabled": False}}))
        self.processes: list[Process] = []

    def follower(self, tables: bool = False) -> Sqlite:
        copy = Sqlite(self.run, self.folder / "copy.db", self.bank)
        copy.reader = f"sqlite:{copy.path}?reopen"  # One left open blocks the follower, or misses changes.
        copy.poll_seconds = 1e-3  # A reader locks the follower out, so it must not poll too hard.
        self._spawn("replicate", "-config", self.config)
        wait_until(self.shipped_bytes, "Litestream's first file")
        self._spawn("restore", "-config", self.config, "-f", "-o", copy.path,
                    *(["-follow-interval", self.interval] if self.interval else []), self.path)
        self.sync(copy)
        return copy

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Its polling and compacting would otherwise take CPU from the other systems' trials."""
        for process in self.processes:
            process.pause()
        yield
        for process in self.processes:
            process.resume()

    def shipped_bytes(self) -> int:
        """The first level's files only, so without the copies that compaction makes of them."""
        return sum(file.stat().st_size for file in self.replica.glob("ltx/0/*.ltx"))

    def back_up(self) -> None:
        self._command("replicate", "-config", self.config, "-once")

    def restore(self) -> Figures:
        copy = Sqlite(self.run, self.folder / f"{self.run.name('restored')}.db", self.bank)
        self.run.settle()
        start = time.monotonic()
        self._command("restore", "-config", self.config, "-o", copy.path, self.path)
        seconds = time.monotonic() - start
        self.compare(copy)
        copy.path.unlink()
        return {"seconds": seconds}

    def _command(self, *arguments: object) -> str:
        return run_command(["litestream", *arguments], NO_CLOUD).expect(0).out

    def _spawn(self, *arguments: object) -> None:
        self.processes.append(self.run.cluster.spawn(["litestream", *arguments], NO_CLOUD))
