"""Waiting on conditions."""

import time
from typing import Callable, Optional, TypeVar

from .settings import PATIENCE

T = TypeVar("T")


def wait_until(condition: Callable[[], Optional[T]], what: str, timeout: float = PATIENCE) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
