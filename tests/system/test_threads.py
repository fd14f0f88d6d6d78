"""Callers that hold on to the daemon's threads get only their share, and hold up nobody else."""

import os
import sys

from harness import execute, query, wait_until
from harness.database import insert_blobs
from harness.rows import changes

# Opens calls, reads none of their replies, and prints why each one ends.
CALLER = """
import sys, threading, grpc
address, key, method, request, count = sys.argv[1], open(sys.argv[2], "rb").read(), *sys.argv[3:]
channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(key, key, key),
                              [("grpc.ssl_target_name_override", "redoubt"), ("grpc.enable_http_proxy", 0),
                               ("grpc.http2.bdp_probe", 0)])
calls = [channel.unary_stream(method)(bytes.fromhex(request)) for _ in range(int(count))]
for call in calls:
    call.add_done_callback(lambda ended: print(ended.details(), flush=True))
threading.Event().wait()
"""


def call_without_reading(cluster, node, method, request, count):
    return cluster.spawn([sys.executable, "-c", CALLER, node.address, cluster.key, f"/redoubt.v1.{method}",
                          request.hex(), count])


def test_surplus_waits_are_refused_while_replication_and_commands_go_on(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x)")
    far_off_for_an_hour = b"\x12\x069/99:0" + b"\x18\x80\x80\x80\x80\x10"
    caller = call_without_reading(cluster, primary, "Admin/Wait", far_off_for_an_hour, 300)
    wait_until(lambda: caller.log().count("busy with 256 calls like Wait") == 300 - 256, "the refusals")

    standby = cluster.standby(primary)
    execute(primary.db, "INSERT INTO t VALUES (1)")
    cluster.converge(primary, standby)
    assert "the daemon is busy" in primary.cli("wait", "--timeout", "200ms", code=1).err
    caller.kill()
    primary.catch_up()


def test_stalled_consumers_give_way_to_one_that_reads(cluster):
    primary = cluster.primary(schema="CREATE TABLE t(x); CREATE TABLE bulk(x)")
    execute(primary.db, insert_blobs("bulk", 6, 1_000_000, "zeroblob"))
    call_without_reading(cluster, primary, "Changes/Stream", b"", 130)
    threads = f"/proc/{primary.process.pid}/task"
    wait_until(lambda: len(os.listdir(threads)) > 128, "the consumers to stall")

    replica = cluster.standby(primary, "--tables", "--include", "t")
    execute(primary.db, "INSERT INTO t VALUES (1)")
    replica.catch_up()
    assert query(replica.db, "SELECT x FROM t") == [(1,)]
    assert [change["op"] for change in changes(primary, "--include", "t")].count("insert") == 1
    primary.stop()
