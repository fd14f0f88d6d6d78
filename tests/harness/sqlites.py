"""Debian's SQLite, which the daemon has too, and a current one, which an application may have."""

import os
import pickle
import subprocess
import sys
import unittest
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional

from .settings import PATIENCE, ROOT

_CALL = """
import pickle, sys
function, *arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


@dataclass(frozen=True)
class Sqlite:
    name: str
    prefix: Optional[Path] = None

    def __str__(self) -> str:
        return self.name

    @property
    def present(self) -> bool:
        return not self.prefix or (self.prefix / "bin/sqlite3").exists()

    @property
    def shell(self) -> str:
        return str(self.prefix / "bin/sqlite3") if self.prefix else "sqlite3"

    @property
    def env(self) -> dict[str, str]:
        """Makes a Python process use it. Skips the test where it is absent."""
        if not self.present:
            raise unittest.SkipTest("`./dev test` installs a current SQLite where micromamba is present")
        return {"LD_PRELOAD": str(self.prefix / "lib/libsqlite3.so")} if self.prefix else {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a function of the harness on this SQLite."""
        if not self.env:
            return function(*arguments)
        done = subprocess.run([sys.executable, "-c", _CALL], input=pickle.dumps((function, *arguments)),
                              env={**os.environ, **self.env, "PYTHONPATH": str(ROOT / "tests")},
                              capture_output=True, timeout=2 * PATIENCE)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-4000:]
        return pickle.loads(done.stdout)


DEBIANS = Sqlite("debians")
CURRENT = Sqlite("current", ROOT / "build/sqlite")
SQLITES = [DEBIANS, CURRENT]
