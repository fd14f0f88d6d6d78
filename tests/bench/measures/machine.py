"""The machine's own limits."""

import os
import random
import socket
import statistics
import sys
import time
from typing import Callable

from ..run import Case, Run, measure
from ..sizes import MB, MIB
from ..usage import evict

_PAGE = 4096
_ECHO = ("import socket, sys; peer = socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"
         "while byte := peer.recv(1): peer.send(byte)")


@measure(flush="Write and flush 4 KiB, ms", round_trip="Loopback round trip, ms",
         read="Uncached 4 KiB read, ms", write_rate="Sequential write, MB/s")
def machine(run: Run) -> None:
    """flush, round trip and disk rates"""
    run.interleave({"this machine": _limits(run)})


def _limits(run: Run) -> Case:
    block, blocks = os.urandom(MIB), max(256 // run.sizes.shrink, 1)
    turns = max(500 // run.sizes.shrink, 5)

    def median_ms(action: Callable[[], object]) -> float:
        times = []
        for _ in range(turns):
            start = time.monotonic()
            action()
            times.append(time.monotonic() - start)
        return statistics.median(times) * 1000

    listener = run.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    run.cluster.spawn([sys.executable, "-c", _ECHO, listener.getsockname()[1]])
    peer = run.stack.enter_context(listener.accept()[0])
    while True:
        path = run.cluster.folder / run.name("file")
        run.settle()
        with open(path, "w+b", buffering=0) as file:
            fd = file.fileno()
            start = time.monotonic()
            for _ in range(blocks):
                file.write(block)
            os.fsync(fd)
            write_rate = blocks * MIB / MB / (time.monotonic() - start)
            evict(path)

            def flush() -> None:
                os.pwrite(fd, block[:_PAGE], 0)
                os.fdatasync(fd)

            yield {"write_rate": write_rate,
                   "read": median_ms(lambda: os.pread(fd, _PAGE, random.randrange(0, blocks * MIB, _PAGE))),
                   "flush": median_ms(flush),
                   "round_trip": median_ms(lambda: peer.send(b".") and peer.recv(1))}
