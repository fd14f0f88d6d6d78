"""The fault campaign's web scenarios: their checker, and the rounds that are too slow for CI."""

import pytest

from faults.campaign import Trial, all_scenarios
from faults.web_apps import Django
from faults.web_site import WebSite
from harness import Cluster, rounds, wait_until
from harness.proxies import Client


def test_the_checker_notices_when_holding_is_off(cluster):
    site = WebSite(cluster, Django(), sabotage="no-holding")
    old, stall = site.wait_whole(), cluster.folder / "stall"
    # The write is inside the application before the cut, since the proxy soon admits no more of them.
    write = site.clients.submit(site.ask, Client(old), old, "doomed", f"?stall={stall}")
    wait_until(stall.exists, "the write to arrive")
    site.network.cut([site.hosts[old]], [site.hosts[standby] for standby in site.others(old)])
    stall.unlink()
    write.result()
    wait_until(lambda: "doomed" in site.shown, "a read to show it")
    old.kill()
    site.wait_write(site.others(old))
    with pytest.raises(AssertionError, match="(?s)acknowledged commits are missing.*showed are missing"):
        site.check()


@pytest.mark.skipif(not rounds(0, 1), reason="only under REDOUBT_FULL=1")
@pytest.mark.parametrize("name", ["gitea_switchovers", "gitea_failover"])
def test_gitea(name):
    with Cluster() as cluster:  # Gitea's user cannot enter pytest's folders.
        trial = Trial(cluster, 1)
        all_scenarios()[name].run(trial)
    assert trial.faults
