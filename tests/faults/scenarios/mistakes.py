"""What operators and failing disks do to a node's files, with its daemon running, stopped or killed."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Callable, Optional

from faults.campaign import Trial, scenario
from faults.judge import MEMO_BYTES, history, is_right
from harness import BANK, BankWriter, Node, bank, execute, wait_until
from harness.files import backup, delete_wal, wait_wal_empty
from harness.trouble import flip_byte

MISTAKES_PER_ROUND = 6
OPTIONS = ("--segment-size", "32KiB", "--verify-every", "1s")
# A problem with one of these asks for the operator; any other must pass by itself.
CALLS_FOR_HELP = ("redoubt adopt", "move it away", "cannot be restored", "whose data is right")


class Office:
    """A pair, an operator who makes mistakes and then follows the runbook, and the checks in between."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.cluster, self.chance = trial, trial.cluster, trial.chance
        layout = f"PRAGMA page_size = {self.chance.choice([1024, 4096])};"
        layout += f"PRAGMA auto_vacuum = {self.chance.choice([0, 0, 1])};"
        self.primary = self.cluster.primary(*OPTIONS, schema=layout + BANK)
        self.standby = self.cluster.standby(self.primary, *OPTIONS)
        self.stranger = self.cluster.folder / "stranger.db"
        execute(self.stranger, "PRAGMA journal_mode = WAL; CREATE TABLE other AS SELECT 1")
        self.backups: list[Path] = []
        self.logged: list[str] = []
        self.batches = 0
        self.written_in_gap = False

    def write(self) -> None:
        self.batches += 1
        tokens = bank.names(f"batch{self.batches}", self.chance.choice([2, 5, 40]))
        bank.transfer(self.primary.db, *tokens, memo_bytes=MEMO_BYTES)

    def mistakes(self, node: Node) -> dict[str, Callable[[], object]]:
        chance, db = self.chance, node.db
        old = chance.choice(self.backups)
        other = self.standby if node is self.primary else self.primary

        def cut_short(path: Path) -> None:
            os.truncate(path, chance.randrange(path.stat().st_size + 1))

        def moved_over(source: Path) -> None:
            os.replace(shutil.copyfile(source, db.with_name("incoming")), db)

        def copied_over_without_wal() -> None:
            shutil.copyfile(old, db)
            delete_wal(node)

        def delete_any(paths: list[Path]) -> None:
            chance.choice(paths).unlink(missing_ok=True)

        return {
            "backup copied over the database": lambda: shutil.copyfile(old, db),
            "backup copied over the database, -wal removed": copied_over_without_wal,
            "backup moved over the database": lambda: moved_over(old),
            "other database copied or moved over it": lambda: chance.choice(
                [lambda source: shutil.copyfile(source, db), moved_over])(self.stranger),
            "other node's database copied over it": lambda: shutil.copyfile(other.db, db),
            "database moved away": lambda: os.replace(db, db.with_name("moved")),
            "database emptied": lambda: db.write_bytes(b""),
            "database cut short": lambda: cut_short(db),
            "-wal emptied or cut short": lambda: cut_short(node.wal),
            "-wal deleted": node.wal.unlink,
            "-shm deleted": Path(f"{db}-shm").unlink,
            "-wal and -shm deleted": lambda: delete_wal(node),
            "log file deleted": lambda: delete_any(node.segments()),
            "snapshot file deleted": lambda: delete_any(node.snapshots()),
            "small data file deleted": lambda: delete_any(
                [node.data_dir / name for name in ("control", "witness", "ages", "log/flushed")]),
        }

    def prepare(self) -> None:
        self.write()
        way = self.chance.choice(["cp", "cp", ".backup", "vacuum"])
        target = self.cluster.folder / f"backup{len(self.backups)}.db"
        self.backups.append(backup(self.primary.db, target, way))
        self.write()
        self.note_logged()

    def note_logged(self) -> None:
        self.standby.catch_up()
        tokens = history(self.standby.db)
        assert tokens is not None and tokens[:len(self.logged)] == self.logged, "the standby went wrong"
        self.logged = tokens

    def start_writer(self) -> BankWriter:
        return self.cluster.bank_writer(self.primary, persist=True, memo_bytes=MEMO_BYTES, timeout=1,
                                        pause=self.chance.choice([0.001, 0.01]))

    def make_mistake(self) -> Node:
        chance = self.chance
        node = chance.choice([self.primary] * 3 + [self.standby])
        daemon = chance.choice(["running", "stopped", "killed"])
        writer = self.start_writer() if node is self.primary and chance.random() < 0.4 else None
        if writer:
            writer.advance(5)
            self.note_logged()
        self.trial.linger(0.05)
        if daemon != "running":
            node.stop() if daemon == "stopped" else node.kill()
        kind, act = chance.choice(list(self.mistakes(node).items()))
        made = writer.progress() if writer else 0
        with suppress(FileNotFoundError):
            act()
            self.trial.fault(f"{kind}, daemon {daemon}", f"{node}, {'busy' if writer else 'no'} application")
        if writer:
            self.trial.linger(0.1)
            writer.kill()
        self.written_in_gap = writer is not None and daemon != "running" and writer.progress() > made
        return node

    def flip_a_byte(self) -> Node:
        """Not in a gap with real writes, where a flipped value cannot be told from one."""
        node, chance = self.primary, self.chance
        daemon = chance.choice(["running", "running", "stopped", "killed"])
        wait_wal_empty(node)
        if daemon != "running":
            node.stop() if daemon == "stopped" else node.kill()
        writer = self.start_writer() if daemon == "running" and chance.random() < 0.7 else None
        offset = chance.randrange(node.db.stat().st_size)
        self.trial.fault(f"byte flipped in the primary's database, daemon {daemon}", offset)
        flip_byte(node.db, offset)
        if writer:
            self.trial.linger(0.4)
            writer.kill()
        return node

    def verdict(self, node: Node) -> Optional[str]:
        """What it asks of the operator, or "well". Nothing while it is still finding out."""
        if not node.running:
            assert node.process.wait() == 1, node.log()
            return node.log()
        status = node.try_status()
        if status and any(words in status["problem"] for words in CALLS_FOR_HELP):
            return str(status["problem"])
        if not status or not status["healthy"] or node.cli("verify", code=None).code != 0:
            return None
        if node.cli("wait", "--timeout", "1s", code=None).code != 0:
            return None
        if self.written_in_gap and not is_right(node.db, self.logged):
            self.accept_older_state()
        right = is_right(node.db, self.logged)
        assert right or not self.stays_healthy(node), f"{node} is healthy while wrong"
        return "well" if right else None

    def accept_older_state(self) -> None:
        """An application that goes on from an older state in a gap can leave no sign of it.

        The result must still be a state that it committed, and what was logged must be restorable.
        """
        tokens = history(self.primary.db)
        assert tokens is not None, "a state that the application did not commit is merged"
        merge = [commit for commit in self.primary.commits() if commit["merged"]][-1]
        assert is_right(self.cluster.restore(self.primary, "--before", merge["lsa"]), self.logged)
        self.trial.remarks.append("merged, as the application had gone on from an older state in the gap")
        self.logged = tokens
        self.standby.catch_up()

    def stays_healthy(self, node: Node) -> bool:
        """It looks at its files once a second."""
        def troubled() -> bool:
            status = node.try_status()
            return not status or not status["healthy"] or is_right(node.db, self.logged)

        try:
            return not wait_until(troubled, "trouble", 5)
        except AssertionError:
            return True

    def check_copies(self, victim: Node) -> None:
        if victim is self.primary:
            assert is_right(self.standby.db, self.logged), "the damage has reached the standby"
        for node in (self.primary, self.standby):
            output = self.cluster.folder / "check.db"
            result = self.cluster.redoubt("restore", node.data_dir, output, code=None)
            # A folder that has lost files may give less, or nothing, but never anything wrong.
            whole = node is not victim or "file deleted" not in self.last_fault
            assert result.code == 0 or not whole, result.err
            assert result.code != 0 or is_right(output, self.logged if whole else []), f"restore from {node}"
            for path in self.cluster.folder.glob("check.db*"):
                path.unlink()

    @property
    def last_fault(self) -> str:
        return self.trial.faults[-1][0] if self.trial.faults else ""

    def start_afresh(self, node: Node, upstream: Node) -> None:
        if node.running:
            node.kill()
        shutil.rmtree(node.db.parent)
        node.db.parent.mkdir()
        node.options = [*OPTIONS, "--follow", upstream.address]
        node.start()

    def follow_runbook(self, node: Node, advice: str) -> None:
        if node is self.standby:
            return self.start_afresh(node, self.primary)
        if "--in-place" in advice and self.chance.random() < 0.8:
            if node.running and self.chance.random() < 0.5:
                node.stop()
            if self.cluster.redoubt("restore", node.db, "--in-place", code=None).code == 0:
                if not node.running:
                    node.start()
                # If it has lost the end of its log too, it says that the standby is ahead.
                if node.wait_for(lambda status: status["writable"] or "data is right" in status["problem"],
                                 "to go on")["writable"]:
                    return
        if node.running:
            node.kill()
        self.standby.cli("promote", "--force")
        self.primary, self.standby = self.standby, node
        self.start_afresh(node, self.primary)

    def see_it_through(self, node: Node) -> None:
        if not node.running:
            node.start(wait=False)
        verdict = wait_until(lambda: self.verdict(node), f"{node} to be well, or to ask for help")
        self.check_copies(node)
        if verdict != "well":
            self.trial.remarks.append("reported, and mended by the runbook")
            self.follow_runbook(node, verdict)
        self.write()
        self.note_logged()
        self.cluster.converge(self.primary, self.standby)


@scenario(weight=6, ci_seeds=(1, 2))
def operator_mistakes(trial: Trial) -> None:
    """Files are copied or moved over each other, emptied, cut short and deleted."""
    office = Office(trial)
    for _ in range(MISTAKES_PER_ROUND):
        office.prepare()
        office.see_it_through(office.make_mistake())


@scenario(weight=2)
def bit_rot(trial: Trial) -> None:
    """Bytes flip in the primary's database."""
    office = Office(trial)
    for _ in range(MISTAKES_PER_ROUND):
        office.prepare()
        office.see_it_through(office.flip_a_byte())
