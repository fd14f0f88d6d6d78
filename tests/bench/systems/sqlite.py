"""An SQLite file, alone."""

from pathlib import Path
from typing import Optional

from harness import execute

from ..bank import Bank
from ..run import Run
from .site import Site


class Sqlite(Site):
    def __init__(self, run: Run, path: Path, bank: Optional[Bank] = None,
                 synchronous: str = "NORMAL") -> None:
        super().__init__(run, bank)
        self.path = path
        self.synchronous = synchronous
        self.writer = f"sqlite:{path}?synchronous={synchronous}"
        self.reader = f"sqlite:{path}?read-only"

    @classmethod
    def bare(cls, run: Run, bank: Optional[Bank] = None, synchronous: str = "NORMAL") -> "Sqlite":
        site = Sqlite(run, run.cluster.folder / f"{run.name('sqlite')}.db", bank, synchronous)
        site.generate()
        return site

    def generate(self, schema: str = "") -> None:
        """The bank, and what the script `schema` adds."""
        execute(self.path, ";".join(["PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF",
                                     *self.bank.statements(), schema, "PRAGMA journal_mode = WAL"]))

    def write_backlog(self, transactions: int) -> None:
        self.drive("tpcb", f"sqlite:{self.path}?synchronous=OFF", accounts=self.bank.accounts,
                   transactions=transactions, seed=self.transfers)
        self.transfers += transactions
