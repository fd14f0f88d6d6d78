"""What a process has used, as the kernel counts it."""

import os
import re
import time
from pathlib import Path

from harness import Process
from harness.processes import run


def cpu_seconds(process: Process) -> float:
    """To the nanosecond, unlike /proc/PID/stat. The clock's number is clock_getcpuclockid(3)'s."""
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_mib(process: Process) -> float:
    return _status(process, "VmHWM") / 1024


def resident_mib(process: Process) -> float:
    return _status(process, "VmRSS") / 1024


def threads(process: Process) -> int:
    return _status(process, "Threads")


def _status(process: Process, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])


def bytes_received_from(address: str) -> int:
    """TCP payload that the open connections to an address have received, so with all framing and TLS."""
    sockets = run(["ss", "--tcp", "--info", "--numeric", "dst", address]).expect(0).out
    return sum(map(int, re.findall(r"bytes_received:(\d+)", sockets)))


def evict(path: Path) -> None:
    """Drops one file from the page cache."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
