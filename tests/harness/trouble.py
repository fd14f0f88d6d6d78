"""Full and slow disks, damaged files and jumping clocks, confined to a cluster's folder and processes."""

import errno
import os
import struct
import sysconfig
import unittest
from pathlib import Path

from .cluster import Cluster
from .processes import run
from .settings import BUILD


class SmallDisk:
    """A tmpfs that lasts as long as the cluster. Skips the test where it cannot be mounted."""

    def __init__(self, cluster: Cluster, name: str, megabytes: int = 32) -> None:
        self.path = cluster.folder / name
        self.path.mkdir(exist_ok=True)
        mounted = run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "redoubt-test", self.path])
        if mounted.code:
            raise unittest.SkipTest(f"cannot mount a small disk: {mounted.err}")
        cluster.cleanup.callback(run, ["umount", "--lazy", self.path])
        self._filler = self.path / "filler"

    def fill(self, leave: int = 0) -> None:
        """Takes all the free space but `leave` bytes."""
        with open(self._filler, "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(filler.tell() - leave, 0))

    def free(self) -> None:
        self._filler.unlink()


class SlowDisk:
    """Delays for the processes that are given `env`."""

    def __init__(self, cluster: Cluster) -> None:
        self._file = cluster.folder / "disk.delays"
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(BUILD / "libslow_disk.so"), "REDOUBT_SLOW_DISK": str(self._file)}

    def set(self, flush: float = 0, write: float = 0) -> None:
        """In seconds."""
        with open(self._file, "r+b") as file:
            file.write(struct.pack("<II", round(flush * 1e6), round(write * 1e6)))


class Clock:
    """A wall clock for the processes that are given `env`, through libfaketime. Monotonic time stays true."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        library = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "faketime/libfaketimeMT.so.1")
        if not library.exists():
            raise unittest.SkipTest("libfaketime is not installed")
        self._file = cluster.folder / f"{name}.clock"
        self.set(0)
        self.env = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(self._file),
                    "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1",
                    "FAKETIME_FORCE_MONOTONIC_FIX": "0"}

    def set(self, seconds_ahead: int) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds_ahead:+d}\n")
        draft.replace(self._file)


def flip_byte(path: Path, offset: int) -> None:
    """Never use this on a database that this process has a connection to: it would drop the locks."""
    before = path.stat()
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 0x55]), offset)
        os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))  # As a failing disk leaves it.
