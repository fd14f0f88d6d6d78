"""What each released format stored still opens, whole.

An archive in tests/golden holds the stopped nodes a (primary, with an audit log), b (standby) and r (table
replica), after the bank's transfers "one" and "two", a switchover and back, and a merged transfer "three".
Beside it is what `redoubt changes` then printed.
"""

import lzma
import tarfile

import pytest

from harness import ROOT, bank
from harness.roles import settle
from harness.rows import assert_same_rows, replay_audit


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/golden").glob("*.tar.xz")),
                         ids=lambda path: path.name)
def test_cluster_goes_on(cluster, archive):
    with tarfile.open(archive) as files:
        files.extractall(cluster.folder)
    cluster.redoubt("keygen", cluster.key)
    primary = cluster.node("a", "--audit-dir", cluster.folder / "a/audit")
    standby = cluster.node("b", "--follow", primary.address)
    replica = cluster.node("r", "--follow", primary.address, "--tables")
    for node in (primary, standby):
        assert bank.tokens(cluster.restore(node)) == {"one", "two", "three"}
        assert {"commit", "row-change", "schema-change", "membership"
                } < {record["type"]
                     for record in node.records()}

    for node in (primary, standby, replica):
        node.start()
    printed = lzma.decompress(archive.with_suffix("").with_suffix(".changes.xz").read_bytes()).decode()
    assert primary.cli("changes").out == standby.cli("changes").out == printed
    bank.transfer(primary.db, "four")
    settle(cluster, primary, standby)
    for node in (primary, replica):
        node.catch_up()
    assert primary.status()["epoch"] == 3 and not primary.events("gap") and not standby.events("reseed")
    # An older redoubt must stop at a commit that has no rows, so that one starts a segment of the new format.
    types = [record["type"] for record in primary.records()]
    assert types.count("segment-start") == 2 and types[::-1].index("seal") > types[::-1].index("page-change")
    assert replica.status()["table_apply"]["commits"] > 4
    for copy in (replica.db, replay_audit(cluster, cluster.folder / "a/audit")):
        assert_same_rows(primary.db, copy)
