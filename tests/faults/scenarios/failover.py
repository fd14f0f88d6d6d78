"""Automatic failover in network namespaces."""

import sys
import time
from typing import Callable

from harness import Node, rounds

from ..campaign import Trial, scenario
from ..site import TTL, Site

Injection = Callable[[], object]


def faults_that_depose(site: Site, primary: Node) -> dict[str, Injection]:
    """After each of these, another node must take over."""
    host = [site.hosts[primary]]
    rest = [site.hosts[node] for node in site.others(primary)] + site.arbiter_hosts
    return {
        "primary killed": primary.kill,
        "primary frozen": primary.process.pause,
        "primary cut off": lambda: site.isolate(primary),
        "primary cannot send": lambda: site.network.drop(host, rest),
        "primary cannot receive": lambda: site.network.drop(rest, host),
    }


def other_faults(trial: Trial, site: Site, primary: Node) -> dict[str, Injection]:
    chance, network = trial.chance, site.network
    standby, member = chance.choice(site.others(primary)), chance.choice(site.arbiters)
    nodes = list(site.hosts.values())
    everyone = nodes + site.arbiter_hosts
    some = chance.sample(everyone, chance.randint(1, len(everyone) // 2))
    rest = [host for host in everyone if host not in some]
    # S3 refuses a client whose clock is a quarter of an hour off.
    furthest = 800 if site.bucket else 9999
    clock, jump = site.clocks[chance.choice(site.nodes)], chance.randint(-furthest, furthest)
    percent = chance.randint(5, 40)
    return {
        "standby killed": standby.kill,
        "standby frozen": standby.process.pause,
        "standby cut off": lambda: site.isolate(standby),
        "standby cut from the primary": lambda: network.cut([site.hosts[standby]], [site.hosts[primary]]),
        "primary cut from the arbiter": lambda: network.cut([site.hosts[primary]], site.arbiter_hosts),
        "every node cut from the arbiter": lambda: network.cut(nodes, site.arbiter_hosts),
        "random partition": lambda: network.cut(some, rest),
        "random one-way partition": lambda: network.drop(some, rest),
        "packet loss": lambda: network.drop(everyone, everyone, percent),
        "arbiter member killed": member.process.kill,
        "arbiter member frozen": member.process.pause,
        "all of the arbiter killed": site.kill_arbiter,
        "wall clock jumped": lambda: clock.set(jump),
    }


def leave_to_the_archive(trial: Trial, site: Site, primary: Node) -> None:
    """Afterwards some acknowledged commits are only on the primary and in the archive."""
    for node in site.nodes:
        node.wait_for(lambda status: status["election"]["may_lead"], "to be in touch with the bucket")
    time.sleep(TTL / 4)  # For the standby's next poll, which ends any doubt from an outage of the store.
    trial.fault("archive made the second copy", f"while {primary} led")
    site.network.cut([site.hosts[node] for node in site.others(primary)], [site.hosts[primary]])
    primary.wait_for(lambda status: status["election"]["archive_in_sync"], "to count on the archive")
    site.wait_write([primary])


@scenario()
def failover(trial: Trial) -> None:
    """Three nodes and a three-member etcd, under partitions, packet loss, kills, freezes and clock jumps."""
    disturb(trial, Site(trial.cluster, alone=trial.seed % 2 == 0))


@scenario()
def bucket_failover(trial: Trial) -> None:
    """The same faults for two nodes and a bucket, which is also the second copy at times."""
    disturb(trial, Site(trial.cluster, alone=False, bucket=True))


def disturb(trial: Trial, site: Site) -> None:
    chance = trial.chance

    def inject(choices: dict[str, Injection]) -> None:
        kind = chance.choice(sorted(choices))
        trial.fault(kind, f"while {primary} led")
        choices[kind]()

    for turn in range(rounds(2, 15)):
        primary = site.wait_whole()
        site.wait_write(site.nodes)
        trial.linger(0.3)
        if site.bucket and turn % 2 == 0:
            leave_to_the_archive(trial, site, primary)
        if turn % 3 != 1:
            inject(faults_that_depose(site, primary))
            primary = site.wait_write(site.others(primary))
            if chance.random() < 0.3:  # The new primary has barely begun.
                inject({**faults_that_depose(site, primary), **other_faults(trial, site, primary)})
                trial.linger(1.5 * TTL)
        else:
            # Overlapping faults may leave nobody able to lead, until they end.
            for _ in range(chance.randint(1, 3)):
                inject(other_faults(trial, site, primary))
                trial.linger(TTL)
            if chance.random() < 0.5:
                inject(faults_that_depose(site, primary))
            time.sleep(TTL)
            trial.linger(TTL)
        site.repair()
    counts = ", ".join(f"{count} {kind}" for kind, count in site.check().items())
    print(f"{site.failovers()} failovers; commits: {counts}", file=sys.stderr)
