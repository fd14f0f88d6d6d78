"""A database of any system, and what the driver can do to it."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Optional, Sequence

from harness import BUILD, Process
from harness.processes import run as run_command, tied_to_us
from harness.settings import PATIENCE

from ..bank import ACCOUNTS_TOTAL, DIGESTS, RECENT_DIGESTS, TOTALS, Bank
from ..run import Figures, Run

DRIVER = BUILD / "bench_driver"
_GLANCE_SECONDS = 0.05


class Site:
    writer: str  # The driver's targets.
    reader: str
    poll_seconds = 50e-6

    def __init__(self, run: Run, bank: Optional[Bank]) -> None:
        self.run = run
        self.bank = bank or Bank(run.sizes.accounts)
        self.transfers = 0  # Acknowledged so far.
        self.wrapper: list[str] = []  # What its application is run under.

    @property
    def patience(self) -> float:
        return PATIENCE * (1 + self.bank.accounts / 10**6)

    def process(self) -> Optional[Process]:
        """What keeps it up to date, if anything does."""
        return None

    def start(self) -> None:
        """Does not wait."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def follower(self, tables: bool = False) -> "Site":
        """A running, caught-up copy: physical, or of rows."""
        raise NotImplementedError

    def write_backlog(self, transactions: int) -> None:
        """Commits TPC-B transactions in the quickest way, untimed."""
        raise NotImplementedError

    # SQL.

    def execute(self, *statements: str) -> list[int]:
        return self._sql([*self.wrapper, DRIVER, "sql", self.writer, *statements])

    def query(self, *statements: str) -> list[int]:
        return self._sql([DRIVER, "sql", self.reader, *statements])

    def _sql(self, command: Sequence[object]) -> list[int]:
        return [int(line) for line in run_command(command, timeout=self.patience).expect(0).out.split()]

    def mark(self) -> int:
        """Commits a row that shows, in a copy, that all before it has arrived."""
        return self.execute("INSERT INTO marks SELECT coalesce(max(id), 0) + 1 FROM marks",
                            "SELECT max(id) FROM marks")[1]

    # Checks.

    def check(self, *copies: "Site", whole: bool = True) -> None:
        """The bank holds each acknowledged transfer and adds up, and the copies come to equal it."""
        totals = [*TOTALS, ACCOUNTS_TOTAL] if whole else TOTALS
        transfers, *sums = self.query("SELECT count(*) FROM history", *totals)
        assert transfers == self.transfers, f"{self.transfers} transfers were acknowledged; {transfers} exist"
        assert len(set(sums)) == 1, f"the bank's totals differ: {sums}"
        if copies:
            self.sync(*copies)
            self.compare(*copies, whole=whole)

    def compare(self, *copies: "Site", whole: bool = True) -> None:
        digests = DIGESTS if whole else RECENT_DIGESTS
        with ThreadPoolExecutor() as pool:
            wanted, *found = pool.map(lambda site: site.query(*digests), [self, *copies])
        for copy, digest in zip(copies, found):
            assert digest == wanted, f"the digests of {copy.reader} are {digest}, not {wanted}"

    def sync(self, *copies: "Site") -> None:
        mark = self.mark()
        for copy in copies:
            copy.drive("await", copy.reader, mark=mark)

    # Timed work.

    def tpcb(self, glance: Callable[[], object] = lambda: None, **options: object) -> Figures:
        """Runs for one trial's time, unless given a number of `transactions`."""
        if "transactions" not in options:
            options.setdefault("seconds", self.run.sizes.seconds)
        self.run.settle()
        figures = self.drive("tpcb", self.writer, action=None, glance=glance, accounts=self.bank.accounts,
                             seed=self.transfers, **options)
        self.transfers += int(figures["commits"])
        return figures

    def lag(self, copy: "Site", seconds: float) -> Figures:
        self.run.settle()
        return self.drive("lag", self.writer, copy.reader, seconds=seconds, poll=copy.poll_seconds)

    def seconds_until_visible(self, mark: int, action: Callable[[], object]) -> float:
        self.run.settle()
        figures = self.drive("await", self.reader, action=action, mark=mark)
        return figures["visible_at"] - figures["action_at"]

    def handover(self, source: Optional["Site"], action: Callable[[], object]) -> Figures:
        """Writes to `source` until `action` stops that, then here as soon as it can."""
        self.run.settle()
        figures = self.drive("handover", self.writer, *([source.writer] if source else []), action=action)
        assert figures["lost"] == 0, f"{figures['lost']:.0f} acknowledged commits are missing"
        return figures

    def drive(self, *words: str, action: Optional[Callable[[], object]] = None,
              glance: Callable[[], object] = lambda: None, **options: object) -> Figures:
        """Runs the driver. Calls `action` once it is ready, and `glance` now and then."""
        command = [*self.wrapper, DRIVER, *words, *(f"--{name}={value}" for name, value in options.items())]
        figures = {}
        with subprocess.Popen(tied_to_us(command), stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              bufsize=0) as driver:
            try:
                if action and driver.stdout and driver.stdout.readline():
                    figures["action_at"] = time.monotonic()
                    action()
                out, err = self._await_end(driver, glance)
            finally:
                driver.kill()
        assert driver.returncode == 0, f"the driver's {words[0]} exited {driver.returncode}: {err.decode()}"
        return figures | {name: float(value) for name, value in map(str.split, out.decode().splitlines())}

    def _await_end(self, driver: subprocess.Popen, glance: Callable[[], object]) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return driver.communicate(timeout=_GLANCE_SECONDS)
            except subprocess.TimeoutExpired:
                process = self.process()
                assert not process or process.running, f"{process.command} ended:\n{process.log()[-2000:]}"
                if time.monotonic() > deadline:
                    raise
                glance()
