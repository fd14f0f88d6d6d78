"""Backups in S3: what they store, how many requests they make, and how fast they restore."""

import json
import re
import time
import unittest
from functools import cache
from typing import Sequence

from harness import REDOUBT, wait_until
from harness.archives import ACCESS_KEY, SECRET_KEY, Archive, Minio, Relay, list_bucket
from harness.processes import run as run_command

from ..bank import Bank
from ..run import Absent, Case, Run, measure
from ..sizes import MB
from ..systems.litestream import NO_CLOUD, Litestream
from ..systems.redoubt import Redoubt
from ..systems.sqlite import Sqlite

_WRITING_SECONDS, _COMMITS_A_SECOND = 70, 10


def start_store(run: Run) -> str:
    try:
        return Minio(run.cluster).address
    except unittest.SkipTest as reason:
        raise Absent(str(reason)) from None


@measure(rate="Commits/s", write_p99="p99, ms")
def second_copy(run: Run) -> None:
    """a lone node's commits, which wait for the archive in MinIO"""
    @cache
    def lone_node() -> Redoubt:
        return Redoubt.primary(run, *Archive(run.cluster, start_store(run)).failover())

    def trials(writers: int) -> Case:
        lone_node().node.wait_for(lambda status: status["archive"]["drilled"], "to drill")
        while True:
            figures = lone_node().tpcb(writers=writers)
            lone_node().check()
            yield figures

    run.interleave({"1 writer": trials(1), "8 writers": trials(8)})


@measure(seconds="Restore, seconds", stored="MB stored", requests="Requests while it is written")
def archive(run: Run) -> None:
    """500 MB and a stream of small commits, in MinIO"""
    bank = Bank.of_size(500 * MB // run.sizes.shrink, noisy=True)

    @cache
    def minio() -> str:
        return start_store(run)

    def write(site: Sqlite, relay: Relay) -> int:
        """Returns how many requests the backup made meanwhile, less those that copy its first snapshot."""
        relay.requests.clear()
        for _ in range(1 if run.sizes.is_smoke else _WRITING_SECONDS):
            site.write_backlog(_COMMITS_A_SECOND)
            time.sleep(0 if run.sizes.is_smoke else 1 - time.monotonic() % 1)
        return sum("upload" not in path for _, path, _ in relay.requests)

    def restoring(site: Sqlite, prefix: str, requests: int, command: Sequence[object]) -> Case:
        stored = sum(map(int, re.findall(r"<Size>(\d+)", list_bucket(minio(), prefix)))) / MB
        copy = Sqlite(run, run.cluster.folder / "restored.db", bank)
        while True:
            run.settle()
            start = time.monotonic()
            run_command(command, NO_CLOUD, cwd=run.cluster.folder).expect(0)
            seconds = time.monotonic() - start
            site.compare(copy)
            for path in run.cluster.folder.glob("restored.db*"):
                path.unlink()
            yield {"seconds": seconds, "stored": stored, "requests": requests}

    def redoubt() -> Case:
        relay = Relay(run.cluster, minio())
        place = Archive(run.cluster, relay.address, "redoubt")
        primary = Redoubt.primary(run, *place.options("1s"), bank=bank)
        primary.node.wait_for(lambda status: status["archive"]["drilled"], "to drill", primary.patience)
        requests = write(primary, relay)
        primary.stop()
        direct = [str(word).replace(relay.address, minio()) for word in place.access]
        yield from restoring(primary, "redoubt", requests,
                             [REDOUBT, "restore", place.url, "restored.db", *direct])

    def litestream() -> Case:
        site, relay = Litestream(run, bank), Relay(run.cluster, minio())

        def configure(address: str) -> None:
            replica = {"type": "s3", "bucket": "backups", "path": "litestream", "region": "us-east-1",
                       "endpoint": f"http://{address}", "force-path-style": True,
                       "access-key-id": ACCESS_KEY, "secret-access-key": SECRET_KEY}
            databases = [{"path": str(site.path), "replica": replica}]
            site.config.write_text(json.dumps({"dbs": databases, "socket": {"enabled": False}}))

        configure(relay.address)
        daemon = run.cluster.spawn(["litestream", "replicate", "-config", site.config], NO_CLOUD)
        wait_until(lambda: "<Size>" in list_bucket(minio(), "litestream"), "Litestream's first file")
        requests = write(site, relay)
        daemon.stop()
        configure(minio())
        site.back_up()
        command = ["litestream", "restore", "-config", site.config, "-o", "restored.db", site.path]
        yield from restoring(site, "litestream", requests, command)

    run.interleave({"redoubt": redoubt(), "Litestream": litestream()})
