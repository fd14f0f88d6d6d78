"""Faults that lose no stored byte: the cluster must come through them with no operator."""

from faults.campaign import Trial, scenario
from faults.world import World
from harness import BANK
from harness.trouble import Clock, SmallDisk

FAULTS_PER_ROUND = 8


@scenario(weight=4)
def kills_and_pauses(trial: Trial) -> None:
    """kill -9 and SIGSTOP of daemons and the application, also while a daemon is still recovering."""
    world = World(trial)
    for _ in range(FAULTS_PER_ROUND):
        trial.linger(0.2)
        node = trial.chance.choice(world.nodes + [world.primary])
        match trial.chance.choice(["kill"] * 4 + ["pause", "pause", "kill writer", "pause writer", "all"]):
            case "kill":
                trial.fault(f"kill -9 of a {world.role(node)}", node)
                assert node.running
                node.kill()
                trial.linger(0.2)
                node.start(wait=trial.chance.random() < 0.6)
            case "pause":
                trial.fault(f"SIGSTOP of a {world.role(node)}", node)
                node.process.pause()
                trial.linger(0.5)
                node.resume()
            case "kill writer":
                trial.fault("kill -9 of the application")
                world.replace_writer()
            case "pause writer":
                trial.fault("SIGSTOP of the application")
                world.writer.pause()
                trial.linger(0.5)
                world.writer.resume()
            case "all":
                trial.fault("kill -9 of every daemon and the application")
                for node in world.nodes:
                    assert node.running
                    node.kill()
                world.replace_writer()
                for node in trial.chance.sample(world.nodes, 3):
                    node.start(wait=False)
    world.check()


@scenario()
def clock_jumps(trial: Trial) -> None:
    """Wall clocks jump by seconds to years, in both directions."""
    clocks = {name: Clock(trial.cluster, name) for name in "abc"}
    world = World(trial, env=lambda name: clocks[name].env)
    for _ in range(FAULTS_PER_ROUND):
        name = trial.chance.choice("aabc")
        offset = trial.chance.choice([-1, 1]) * trial.chance.choice([3, 3600, 10 * 86400, 400 * 86400])
        trial.fault("clock jump", f"{name} {offset:+} s")
        clocks[name].set(offset)
        world.writer.advance(10)
        trial.linger(0.3)
    world.check()


@scenario()
def full_disks(trial: Trial) -> None:
    """A standby's disk fills, or the one that holds the primary's log."""
    (trial.cluster.folder / "a").mkdir()
    disks = [SmallDisk(trial.cluster, name, 96) for name in ("a/app.db-redoubt", "b")]
    world = World(trial)
    world.auditor.stop()  # SQLite itself cannot open a database on a full disk.
    for _ in range(3):
        node, disk = trial.chance.choice(list(zip(world.nodes, disks)))
        trial.fault(f"full disk on a {world.role(node)}", node)
        disk.fill(leave=trial.chance.choice([0, 20_000, 200_000]))
        world.writer.advance(20)
        trial.linger(1)
        disk.free()
        trial.linger(0.5)
    world.check()


@scenario()
def stutters(trial: Trial) -> None:
    """The primary's daemon stops and goes on hundreds of times, among busy writers and their checkpoints."""
    cluster, chance = trial.cluster, trial.chance
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary)
    writers = [cluster.bank_writer(primary, pause=chance.choice([0, 0.0005]),
                                   memo_bytes=chance.choice([16, 9000]),
                                   setup=f"PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = {frames}")
               for frames in chance.sample([1, 50, 1000], chance.randint(1, 2))]
    checkpointer = cluster.session(primary, timeout=0.05)
    trial.fault("a primary stopped and resumed 300 times")
    for _ in range(300):
        if chance.random() < 0.05:
            mode = chance.choice(["PASSIVE", "FULL", "RESTART", "TRUNCATE"])
            checkpointer.execute(f"PRAGMA wal_checkpoint({mode})")
        stopped = chance.choice([primary.process, primary.process, *writers])
        stopped.pause()
        trial.linger(0.005)
        stopped.resume()
        trial.linger(0.01)
    for writer in writers:
        writer.stop()
    cluster.converge(primary, standby)
    assert not primary.events("gap") and not standby.events("reseed")
    primary.cli("verify")
