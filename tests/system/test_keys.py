"""Reloading and rotating keys and certificates, and their expiry."""

import re
import shutil
import signal
import sys

import pytest

from harness import BANK, REDOUBT, bank, execute, wait_until
from harness.certificates import Authority, concatenate
from harness.etcd import Etcd
from harness.roles import wait_in_sync
from harness.web import fetch


def keygen(cluster, name):
    cluster.redoubt("keygen", cluster.folder / name)
    return cluster.folder / name


def install(node, certificate, *authorities):
    """Puts the files where the node's --tls-* options name them."""
    trusted, own, key = (node.db.parent / name for name in ("ca.crt", "own.crt", "own.key"))
    concatenate(trusted, *(authority.file for authority in authorities))
    shutil.copy(certificate.file, own)
    shutil.copy(certificate.key, key)
    node.tls = ["--tls-ca", trusted, "--tls-cert", own, "--tls-key", key]


def metric(node, name):
    return float(re.search(rf"^redoubt_{name}(?:{{.*}})? (\S+)$", fetch(node.http, "/metrics")[1], re.M)[1])


def new_pair(cluster):
    primary = cluster.node("a", "--sync", "--min-in-sync", 1, http=True)
    execute(primary.db, BANK)
    return primary, cluster.node("b", "--min-in-sync", 1, "--follow", primary.address, http=True)


def start_writing(cluster, primary, standby):
    primary.start()
    standby.start()
    wait_in_sync(primary, standby)
    return cluster.bank_writer(primary, guarded=True, pause=0.01)


def check_contact(writer, primary, standby):
    """`wait` makes the standby call the primary, and /cluster makes the primary call the standby."""
    writer.advance(3)
    standby.catch_up()
    wait_until(lambda: "cannot reach" not in fetch(primary.http, "/cluster")[1], "the primary to reach it")


def check_nothing_failed(cluster, writer, primary, standby):
    writer.stop()
    assert not writer.refused() and not writer.unknown()
    cluster.converge(primary, standby)
    assert writer.acknowledged() <= bank.tokens(standby.db)
    assert len(primary.runs) == len(standby.runs) == 1
    standby.cli("promote")


def test_the_cluster_key_is_rotated_under_a_synchronous_writer(cluster):
    old, new = keygen(cluster, "old.key"), keygen(cluster, "new.key")
    nodes = primary, standby = new_pair(cluster)
    for node in nodes:
        node.key = shutil.copy(old, node.db.parent / "cluster.key")
    writer = start_writing(cluster, *nodes)
    for keys in ((old, new), (new, old), (new,)):
        for node in nodes:
            concatenate(node.key, *keys)
            node.hang_up("reloaded the cluster key")
            check_contact(writer, *nodes)
    for node in nodes:
        cluster.redoubt("status", "--node", node.address, "--key", new)
        refused = cluster.redoubt("status", "--node", node.address, "--key", old, code=1)
        assert "different cluster key" in refused.err
        # It would trust the node, so here the node does the refusing.
        concatenate(cluster.key, old, new)
        cluster.redoubt("status", "--node", node.address, "--key", cluster.key, code=1)
    assert "certificate_expiry" not in fetch(primary.http, "/metrics")[1]
    check_nothing_failed(cluster, writer, primary, standby)


def test_the_authority_is_rotated_under_a_synchronous_writer(cluster):
    old, new = Authority(cluster.folder, "old"), Authority(cluster.folder, "new")
    nodes = primary, standby = new_pair(cluster)
    for node in nodes:
        install(node, old.issue(node.name), old)
    writer = start_writing(cluster, *nodes)
    for signer, trusted in ((old, (old, new)), (new, (old, new)), (new, (new,))):
        for node in nodes:
            certificate = signer.issue(node.name)
            install(node, certificate, *trusted)
            node.hang_up("reloaded the certificate")
            assert metric(node, "certificate_expiry_timestamp_seconds") == certificate.expires.timestamp()
            check_contact(writer, *nodes)
    cluster.redoubt("status", "--node", primary.address, *new.options(old.issue("former")), code=1)
    check_nothing_failed(cluster, writer, primary, standby)


def test_an_expired_certificate_is_named_until_it_is_renewed(cluster):
    authority = Authority(cluster.folder, "ca")
    operator = authority.options(authority.issue("operator"))
    node = cluster.node("a", "--create", http=True)
    install(node, authority.issue("a"), authority)
    node.start().wait_healthy()
    former = authority.options(authority.issue("former", seconds=-60))
    refused = cluster.redoubt("status", "--node", node.address, *former, code=1)
    assert "this side's certificate expired at" in refused.err

    short = authority.issue("a", seconds=4)
    install(node, short, authority)
    node.hang_up("reloaded the certificate")
    node.wait_log("certificate expired at")
    code, problem = fetch(node.http, "/health")
    assert code == 503 and f"certificate expired at {short.expires:%Y-%m-%dT%H:%M:%S}" in problem
    assert metric(node, "healthy") == 0

    def refusal():  # OpenSSL counts whole seconds.
        return cluster.redoubt("status", "--node", node.address, *operator, code=None).err

    text = wait_until(refusal, "commands to fail")
    assert "its certificate expired at" in text and "cluster key" not in text

    install(node, authority.issue("a"), authority)
    node.hang_up("reloaded the certificate")
    node.wait_healthy()


def test_unfit_certificates_leave_the_old_ones_in_force(cluster):
    authority, other = Authority(cluster.folder, "ca"), Authority(cluster.folder, "other")
    good = authority.issue("a")
    node = cluster.node("a", "--create")
    install(node, good, authority)
    node.start()
    trusted, own, key = node.tls[1::2]
    for spoil, words in [
        (lambda: shutil.copy(authority.issue("a").file, own), "is not the private key of"),
        (lambda: install(node, authority.issue("a", seconds=-60), authority), "expired at"),
        (lambda: install(node, other.issue("a"), authority), "is not signed by"),
        (lambda: trusted.write_bytes(authority.file.read_bytes() + other.file.read_bytes()[:200]),
         "not whole"),
        (key.unlink, "No such file"),
    ]:
        install(node, good, authority)
        spoil()
        node.hang_up(words)
        assert "the certificate stays as it was" in node.log().splitlines()[-1]
        status = cluster.redoubt("status", "--json", "--node", node.address, *authority.options(good))
        assert status.json()["certificate_expires"].startswith(f"{good.expires:%Y-%m-%dT%H:%M:%S}")


@pytest.mark.parametrize("kept", [0, 300, -300], ids=["empty", "half of the first", "half of the second"])
def test_a_key_file_that_is_cut_short_changes_nothing(cluster, kept):
    node = cluster.primary()
    old = shutil.copy(node.key, cluster.folder / "old.key")
    node.key.write_bytes((keygen(cluster, "new.key").read_bytes() + old.read_bytes())[:kept])
    node.hang_up("the cluster key stays as it was")
    cluster.redoubt("status", "--node", node.address, "--key", old)


def test_the_signal_reloads_the_key_and_still_reaches_the_application(cluster):
    program = cluster.folder / "app.py"
    program.write_text("import signal\n"
                       "signal.signal(signal.SIGHUP, lambda *_: print('hung up', flush=True))\n"
                       "print('ready', flush=True)\nwhile True:\n    signal.pause()\n")
    node = cluster.primary("--exec", f"{sys.executable} {program}")
    node.wait_log("ready")
    shutil.copy(keygen(cluster, "new.key"), node.key)
    node.hang_up("hung up")
    assert node.status()["writable"]


def test_a_configuration_file_may_name_another_key_and_a_broken_one_stops_no_reload(cluster):
    first, second, third = (keygen(cluster, f"{name}.key") for name in ("first", "second", "third"))
    address, config = cluster.address(), cluster.folder / "redoubt.toml"
    text = f'listen = "{address}"\nhttp = "off"\nkey = "%s"\n[[database]]\npath = "app.db"\ncreate = true\n'
    config.write_text(text % first)
    daemon = cluster.spawn([REDOUBT, "serve", "--config", config])

    def wait_accepted(key):
        wait_until(lambda: cluster.redoubt("status", "--node", address, "--key", key, code=None).code == 0,
                   f"the daemon to accept {key.name}")

    wait_accepted(first)
    config.write_text(text % second)
    daemon.signal(signal.SIGHUP)
    wait_accepted(second)
    config.write_text("not TOML")
    shutil.copy(third, second)
    daemon.signal(signal.SIGHUP)
    wait_accepted(third)
    assert "restart the daemon" not in daemon.log()


def test_the_certificate_for_etcd_is_reloaded(cluster):
    etcd = Etcd(cluster, tls=True)
    stranger = Authority(cluster.folder, "other").issue("a", seconds=-60)
    own, key = shutil.copy(stranger.file, cluster.folder), shutil.copy(stranger.key, cluster.folder)
    node = cluster.node("a", "--create", "--min-in-sync", 0, "--etcd", etcd.members[0].address,
                        "--etcd-ca", etcd.certificate, "--etcd-cert", own, "--etcd-key", key, http=True)
    node.start().wait_problem("certificate for etcd expired at")
    assert metric(node, "etcd_certificate_expiry_timestamp_seconds") == stranger.expires.timestamp()
    shutil.copy(etcd.certificate, own)
    node.hang_up("the certificate for etcd stays as it was")
    shutil.copy(etcd.key, key)
    node.hang_up("reloaded the certificate for etcd")
    node.wait_for(lambda status: status["election"]["may_lead"] and status["election"]["lease_seconds"] > 0,
                  "to lead")
