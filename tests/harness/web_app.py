"""A small web application, as `python3 -I web_app.py HOST:PORT [DB...]`. It keeps a table of notes."""

import base64
import hashlib
import json
import os
import signal
import sqlite3
import sys
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Iterator
from urllib.parse import parse_qsl, urlsplit

BLOCK = bytes(range(256)) * 256


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def handle_expect_100(self) -> bool:
        raise AssertionError("the proxy meets an expectation itself")

    def dispatch(self) -> None:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        if "mark" in self.query:  # Tells a test that the request has arrived, and how often.
            with open(self.query["mark"], "a") as mark:
                mark.write("arrived\n")
        while "until" in self.query and not os.path.exists(self.query["until"]):
            time.sleep(0.005)
        getattr(self, url.path.strip("/"), lambda: self.reply(404))()

    do_GET = do_HEAD = do_POST = do_PUT = dispatch

    def sql(self, statement: str, *values: object) -> list[Any]:
        paths = sys.argv[2:] or [os.environ["REDOUBT_PATH"]]
        database = sqlite3.connect(paths[int(self.query.get("db", 0))], isolation_level=None, timeout=30)
        try:
            database.execute("PRAGMA synchronous = NORMAL")
            return database.execute(statement, values).fetchall()
        finally:
            database.close()

    def body(self) -> Iterator[bytes]:
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            assert self.rfile.readline() == b"\r\n"
        left = int(self.headers.get("Content-Length", 0))
        while left:
            part = self.rfile.read(min(left, len(BLOCK)))
            assert part, "the body was cut short"
            left -= len(part)
            yield part

    def begin(self, status: int, **headers: object) -> None:
        self.send_response(status)
        self.send_header("X-Node", os.environ.get("REDOUBT_NODE", ""))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def reply(self, status: int, content: object = "") -> None:
        text = json.dumps(content).encode()
        self.begin(status, Content_Length=len(text))
        if self.command != "HEAD":
            self.wfile.write(text)

    # The pages.

    def notes(self) -> None:
        if self.command == "POST":
            self.sql("INSERT INTO note VALUES (?)", b"".join(self.body()).decode())
            return self.reply(201)
        latest = self.sql("SELECT text FROM note WHERE text = coalesce(?, text) ORDER BY rowid DESC LIMIT 20",
                          self.query.get("text"))
        self.reply(200, [text for text, in latest])

    def echo(self) -> None:
        digest, size = hashlib.md5(), 0
        for part in self.body():
            digest.update(part)
            size += len(part)
        self.reply(200, {"headers": self.headers.items(), "size": size, "md5": digest.hexdigest(),
                         "pid": os.getpid()})

    def blocks(self) -> None:
        """With no length, it ends with the connection."""
        count = int(self.query["count"])
        self.close_connection = "unsized" in self.query
        self.begin(200, **({} if self.close_connection else {"Content_Length": count * len(BLOCK)}))
        for _ in range(count if self.command == "GET" else 0):
            self.wfile.write(BLOCK)

    def dribble(self) -> None:
        """It commits after its head, and its body, which has no length, ends when `end` exists."""
        text = b"".join(self.body()).decode()
        self.close_connection = True
        self.begin(200)
        self.wfile.write(b"begun")
        while not os.path.exists(self.query["end"]):
            time.sleep(0.005)
        if text:
            self.sql("INSERT INTO note VALUES (?)", text)

    def raw(self) -> None:
        self.wfile.write(self.query["bytes"].encode())
        self.close_connection = True

    def crash(self) -> None:
        os._exit(2)

    def events(self) -> None:
        """An event for each note, as they come."""
        self.begin(200, Content_Type="text/event-stream", Transfer_Encoding="chunked")
        last = 0
        while True:
            for last, text in self.sql("SELECT rowid, text FROM note WHERE rowid > ?", last):
                event = f"data: {text}\n\n".encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            time.sleep(0.01)

    def socket(self) -> None:
        """Stores each short message as a note, and sends it back."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.begin(101, Connection="Upgrade", Upgrade="websocket",
                   Sec_WebSocket_Accept=base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.close_connection = True
        while (head := self.rfile.read(6)) and head[0] == 0x81:
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 0x7f)))
            self.sql("INSERT INTO note VALUES (?)", text.decode())
            self.wfile.write(bytes([0x81, len(text)]) + text)


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def handle_error(self, request: Any, client_address: Any) -> None:
        print("application:", repr(sys.exc_info()[1]), file=sys.stderr)


if __name__ == "__main__":
    if "HEEDS_HANGUP" not in os.environ:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    host, port = sys.argv[1].split(":")
    Server((host, int(port)), Handler).serve_forever()
