"""What one measure found, as saved in MEASURE.json."""

import json
import os
import platform
import re
import sqlite3
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness import ROOT
from harness.processes import run

from .sizes import GIB, Sizes


@dataclass
class Result:
    smoke: bool
    date: str
    commit: str
    machine: str
    versions: dict[str, str]
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By case, then by column.
    absent: dict[str, str] = field(default_factory=dict)  # By case, the reason.
    failed: dict[str, str] = field(default_factory=dict)
    seconds: float = 0

    @classmethod
    def begin(cls, sizes: Sizes, scratch: Path) -> "Result":
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
        file_system = run(["findmnt", "--noheadings", "--output", "FSTYPE", "--target", scratch]).out.split()
        machine = (f"{os.cpu_count()} cores ({model[0]}), {memory:.0f} GiB, {file_system[-1]}, "
                   f"Linux {platform.release().split('-')[0]}")
        commit = run(["git", "describe", "--always", "--dirty"], cwd=ROOT).out.strip()
        return cls(sizes.is_smoke, time.strftime("%Y-%m-%d"), commit, machine,
                   {"SQLite": sqlite3.sqlite_version})

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(asdict(self), indent=1)
        path.write_text(re.sub(r"\[\n[^]]*]", lambda row: " ".join(row[0].split()), text) + "\n")


def load(folder: Path) -> dict[str, Result]:
    return {path.stem: Result(**json.loads(path.read_text())) for path in sorted(folder.glob("*.json"))}
