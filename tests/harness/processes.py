"""Child processes, with their output in files."""

import json
import os
import signal
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .settings import PATIENCE

_CRASHES = (-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGPIPE)


@dataclass
class Result:
    """What a finished command did."""

    command: list[str]
    code: int
    out: str
    err: str

    def json(self) -> Any:
        return json.loads(self.out)

    def json_lines(self) -> list[Any]:
        return [json.loads(line) for line in self.out.split("\n") if line]

    def expect(self, code: Optional[int]) -> "Result":
        """Checks the exit status; None allows any but a crash."""
        good = self.code not in _CRASHES if code is None else self.code == code
        assert good, f"{' '.join(self.command)} exited {self.code}\n{self.out[-2000:]}\n{self.err[-4000:]}"
        return self


def tied_to_us(command: Sequence[object]) -> list[str]:
    """The command, made to die with this process. The kernel ties it to a thread, hence the condition."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    return (["setpriv", "--pdeathsig", "KILL"] if on_main_thread else []) + [str(word) for word in command]


def run(command: Sequence[object], env: Optional[Mapping[str, str]] = None, timeout: float = 2 * PATIENCE,
        cwd: Optional[Path] = None) -> Result:
    done = subprocess.run(tied_to_us(command), env={**os.environ, **(env or {})}, timeout=timeout, cwd=cwd,
                          stdin=subprocess.DEVNULL, capture_output=True)
    return Result([str(word) for word in command], done.returncode,
                  done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


class Process:
    """A command in the background. Its output goes to the end of `log_path`, or its results to `stdout`."""

    def __init__(self, command: Sequence[object], log_path: Path, env: Optional[Mapping[str, str]] = None,
                 stdin: int = subprocess.DEVNULL, stdout: Optional[int] = None) -> None:
        self.command = [str(word) for word in command]
        self.log_path = log_path
        with open(log_path, "ab") as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(tied_to_us(command), env={**os.environ, **(env or {})}, stdin=stdin,
                                          stdout=log if stdout is None else stdout, stderr=log)
        self.pid = self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def crashed(self) -> bool:
        return self.popen.poll() in _CRASHES

    def log(self) -> str:
        with open(self.log_path, "rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def pause(self) -> None:
        """Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        if self.running:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def write_locks(self, suffix: str) -> set[int]:
        """The bytes that it has locked exclusively, in files whose names end so."""
        folder = Path(f"/proc/{self.pid}")
        lines = (line.split() for fd in (folder / "fd").iterdir() if os.readlink(fd).endswith(suffix)
                 for line in (folder / "fdinfo" / fd.name).read_text().splitlines())
        return {byte for words in lines if words[0] == "lock:" and "WRITE" in words
                for byte in range(int(words[-2]), int(words[-1]) + 1)}

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self, timeout: float = PATIENCE) -> int:
        return self.popen.wait(timeout)

    def stop(self) -> int:
        self.signal(signal.SIGTERM)
        self.resume()
        return self.wait()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()
        for pipe in (self.popen.stdin, self.popen.stdout):
            if pipe:
                pipe.close()
