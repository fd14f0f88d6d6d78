"""How much work each measure does."""

from dataclasses import dataclass

MB, GB = 10**6, 10**9
MIB, GIB = 2**20, 2**30


@dataclass(frozen=True)
class Sizes:
    repeats: int = 3
    seconds: float = 1.5  # Of one timed trial.
    accounts: int = 100_000
    backlog: int = 100_000  # Transactions.
    shrink: int = 1  # Divides the size of every large database and transaction.
    standbys: tuple[int, ...] = (1, 2, 4, 8)
    redo_workers: tuple[int, ...] = (1, 2, 4, 16)
    idle_databases: int = 200

    @property
    def is_smoke(self) -> bool:
        return self.shrink > 1


SMOKE = Sizes(repeats=1, seconds=0.05, accounts=1000, backlog=200, shrink=2000, standbys=(2,),
              redo_workers=(4,), idle_databases=3)
