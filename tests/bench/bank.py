"""pgbench's tables, in SQL that SQLite and PostgreSQL both take."""

from dataclasses import dataclass

# With this filler an account takes 1 KiB on both systems, so a large database is quick to make.
_WIDE_FILLER, WIDE_ROW = 960, 1024

TABLES = [
    "CREATE TABLE branches (bid INTEGER PRIMARY KEY, bbalance INTEGER, filler TEXT)",
    "CREATE TABLE tellers (tid INTEGER PRIMARY KEY, bid INTEGER, tbalance INTEGER, filler TEXT)",
    "CREATE TABLE accounts (aid INTEGER PRIMARY KEY, bid INTEGER, abalance INTEGER, filler TEXT)",
    "CREATE TABLE history (tid INTEGER, bid INTEGER, aid INTEGER, delta INTEGER, mtime TIMESTAMP,"
    " filler TEXT)",
    "CREATE TABLE marks (id INTEGER PRIMARY KEY)",
]

_ACCOUNTS_DIGEST = "SELECT sum(hashtext(aid || ' ' || abalance || filler)) FROM accounts"
_SMALL_DIGESTS = [
    "SELECT sum(hashtext(bid || ' ' || bbalance)) FROM branches",
    "SELECT sum(hashtext(tid || ' ' || tbalance)) FROM tellers",
    "SELECT sum(hashtext(tid || ' ' || aid || ' ' || delta || ' ' || mtime)) FROM history",
    "SELECT sum(id) FROM marks",
]
DIGESTS = [_ACCOUNTS_DIGEST, *_SMALL_DIGESTS]
# For an SQLite database too large to read after every trial.
RECENT_DIGESTS = [f"{_ACCOUNTS_DIGEST} WHERE aid IN (SELECT aid FROM history ORDER BY rowid DESC LIMIT 1000)",
                  *_SMALL_DIGESTS]

# These are all equal.
TOTALS = ["SELECT sum(delta) FROM history", "SELECT sum(bbalance) FROM branches",
          "SELECT sum(tbalance) FROM tellers"]
ACCOUNTS_TOTAL = "SELECT sum(abalance) FROM accounts"


@dataclass(frozen=True)
class Bank:
    accounts: int
    blanks: int = 84  # The filler, as pgbench makes it.
    noise: int = 0  # Characters of filler that LZ4 cannot compress.

    @classmethod
    def of_size(cls, size: int, noisy: bool = False) -> "Bank":
        noise = _WIDE_FILLER // 2 if noisy else 0
        return cls(max(size // WIDE_ROW, 1), _WIDE_FILLER - noise, noise)

    def insert_accounts(self, postgres: bool = False) -> str:
        filler = f"'{' ' * self.blanks}'"
        if self.noise:
            filler += (f" || repeat(md5(i::text), {self.noise // 32})" if postgres
                       else f" || hex(randomblob({self.noise // 2}))")
        return f"{_count_to(self.accounts)} INSERT INTO accounts SELECT i, 1, 0, {filler} FROM n"

    def statements(self, postgres: bool = False) -> list[str]:
        return [*TABLES, "INSERT INTO branches VALUES (1, 0, NULL)",
                f"{_count_to(10)} INSERT INTO tellers SELECT i, 1, 0, NULL FROM n",
                self.insert_accounts(postgres)]


def _count_to(last: int) -> str:
    return (f"WITH RECURSIVE n (i) AS (SELECT 1 WHERE {last} > 0"
            f" UNION ALL SELECT i + 1 FROM n WHERE i < {last})")
