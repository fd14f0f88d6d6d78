"""Unguarded web applications behind the proxy. With an odd seed, Django's standbys serve reads."""

from harness import rounds

from ..campaign import Trial, scenario
from ..site import TTL
from ..web_apps import Django, Gitea, WebApp
from ..web_site import WebSite
from .failover import faults_that_depose, other_faults


def switch_over(trial: Trial, app: WebApp, local_reads: bool = False) -> None:
    site = WebSite(trial.cluster, app, local_reads=local_reads)
    for _ in range(rounds(3, 100)):
        successor = trial.chance.choice(site.others(site.wait_whole()))
        site.wait_served(*site.nodes)
        trial.linger(0.1)
        trial.fault("switchover behind the proxy", f"to {successor}")
        successor.cli("promote")
        assert not site.failed(), f"requests failed: {site.failed()[:5]}"
    site.check()
    assert not site.failed(), f"requests failed: {site.failed()[:5]}"


def fail_over(trial: Trial, app: WebApp, local_reads: bool = False) -> None:
    # The timeout is shorter than most faults, so that the proxy's refusals are judged too.
    site = WebSite(trial.cluster, app, "--proxy-timeout", "2s", local_reads=local_reads,
                   alone=trial.seed % 4 >= 2)
    for turn in range(rounds(1, 30)):
        primary = site.wait_whole()
        site.wait_served(*site.nodes)
        trial.linger(0.3)
        deposes = turn % 6 != 5
        choices = faults_that_depose(site, primary) if deposes else other_faults(trial, site, primary)
        kind = trial.chance.choice(sorted(choices.keys() - {"wall clock jumped"}))
        trial.fault(f"{kind}, behind the proxy", f"while {primary} led")
        choices[kind]()
        if deposes:
            site.wait_write(site.others(primary))
        else:
            trial.linger(3 * TTL)
        site.repair()
    site.check()


@scenario(ci_seeds=(2, ))
def django_switchovers(trial: Trial) -> None:
    """Switchovers under the clients of Django and gunicorn, of which none may see a request fail."""
    switch_over(trial, Django(), local_reads=trial.seed % 2 == 1)


@scenario()
def django_failover(trial: Trial) -> None:
    """Kills, freezes and partitions under Django's clients: what any reply confirmed or showed must last."""
    fail_over(trial, Django(), local_reads=trial.seed % 2 == 1)


@scenario(ci_seeds=())
def gitea_switchovers(trial: Trial) -> None:
    """Switchovers under the clients of Gitea, of which none may see a request fail."""
    switch_over(trial, Gitea(trial.cluster))


@scenario(ci_seeds=())
def gitea_failover(trial: Trial) -> None:
    """Kills, freezes and partitions under Gitea's clients: what any reply confirmed or showed must last."""
    fail_over(trial, Gitea(trial.cluster))
