"""Handles on the applications in `programs`."""

import json
import pickle
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .database import Row
from .processes import Process
from .settings import PATIENCE, ROOT
from .waiting import wait_until


class App(Process):
    """An application that notes its progress, a line at a time."""

    def __init__(self, program: str, arguments: Mapping[str, Any], log_path: Path,
                 wrapper: Sequence[object] = (), env: Optional[Mapping[str, str]] = None,
                 **pipes: int) -> None:
        command = [*wrapper, sys.executable, "-S", "-m", "harness.programs", program, json.dumps(arguments)]
        super().__init__(command, log_path, {"PYTHONPATH": str(ROOT / "tests"), **(env or {})}, **pipes)

    def notes(self, kind: str) -> list[str]:
        """The second word of each line that starts with `kind`."""
        return [line.split()[1] for line in self.log().splitlines() if line.startswith(kind + " ")]

    def progress(self) -> int:
        return len(self.notes("step")) + len(self.notes("saw"))

    def advance(self, steps: int = 1) -> None:
        """Waits until it has made this much more progress."""
        goal = self.progress() + steps

        def reached() -> bool:
            alive = self.running
            done = self.progress() >= goal
            assert done or alive, f"{self.log_path.stem} ended early:\n{self.log()[-2000:]}"
            return done

        wait_until(reached, f"{self.log_path.stem} to make {steps} more steps")

    def finish(self, timeout: float = 3 * PATIENCE) -> None:
        """Waits for it to end by itself, without an error."""
        assert self.wait(timeout) == 0, f"{self.log_path.stem} failed:\n{self.log()[-2000:]}"

    def stop(self) -> int:
        """Ends it between two transactions, and checks that it met no error."""
        code = super().stop()
        assert code in (0, -signal.SIGTERM), f"{self.log_path.stem} failed:\n{self.log()[-2000:]}"
        return code


class BankWriter(App):
    """Records the outcome of every transfer, by its token."""

    def acknowledged(self) -> set[str]:
        return set(self.notes("acknowledged"))

    def refused(self) -> set[str]:
        """Failed before COMMIT."""
        return set(self.notes("refused"))

    def unknown(self) -> set[str]:
        """Failed in COMMIT."""
        return set(self.notes("unknown"))

    def progress(self) -> int:
        return len(self.notes("acknowledged"))


class Session(App):
    """One connection in another process, driven a statement at a time. Errors are raised here."""

    def __init__(self, path: Path, timeout: float, log_path: Path, wrapper: Sequence[object] = (),
                 env: Optional[Mapping[str, str]] = None) -> None:
        super().__init__("session", {"path": str(path), "timeout": timeout}, log_path, wrapper, env,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        self.send(sql, parameters)
        return self.receive()

    def send(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Starts a statement that may block; `receive` gives its result."""
        self._request((sql, parameters))

    def answered(self, within: float = 0) -> bool:
        return bool(select.select([self.popen.stdout], [], [], within)[0])

    def receive(self) -> list[Row]:
        assert self.popen.stdout and self.answered(PATIENCE), "a statement never returned"
        answer = pickle.load(self.popen.stdout)
        if isinstance(answer, Exception):
            raise answer
        return list(answer)

    def close(self) -> None:
        self._request(None)
        self.finish()

    def _request(self, request: object) -> None:
        assert self.popen.stdin
        pickle.dump(request, self.popen.stdin)
        self.popen.stdin.flush()
