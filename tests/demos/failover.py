"""Kills a primary under a writer, with a real etcd, and shows the takeover and the rejoin."""

import time

from harness import BANK, Cluster, bank
from harness.etcd import Etcd
from harness.roles import settle


def main() -> None:
    with Cluster() as cluster:
        print(f"Starting etcd and two nodes in {cluster.folder}, with a lease of 2 s.", flush=True)
        # One writer stands for the application on both nodes, so it must not wait for the killed daemon.
        options = [*Etcd(cluster).options(2), "--sync-timeout", "1s", "--min-in-sync", 0]
        old = cluster.primary(*options, schema=BANK)
        new = cluster.standby(old, *options)
        old.wait_healthy()
        writer = cluster.bank_writer(old, new, guarded=True, persist=True, timeout=0.1)
        writer.advance(500)
        print(f"\n$ redoubt status\n{old.cli('status').out}\nkill -9 of a, under a guarded writer.",
              flush=True)

        old.kill()
        killed = time.monotonic()
        new.wait_writable()
        writer.advance()
        print(f"b took over, and the writer went on after {time.monotonic() - killed:.1f} s.")

        print("Starting a again, with the same command line.", flush=True)
        old.start()
        new.wait_healthy()
        writer.stop()
        settle(cluster, new, old)
        print(f"\n$ redoubt status\n{new.cli('status').out}")
        missing = writer.acknowledged() - bank.tokens(new.db)
        print(f"The copies are equal. Of {len(writer.acknowledged())} acknowledged commits,",
              f"{len(missing)} are missing.")
        assert not missing


if __name__ == "__main__":
    main()
