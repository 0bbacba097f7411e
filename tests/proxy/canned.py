"""An upstream that says whatever a test tells it to, and keeps each request exactly as it came."""

import contextlib
from dataclasses import dataclass

from tests.fakes.loopback import LoopbackServer, QuietHandler

EVENT_STREAM = {"content-type": "text/event-stream"}


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    connection: object

    def await_hang_up(self):
        with contextlib.suppress(ConnectionError):
            self.connection.recv(1)


class Canned(LoopbackServer):
    """`answer` maps a request to a status, headers, and either bytes or an iterator of chunks."""

    def __init__(self, answer):
        super().__init__(_Handler)
        self.answer, self.seen = answer, []


class _Handler(QuietHandler):
    def _serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.seen.append(seen := Seen(self.command, self.path, headers, body, self.connection))
        status, headers, data = self.server.answer(seen)
        self.send_response(status)
        framing = {"content-length": len(data)} if isinstance(data, bytes) else {"transfer-encoding": "chunked"}
        for name, value in (headers | framing).items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(data, bytes):
            self.wfile.write(b"" if self.command == "HEAD" else data)
            return
        for chunk in data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_HEAD = do_PUT = do_DELETE = _serve
