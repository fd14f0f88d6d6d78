"""A slow network on loopback."""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Optional

from .cluster import Cluster

_PIECE_BYTES = 1400


class SlowLink:
    """A relay to `target` that lasts as long as the cluster. What the target sends is queued without limit,
    and passes at `bytes_per_second` over all connections together, or at once while that is None."""

    def __init__(self, cluster: Cluster, target: str) -> None:
        self.address = cluster.address()
        self.bytes_per_second: Optional[float] = None
        self.delivered = 0
        self._target = _split(target)
        self._wire = threading.Lock()
        self._free_at = 0.0
        self._sockets = [socket.create_server(_split(self.address))]
        cluster.cleanup.callback(self._close)
        threading.Thread(target=self._accept, daemon=True).start()

    def _close(self) -> None:
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._sockets[0].accept()
                self._sockets.append(near)
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets.append(far)
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    pieces: queue.SimpleQueue[bytes] = queue.SimpleQueue()
                    threading.Thread(target=self._read, args=(source, pieces), daemon=True).start()
                    threading.Thread(target=self._write, args=(pieces, sink, sink is near),
                                     daemon=True).start()

    @staticmethod
    def _read(source: socket.socket, pieces: "queue.SimpleQueue[bytes]") -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                pieces.put(data)
        pieces.put(b"")

    def _write(self, pieces: "queue.SimpleQueue[bytes]", sink: socket.socket, is_slow: bool) -> None:
        with suppress(OSError):
            while data := pieces.get():
                while data:
                    rate = self.bytes_per_second if is_slow else None
                    size = max(_PIECE_BYTES, int(rate / 100)) if rate else len(data)
                    piece, data = data[:size], data[size:]
                    if rate:
                        self._await_turn(len(piece) / rate)
                    sink.sendall(piece)
                    self.delivered += len(piece) * is_slow
            sink.shutdown(socket.SHUT_WR)

    def _await_turn(self, seconds: float) -> None:
        with self._wire:
            due = self._free_at = max(self._free_at, time.monotonic() - 0.02) + seconds
        time.sleep(max(due - time.monotonic(), 0))


def _split(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)
