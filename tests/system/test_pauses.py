"""How the daemon restarts the -wal under a writer that never pauses."""

import struct

import pytest

from harness import BANK, bank, wait_until
from harness.trouble import SlowDisk


def shm_words(node):
    """The -wal's salts, and until when guarded writers are held, or 0."""
    with open(f"{node.db}-shm", "rb") as index:
        salts, hold = struct.unpack("=32xQ84xI", index.read(128))
    return salts, hold >> 1


@pytest.fixture
def saturated(cluster):
    slow = SlowDisk(cluster)
    primary = cluster.primary(schema=BANK, env=slow.env)
    slow.set(flush=0.02)
    return primary, cluster.bank_writer(primary, pause=0, guarded=True, memo_bytes=4000)


def test_a_guarded_writer_is_held_alone_and_not_for_ever(cluster, saturated):
    primary, writer = saturated
    reader = cluster.session(primary)

    def frozen_in_a_hold():
        if shm_words(primary)[1]:
            primary.pause()
            if shm_words(primary)[1]:
                return True
            primary.resume()
        return False

    wait_until(frozen_in_a_hold, "a hold")
    # Behind a closed gate this would end in SQLITE_PROTOCOL.
    before = reader.execute("SELECT transfers FROM counter")[0][0]
    wait_until(lambda: reader.execute("SELECT transfers FROM counter")[0][0] > before + 100,
               "the hold to run out")
    primary.resume()
    salts = shm_words(primary)[0]
    wait_until(lambda: shm_words(primary)[0] != salts, "the -wal to restart")
    writer.stop()
    primary.catch_up()
    assert bank.tokens(cluster.restore(primary)) == bank.tokens(primary.db)


def test_the_wal_restarts_though_another_writer_has_no_guard(cluster, saturated):
    primary, guarded = saturated
    unguarded = cluster.bank_writer(primary, pause=0, memo_bytes=4000, persist=True)
    seen = set()
    wait_until(lambda: seen.add(shm_words(primary)[0]) or len(seen) > 2, "the -wal to restart twice")
    unguarded.stop()
    guarded.stop()
    primary.catch_up()
    primary.cli("verify")
