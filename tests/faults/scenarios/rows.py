"""Kills under a table replica, audit logs and a change consumer."""

import json
import signal

from faults.campaign import Trial, scenario
from harness import BANK, Node, Process, execute, scalar, wait_until
from harness.rows import INFO, assert_same_rows, changes, replay_audit


class Consumer:
    """Runs `redoubt changes --watch` from its last whole commit, again whenever that ends."""

    def __init__(self, trial: Trial, node: Node) -> None:
        self.trial, self.node = trial, node
        self.taken: list[dict[str, object]] = []
        self.process = self._start()

    def _start(self) -> Process:
        after = ["--from", self.taken[-1]["lsa"]] if self.taken else []
        return self.trial.cluster.spawn(self.node.cli_command("changes", "--watch", "--consumer", "c",
                                                              *after))

    def restart(self) -> None:
        self.process.kill()
        lines = [json.loads(line) for line in self.process.log().splitlines(keepends=True)
                 if line.startswith("{") and line.endswith("}\n")]
        while lines and lines[-1]["op"] != "commit":
            lines.pop()
        self.taken += [line for line in lines if line["op"] != "heartbeat"]
        self.process = self._start()


@scenario(weight=2)
def kills_under_rows(trial: Trial) -> None:
    """Nothing may be lost or repeated in any of the three."""
    cluster, chance = trial.cluster, trial.chance
    audits = [cluster.folder / f"audit-{name}" for name in "abr"]
    primary = cluster.primary("--audit-dir", audits[0], "--audit-file-size", "20KiB")
    standby = cluster.standby(primary, "--audit-dir", audits[1])
    replica = cluster.standby(chance.choice([primary, standby]), "--tables", "--audit-dir", audits[2],
                              name="r")
    consumer = Consumer(trial, chance.choice([primary, standby]))
    execute(primary.db, BANK)
    writer = cluster.bank_writer(primary, pause=0.003)
    for _ in range(8):
        trial.linger(0.3)
        node = chance.choice([primary, standby, replica, replica])
        role = "table replica" if node is replica else "primary" if node is primary else "standby"
        trial.fault(f"kill -9 of a {role} under row users", node)
        node.kill()
        if chance.random() < 0.4:
            step = chance.choice(["audit-written"] + ["tables-applied"] * (node is replica))
            node.start(wait=False, env={"REDOUBT_CRASH_AT": step})
            assert node.process.wait() == -signal.SIGKILL
        node.start()
        consumer.restart()
    writer.stop()

    for node in (primary, standby, replica):
        node.catch_up()
    for copy in (replica.db, *(replay_audit(cluster, audit) for audit in audits)):
        assert_same_rows(primary.db, copy)
    stream = changes(primary)
    assert scalar(replica.db,
                  f"SELECT inserts FROM {INFO}") == sum(change["op"] == "insert" for change in stream)
    consumer.restart()
    if consumer.taken[-1:] != stream[-1:]:
        wait_until(lambda: f'"commit","lsa":"{stream[-1]["lsa"]}"' in consumer.process.log(),
                   "the last commit")
        consumer.restart()
    assert consumer.taken == stream
