"""The second profile: a millisecond more for each flush of every program, and for each round trip."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, Cluster, wait_until

PREFIX = "slow-"
FLUSH_SECONDS = 0.001
_ROUND_TRIP_SECONDS = 0.001


def is_on() -> bool:
    return "REDOUBT_SLOW_DISK" in os.environ


def run_inside(added_flush: float, arguments: list[str]) -> None:
    """Runs this command again with slow flushes, which all that it starts inherits."""
    with tempfile.TemporaryDirectory(prefix="redoubt-bench-") as name:
        folder = Path(name)
        shutil.copy(BUILD / "libslow_disk.so", folder)
        (folder / "delays").write_bytes(struct.pack("<II", round(added_flush * 1e6), 0))
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755)  # PostgreSQL runs as another user.
        slow = {"LD_PRELOAD": str(folder / "libslow_disk.so"), "REDOUBT_SLOW_DISK": str(folder / "delays")}
        subprocess.run([sys.executable, "-m", "bench", *arguments], env={**os.environ, **slow})


def address_for_peers(cluster: Cluster, address: str) -> str:
    if not is_on():
        return address
    near = cluster.address()
    relay = cluster.spawn([BUILD / "bench_driver", "relay", near.split(":")[1], address.split(":")[1],
                           _ROUND_TRIP_SECONDS / 2])
    wait_until(lambda: "relaying" in relay.log(), "the relay to start")
    return near
