"""Power cuts, on real ext4 file systems that lie in files of the cluster's folder."""

import fcntl
import os
import struct
import unittest
from pathlib import Path
from typing import Optional

from .cluster import Cluster
from .processes import run
from .settings import BUILD

_EXT4_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, 2
_NEVER = 2**31 - 1


class Disk:
    """Takes the place of the folder NAME. Skips the test where it cannot be mounted."""

    def __init__(self, cluster: Cluster, name: str, megabytes: int = 512) -> None:
        self.path = cluster.folder / name
        self._image = cluster.folder / f"{name}.ext4"
        self.path.mkdir(exist_ok=True)
        options = ["-q", "-b", 4096, "-E", "lazy_journal_init=1"]
        run(["mkfs.ext4", *options, self._image, f"{megabytes}M"]).expect(0)
        if (mounted := run(self._mount_command())).code:
            raise unittest.SkipTest(f"cannot mount a loop device: {mounted.err}")
        cluster.cleanup.callback(run, ["umount", "--lazy", self.path])

    def _mount_command(self) -> list[object]:
        return ["mount", "-o", "loop,noinit_itable,commit=600", self._image, self.path]

    def cut_power(self) -> None:
        folder = os.open(self.path, os.O_RDONLY)
        fcntl.ioctl(folder, _EXT4_SHUTDOWN, struct.pack("I", _WITHOUT_FLUSHING))
        os.close(folder)

    def take_image(self) -> Path:
        """As a virtual machine's snapshot would. Nothing may be writing."""
        image = self._image.with_suffix(".image")
        run(["sync", "--file-system", self.path]).expect(0)
        run(["cp", "--sparse=always", self._image, image]).expect(0)
        return image

    def power_on(self, reverted_to: Optional[Path] = None) -> bool:
        """False while some process still has it open."""
        if run(["umount", self.path]).code:
            return False
        if reverted_to:
            reverted_to.replace(self._image)
        run(self._mount_command()).expect(0)
        return True


class Fuse:
    """Cuts the disks' power at a write or flush of the processes that are given `env`, and stops those."""

    def __init__(self, cluster: Cluster, *disks: Disk) -> None:
        self._file = cluster.folder / "fuse"
        paths = b"".join(bytes(disk.path) + b"\0" for disk in disks)
        self._file.write_bytes((struct.pack("i", _NEVER) + paths).ljust(4096, b"\0"))
        self.env = {"LD_PRELOAD": str(BUILD / "libpower_cut.so"), "REDOUBT_POWER_CUT": str(self._file)}

    def blow_at(self, call: int = _NEVER) -> None:
        with open(self._file, "r+b") as file:
            file.write(struct.pack("i", call))

    @property
    def blown(self) -> bool:
        return bool(struct.unpack_from("i", self._file.read_bytes())[0] <= 0)
