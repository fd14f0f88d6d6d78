"""Where things are, and what the environment may change."""

import os
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REDOUBT_BUILD", ROOT / "build")).resolve()
REDOUBT = BUILD / "redoubt"
SABOTAGED = BUILD / "redoubt_sabotaged"  # The same, but it obeys REDOUBT_LOSE_DATA_BY.
GUARD = BUILD / "libredoubt_guard.so"
_CACHE = BUILD / "CMakeCache.txt"
TSAN = _CACHE.exists() and "REDOUBT_TSAN:BOOL=ON" in _CACHE.read_text()

# Seconds. Only a failing test waits this long, so it is set for a heavily loaded machine.
PATIENCE = float(os.environ.get("REDOUBT_PATIENCE", 90))


def rounds(quick: int, full: int) -> int:
    """How much work a long test does: `full` under REDOUBT_FULL=1."""
    return full if os.environ.get("REDOUBT_FULL") == "1" else quick


def sample(name: str) -> Path:
    """A public sample database, to be copied before use. Skips the test where it is absent."""
    path = Path(os.environ.get("REDOUBT_SAMPLES", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        raise unittest.SkipTest(f"{path} is absent")
    return path
