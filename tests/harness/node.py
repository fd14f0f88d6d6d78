"""One daemon, with its database and its command line."""

import signal
from pathlib import Path
from typing import Any, Callable, Mapping, Optional, Sequence

from .processes import Process, Result, run
from .settings import PATIENCE, REDOUBT
from .waiting import wait_until

Status = dict[str, Any]

_READ_SLOT_BYTES = range(124, 128)


def lsa_key(lsa: str) -> tuple[int, int]:
    """Orders LSAs such as 2/1043:512 by their place in the log."""
    page, offset = lsa.split("/")[-1].split(":")
    return int(page), int(offset)


class Node:
    """Made by `Cluster`. `options`, `wrapper`, `env`, `key` and `tls` may be changed between runs."""

    def __init__(self, name: str, db: Path, address: str, http: Optional[str], key: Path, log_path: Path,
                 options: Sequence[object], wrapper: Sequence[object], env: Mapping[str, str],
                 program: Path) -> None:
        self.name = name
        self.db = db
        self.address = address
        self.http = http
        self.key = key
        self.tls: list[object] = []  # The --tls-* options, in place of the key.
        self.log_path = log_path
        self.options = [str(option) for option in options]
        self.wrapper = list(wrapper)  # Such as `ip netns exec NAME`; it must exec its command.
        self.env = dict(env)
        self.program = program
        self.runs: list[Process] = []

    def __repr__(self) -> str:
        return self.name

    @property
    def data_dir(self) -> Path:
        if "--data-dir" in self.options:
            return Path(self.options[self.options.index("--data-dir") + 1])
        return Path(f"{self.db}-redoubt")

    @property
    def wal(self) -> Path:
        return Path(f"{self.db}-wal")

    def segments(self) -> list[Path]:
        """The log's files, oldest first; the last is the active one."""
        return sorted(self.data_dir.glob("log/*.log"))

    def snapshots(self) -> list[Path]:
        return sorted(self.data_dir.glob("snapshots/*.snapshot"))

    def delete_database(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.db}{suffix}").unlink(missing_ok=True)

    def records(self, *options: object) -> list[dict[str, Any]]:
        """Its log, as `redoubt log` gives it."""
        return run([REDOUBT, "log", self.data_dir, "--json", *options]).expect(0).json_lines()

    def commits(self) -> list[dict[str, Any]]:
        return [record for record in self.records() if record["type"] == "commit"]

    # The process.

    def key_options(self) -> list[object]:
        return self.tls or ["--key", self.key]

    def command(self) -> list[object]:
        return [*self.wrapper, self.program, "serve", self.db, "--name", self.name, "--listen", self.address,
                "--http", self.http or "off", *self.key_options(), *self.options]

    @property
    def process(self) -> Process:
        return self.runs[-1]

    @property
    def running(self) -> bool:
        return bool(self.runs) and self.process.running

    def start(self, wait: bool = True, env: Optional[Mapping[str, str]] = None) -> "Node":
        """Starts the daemon, and waits until it has recovered and knows its role. `env` is for this run."""
        assert not self.running, f"{self} is already running"
        with open(self.log_path, "a") as log:
            log.write(f"--- run {len(self.runs) + 1}\n")
        self.runs.append(Process(self.command(), self.log_path, {**self.env, **(env or {})}))
        if wait:
            self.wait_for(lambda status: status["role"], "to start")
        return self

    def refusal(self, code: int = 1) -> str:
        """Starts a daemon that must refuse to run, and returns what it said."""
        self.start(wait=False)
        assert self.process.wait() == code, f"{self} exited {self.process.wait()}:\n{self.log()}"
        return self.log()

    def stop(self) -> None:
        assert self.process.stop() == 0, f"{self} exited {self.process.wait()}:\n{self.log()[-2000:]}"

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def hang_up(self, answer: str) -> None:
        """Sends SIGHUP, and waits for a new line of the log with that text."""
        before = self.log().count(answer)
        self.process.signal(signal.SIGHUP)
        wait_until(lambda: self.log().count(answer) > before, f"{self} to log {answer!r}")

    def pause(self) -> None:
        """Freezes it outside the gate, where it would block applications. `process.pause` stops anywhere."""
        def frozen_outside() -> bool:
            self.process.pause()
            inside = not self.process.write_locks("-shm").isdisjoint(_READ_SLOT_BYTES)
            if inside:
                self.process.resume()
            return not inside

        wait_until(frozen_outside, f"{self} to leave the gate")

    def resume(self) -> None:
        self.process.resume()

    def log(self) -> str:
        """What the latest run has printed."""
        return self.process.log()

    # Talking to it.

    def cli_command(self, *arguments: object) -> list[object]:
        return [*self.wrapper, REDOUBT, *arguments, "--node", self.address, *self.key_options()]

    def cli(self, *arguments: object, code: Optional[int] = 0) -> Result:
        """Runs a command against this daemon, and checks its exit status unless `code` is None."""
        return run(self.cli_command(*arguments)).expect(code)

    def try_status(self) -> Optional[Status]:
        result = self.cli("status", "--json", code=None)
        databases = result.json()["databases"] if result.out else []
        return databases[0] if databases else None

    def status(self) -> Status:
        """The status of its (first) database."""
        return self.wait_for(lambda _: True, "to answer")

    def follower(self, name: str) -> Status:
        """What this node says of a follower; empty if it does not know it."""
        return next((entry for entry in self.status()["followers"] if entry["node"] == name), {})

    def events(self, kind: str) -> list[str]:
        """Those of the daemon's present run."""
        events = self.status()["events"]
        start = max((at for at, event in enumerate(events) if event["kind"] == "start"), default=0)
        return [event["text"] for event in events[start:] if event["kind"] == kind]

    def wait_for(self, condition: Callable[[Status], object], what: str, timeout: float = PATIENCE) -> Status:
        """Waits for a status that meets the condition, and returns it."""
        last: Optional[Status] = None

        def met() -> Optional[Status]:
            nonlocal last
            assert self.running, f"{self} exited {self.process.wait()}:\n{self.log()[-2000:]}"
            last = self.try_status()
            return last if last and condition(last) else None

        try:
            return wait_until(met, f"{self} {what}", timeout)
        except AssertionError as error:
            error.add_note(f"its last status: {last}")
            raise

    def wait_healthy(self) -> Status:
        return self.wait_for(lambda status: status["healthy"], "to be healthy")

    def wait_writable(self) -> Status:
        return self.wait_for(lambda status: status["writable"], "to take writes")

    def wait_problem(self, *words: str) -> str:
        """Waits until it is unhealthy with a problem that has all these words, and returns the problem."""
        def reported(status: Status) -> bool:
            return not status["healthy"] and all(word in status["problem"] for word in words)

        return str(self.wait_for(reported, f"to report a problem with {words}")["problem"])

    def wait_log(self, text: str) -> None:
        wait_until(lambda: text in self.log(), f"{self} to log {text!r}")

    def catch_up(self) -> None:
        """Waits until it shows all that its primary has committed; a primary, until it has logged it."""
        self.cli("wait", "--timeout", f"{PATIENCE:.0f}s")
