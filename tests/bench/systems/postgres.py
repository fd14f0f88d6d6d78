"""PostgreSQL at its defaults. Applications use its Unix socket; replication uses TCP, without TLS."""

import os
import secrets
import shutil
import signal
import time
from functools import cache
from pathlib import Path
from typing import Optional

from harness import BUILD, Process, wait_until
from harness.processes import run as run_command

from .. import simulation
from ..bank import TABLES, Bank
from ..run import Absent, Run
from .site import Site

_DEBIANS, _NEWEST = Path("/usr/lib/postgresql/15/bin"), BUILD / "postgres" / "bin"
_IS_ROOT = os.geteuid() == 0
_AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups", "--pdeathsig=QUIT"]
_AS_OWNER = _AS_POSTGRES if _IS_ROOT else []
_PASSWORD = secrets.token_hex()  # Keeps the machine's other users off the TCP port.

# The driver's statements, without a round trip each.
_BACKLOG = """DO $$ DECLARE account int; teller int; amount int; BEGIN
  FOR i IN 1..{transactions} LOOP
    account := 1 + floor(random() * {accounts});
    teller := 1 + floor(random() * 10);
    amount := floor(random() * 10001) - 5000;
    UPDATE accounts SET abalance = abalance + amount WHERE aid = account;
    UPDATE tellers SET tbalance = tbalance + amount WHERE tid = teller;
    UPDATE branches SET bbalance = bbalance + amount WHERE bid = 1;
    INSERT INTO history (tid, bid, aid, delta, mtime) VALUES (teller, 1, account, amount, CURRENT_TIMESTAMP);
    COMMIT;
  END LOOP; END $$"""


@cache
def _version(programs: Path) -> str:
    return run_command([programs / "postgres", "--version"]).expect(0).out.split()[2]


def releases(name: str = "PostgreSQL") -> dict[str, Path]:
    """Debian's programs and conda-forge's, by a name with their major version."""
    newest = {f"{name} {_version(_NEWEST).split('.')[0]}": _NEWEST} if _NEWEST.exists() else {}
    return {f"{name} 15": _DEBIANS, **newest}


class Postgres(Site):
    def __init__(self, run: Run, programs: Path, bank: Optional[Bank] = None, **settings: str) -> None:
        if not (programs / "postgres").exists():
            raise Absent("postgresql-15 is not installed")
        super().__init__(run, bank)
        self.programs = programs
        self.name = run.name("postgres")
        self.folder = run.cluster.folder / self.name
        self.folder.mkdir(mode=0o700)
        if _IS_ROOT:
            shutil.chown(self.folder, "postgres")
        self.data = self.folder / "data"
        self.address = run.cluster.address()
        port = self.address.split(":")[1]
        self.settings = dict(listen_addresses="127.0.0.1", port=port, unix_socket_directories=self.folder,
                             **settings)
        self.writer = self.reader = f"postgres:host={self.folder} port={port} user=postgres"
        remote_port = simulation.address_for_peers(run.cluster, self.address).split(":")[1]
        self.remote = f"host=127.0.0.1 port={remote_port} user=postgres password={_PASSWORD}"
        self.server: Optional[Process] = None
        run.stack.callback(self.kill)

    @classmethod
    def primary(cls, run: Run, programs: Path, bank: Optional[Bank] = None, **settings: str) -> "Postgres":
        site = cls(run, programs, bank, **settings)
        site._create()
        site.execute(*site.bank.statements(postgres=True), "VACUUM ANALYZE accounts", "CHECKPOINT")
        run.result.versions["PostgreSQL" if programs == _DEBIANS else "conda-forge's PostgreSQL"] = (
            _version(programs))
        return site

    def follower(self, tables: bool = False) -> "Postgres":
        follower = Postgres(self.run, self.programs, self.bank)
        if tables:
            follower._subscribe(self)
        else:
            follower.copy_from(self)
            follower.start()
        self.sync(follower)
        return follower

    def copy_from(self, primary: "Postgres") -> float:
        """Returns the seconds that pg_basebackup took."""
        start = time.monotonic()
        self._tool("pg_basebackup", "--dbname", primary.remote, "--pgdata", self.data, "--checkpoint=fast",
                   "--write-recovery-conf", "--create-slot", "--slot", self.name,
                   *(["--no-sync"] if self.run.sizes.is_smoke else []))
        return time.monotonic() - start

    def require_standby(self) -> None:
        """From here on, COMMIT waits until a standby has flushed."""
        self.execute("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
        waited_for = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_until(lambda: self.query(waited_for)[0], "a synchronous standby")

    def write_backlog(self, transactions: int) -> None:
        self.execute("SET synchronous_commit = off",
                     _BACKLOG.format(transactions=transactions, accounts=self.bank.accounts))
        self.transfers += transactions

    def checkpoints(self) -> int:
        assert self.server
        return self.server.log().count("checkpoint starting: time")

    def promote(self) -> None:
        self._tool("pg_ctl", "promote", "--no-wait", "--pgdata", self.data)

    def process(self) -> Optional[Process]:
        return self.server

    def start(self) -> None:
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        self.server = self.run.cluster.spawn(
            [*_AS_OWNER, self.programs / "postgres", "-D", self.data, *settings])

    def stop(self) -> None:
        self._end(signal.SIGINT)

    def kill(self) -> None:
        """As a crash, but unlike SIGKILL it ends every backend and frees the shared memory."""
        self._end(signal.SIGQUIT)

    def remove(self) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def _end(self, how: int) -> None:
        if self.server:
            self.server.signal(how)
            self.server.wait()

    def _create(self) -> None:
        (self.folder / "password").write_text(_PASSWORD)
        self._tool("initdb", "--no-sync", "--no-locale", "--username=postgres", "--auth-local=trust",
                   "--auth-host=scram-sha-256", "--pwfile", self.folder / "password", self.data)
        self.start()
        wait_until(lambda: self.server and "ready to accept" in self.server.log(), f"{self.name} to start")

    def _subscribe(self, publisher: "Postgres") -> None:
        self.settings["wal_retrieve_retry_interval"] = "10ms"  # Else its worker may start 5 s late.
        self._create()
        publisher.execute(f"CREATE PUBLICATION {self.name} FOR ALL TABLES")
        self.execute(*TABLES, f"CREATE SUBSCRIPTION {self.name} CONNECTION '{publisher.remote}'"
                              f" PUBLICATION {self.name}")

        def copied() -> bool:
            publisher.mark()  # A table's copy is declared done only when the log moves past it.
            return self.query("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'") == [0]

        wait_until(copied, f"{self.name} to copy the tables")

    def _tool(self, program: str, *arguments: object) -> str:
        return run_command([*_AS_OWNER, self.programs / program, *arguments], cwd=self.folder).expect(0).out
