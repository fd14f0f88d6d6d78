"""The cluster that most scenarios disturb."""

from typing import Callable

from harness import BANK, Node, bank, scalar

from .campaign import Trial


class World:
    """A primary and two standbys under a writer, with an auditor reading one standby throughout."""

    def __init__(self, trial: Trial, *options: object,
                 env: Callable[[str], dict[str, str]] = lambda _: {}) -> None:
        self.trial = trial
        chance, cluster = trial.chance, trial.cluster
        if "--segment-size" not in options:
            options += ("--segment-size", chance.choice(["64KiB", "256KiB", "1MiB"]))
        layout = (f"PRAGMA page_size = {chance.choice([512, 4096, 4096, 16384])};"
                  f"PRAGMA auto_vacuum = {chance.randrange(3)};")
        self.primary = cluster.primary(*options, schema=layout + BANK, env=env("a"))
        first = cluster.standby(self.primary, *options, "--redo-workers", chance.choice([1, 8]), env=env("b"))
        upstream = chance.choice([self.primary, first])
        self.standbys = [first, cluster.standby(upstream, *options, name="c", env=env("c"))]
        self.nodes = [self.primary, *self.standbys]
        self.auditor = cluster.bank_reader(chance.choice(self.standbys), 0.01, chance.random() < 0.5)
        self.acknowledged: set[str] = set()
        self._start_writer()

    def _start_writer(self) -> None:
        chance = self.trial.chance
        setup = f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {chance.choice([10, 1000])}"
        self.writer = self.trial.cluster.bank_writer(self.primary, pause=0.005, setup=setup,
                                                     memo_bytes=chance.choice([16, 3000]))

    def role(self, node: Node) -> str:
        return "primary" if node is self.primary else "standby"

    def replace_writer(self) -> None:
        assert self.writer.running, f"the application met an error:\n{self.writer.log()[-1000:]}"
        self.writer.kill()
        self.acknowledged |= self.writer.acknowledged()
        self._start_writer()

    def check(self) -> None:
        self.writer.advance(5)
        self.writer.stop()
        self.trial.cluster.converge(self.primary, *self.standbys)
        self.auditor.stop()
        assert self.acknowledged | self.writer.acknowledged() <= bank.tokens(self.primary.db)
        assert scalar(self.primary.db, "PRAGMA integrity_check") == "ok"
        for node in self.nodes:
            node.wait_healthy()
        self.trial.chance.choice(self.nodes).cli("verify")
