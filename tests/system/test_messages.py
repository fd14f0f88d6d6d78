"""Malformed and oversized messages from a holder of the key get an error, and harm nothing."""

import random
import re
import subprocess
import sys

from harness import ROOT, bank

# gRPC's threads do not survive a fork, so the client has a process of its own.
CLIENT = """
import ast, sys, grpc
address, key = sys.argv[1], open(sys.argv[2], "rb").read()
channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(key, key, key),
                              [("grpc.ssl_target_name_override", "redoubt"), ("grpc.enable_http_proxy", 0)])
for method, message, times in ast.literal_eval(sys.stdin.read()):
    try:
        list(channel.unary_stream(method)(message * times, timeout=60))
        print("OK")
    except grpc.RpcError as error:
        print(error.code().name)
"""


def methods():
    for path in sorted((ROOT / "proto/redoubt/v1").glob("*.proto")):
        service = re.search(r"^service (\w+)", path.read_text(), re.MULTILINE)[1]
        yield from (f"/redoubt.v1.{service}/{name}" for name in re.findall(r"rpc (\w+)\(", path.read_text()))


def test_every_method_refuses_bad_messages(cluster, pair):
    primary, standby = pair
    chance = random.Random(1)
    bad = [(method, *message) for method in [*methods(), "/no.Such/Method"]
           for message in ((b"\xff\xff\xff", 1), (b"\x0a\x7fshort", 1), (b"x", 5 << 20))]
    # These parse, and their second to sixth fields are nonsense.
    odd = [(method, b"".join(
        bytes([field << 3 | 2, 9]) + chance.randbytes(9) for field in chance.sample(range(2, 7), 2)), 1)
           for method in methods() if "Admin" not in method for _ in range(10)]
    for node in pair:
        outcomes = subprocess.run([sys.executable, "-c", CLIENT, node.address, cluster.key],
                                  input=repr(bad + odd), text=True, capture_output=True,
                                  check=True).stdout.split()
        assert len(outcomes) == len(
            bad + odd) and "OK" not in outcomes[:len(bad)] and "DEADLINE_EXCEEDED" not in outcomes
    bank.transfer(primary.db, "after")
    cluster.converge(primary, standby)
    assert primary.wait_healthy()["epoch"] == 1
