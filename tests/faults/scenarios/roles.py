"""A daemon kills itself between two durable steps of a change of role, or of a recovery."""

import signal

from faults.campaign import Trial, scenario
from harness import BANK, Node, assert_same_pages, bank, execute, wait_until
from harness.database import is_writable
from harness.roles import replay, saved_scripts, settle

OLD_PRIMARY_STEPS = ["fenced", "stepped-down", "epoch-given-up"]
SWITCHOVER_STEPS = OLD_PRIMARY_STEPS + [
    "step-down-asking", "step-down-answered", "epoch-owned", "epoch-opened", "unfenced"
]
REJOIN_STEPS = [
    "merge-prepared", "merge-logged", "fenced", "epoch-given-up", "rewind-saved", "rewind-noted",
    "rewind-undone", "rewind-cut"
]
RESEED_STEPS = ["seed-snapshot-fetched", "reseed-kept", "reseed-noted", "install-placed"]
FIRST_STEPS = ["log-started", "rebased", "seed-snapshot-fetched", "install-placed"]


def doom(trial: Trial, node: Node, step: str, what: str) -> None:
    trial.fault(f"kill -9 at a step of {what}", f"{node} at {step}")
    node.start(wait=False, env={"REDOUBT_CRASH_AT": step})


def await_death(node: Node) -> None:
    assert node.process.wait() == -signal.SIGKILL, node.log()


@scenario(weight=4, ci_seeds=tuple(range(len(SWITCHOVER_STEPS))))
def switchover_steps(trial: Trial) -> None:
    """It must end with one primary, and with every acknowledged commit."""
    cluster, step = trial.cluster, SWITCHOVER_STEPS[trial.seed % len(SWITCHOVER_STEPS)]
    sync = trial.chance.random() < 0.4
    old = cluster.primary(*["--sync"] * sync, "--sync-timeout", "1s", schema=BANK)
    new = cluster.standby(old)
    victim = old if step in OLD_PRIMARY_STEPS else new
    victim.stop()
    doom(trial, victim, step, "a switchover")
    old.wait_writable()
    new.catch_up()
    writer = cluster.bank_writer(old, new, persist=True, timeout=0.05, guarded=sync)
    writer.advance(5)

    result = new.cli("promote", code=None)
    await_death(victim)
    assert result.code == 0 or victim is new or "redoubt promote" in result.err
    assert not (is_writable(old.db) and is_writable(new.db))
    victim.start()
    # Until the step-down is logged, the old primary stays.
    wait_until(lambda: old.status()["writable"] or new.status()["writable"], "a primary")
    wait_until(lambda: new.cli("promote", code=None).code == 0, "the switchover to finish")
    writer.advance(5)
    writer.stop()
    settle(cluster, new, old)
    assert writer.acknowledged() <= bank.tokens(new.db) and not saved_scripts(old)


@scenario(weight=4, ci_seeds=tuple(range(len(REJOIN_STEPS))))
def rejoin_steps(trial: Trial) -> None:
    """The old primary's last commits must be saved once, and undone."""
    cluster, step = trial.cluster, REJOIN_STEPS[trial.seed % len(REJOIN_STEPS)]
    old = cluster.primary("--segment-size", trial.chance.choice(["64KiB", "1MiB"]), schema=BANK)
    new = cluster.standby(old)
    at_fork = cluster.restore(new)
    new.stop()
    lost = bank.names("lost", trial.chance.randint(1, 40))
    bank.transfer(old.db, *lost, memo_bytes=3000)
    old.catch_up()
    old.kill()
    bank.transfer(old.db, "in the gap")
    execute(old.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    new.start().cli("promote", "--force")
    bank.transfer(new.db, "after")

    doom(trial, old, step, "a rejoin")
    await_death(old)
    settle(cluster, new, old.start())
    script, = saved_scripts(old)
    replay(script, at_fork)
    assert bank.tokens(at_fork) == {*lost, "in the gap"} and not old.events("reseed")
    old.cli("verify")


@scenario(weight=2, ci_seeds=tuple(range(len(RESEED_STEPS))))
def reseed_steps(trial: Trial) -> None:
    """A standby whose primary has dropped the log that it needs."""
    cluster, step = trial.cluster, RESEED_STEPS[trial.seed % len(RESEED_STEPS)]
    primary = cluster.primary("--segment-size", "64KiB", "--max-log-size", "1MiB", schema=BANK)
    standby = cluster.standby(primary)
    standby.stop()
    needed = primary.segments()[-1]

    def churn() -> bool:
        execute(primary.db, "UPDATE account SET filler = randomblob(200)")
        return not needed.exists()

    wait_until(churn, "the log to pass the cap")
    doom(trial, standby, step, "a reseed")
    await_death(standby)
    assert not is_writable(standby.db)
    settle(cluster, primary, standby.start())
    standby.cli("verify")


@scenario(weight=2, ci_seeds=tuple(range(len(FIRST_STEPS))))
def first_steps(trial: Trial) -> None:
    """A primary's first start, or a standby's seed."""
    cluster, step = trial.cluster, FIRST_STEPS[trial.seed % len(FIRST_STEPS)]
    primary = cluster.node("a")
    standby = cluster.node("b", "--follow", primary.address)
    execute(primary.db, BANK)
    victim = primary if step in FIRST_STEPS[:2] else standby
    if victim is standby:
        primary.start()
    doom(trial, victim, step, "a first start")
    await_death(victim)
    bank.transfer(primary.db, "meanwhile")
    for node in (primary, standby):
        if not node.running:
            node.start()
    settle(cluster, primary, standby)
    assert_same_pages(primary.db, cluster.restore(primary))
