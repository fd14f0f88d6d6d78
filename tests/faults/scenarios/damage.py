"""Bytes that change on a disk."""

from faults.campaign import Trial, scenario
from faults.world import World
from harness import wait_until
from harness.trouble import flip_byte


@scenario(weight=2)
def flipped_bytes(trial: Trial) -> None:
    """One node's archives, snapshots or control file, or a standby's database, with its daemon up or down."""
    world = World(trial, "--verify-every", "1s", "--segment-size", "32KiB")
    world.auditor.stop()  # SQLite cannot tell its readers that a page has changed under it.
    chance = trial.chance
    for _ in range(3):
        world.writer.advance(80)
        node = chance.choice(world.nodes)
        for standby in world.standbys:
            standby.catch_up()
        # A late standby has no copy of the archives before its seed.
        shared = max(each.segments()[0].name for each in world.nodes)
        places = {
            "archive": [path for path in node.segments()[:-1] if path.name >= shared],
            "active log": node.segments()[-1:],
            "snapshot": node.snapshots(),
            "control file": [node.data_dir / "control"],
            "database": [node.db] * (node is not world.primary)
        }
        kind = chance.choice([kind for kind, paths in places.items() if paths])
        path = chance.choice(places[kind])
        down = chance.random() < 0.5 or kind == "control file"
        if down:
            node.stop()
        size = min(path.stat().st_size, 4000) if kind == "active log" else path.stat().st_size
        trial.fault(f"flipped byte in a {world.role(node)}'s {kind}", node)
        flip_byte(path, chance.randrange(100 * (kind == "database"), size))
        if down:
            node.start()
        wait_until(lambda: node.cli("verify", code=None).code == 0, f"{node} to mend itself")
    world.check()
