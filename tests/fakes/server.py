"""The fake provider over HTTP on loopback, serving all four dialects at once."""

import contextlib
import gzip
import re
import socket
import threading
import time

import zstandard

from .errors import ProviderError, error_body
from .loopback import LoopbackServer, QuietHandler
from .prompt import dump
from .provider import WIRES, Exchange
from .script import Fault

_ROUTES = {
    "anthropic": re.compile(r"/messages(?P<count>/count_tokens)?$"),
    "chat": re.compile(r"/chat/completions$"),
    "responses": re.compile(r"/responses(?P<count>/input_tokens)?$"),
    "gemini": re.compile(
        r"/models/(?P<model>[^/:]+):(generateContent|(?P<stream>streamGenerateContent)|(?P<count>countTokens))$"
    ),
}
_DECODERS = {
    "gzip": gzip.decompress,
    "zstd": lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data),
}


class FakeServer(LoopbackServer):
    request_queue_size = 256

    def __init__(self, provider, port=0):
        super().__init__(_Handler, port)
        self.provider = provider
        self.resume = threading.Event()  # set it to let stalled replies go on
        self.other_requests = []
        self.connections = set()

    def __exit__(self, *error):
        self.resume.set()
        self.shutdown()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(QuietHandler):
    def handle(self):
        self.server.connections.add(self.connection)
        super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self):
        headers = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        raw = _DECODERS.get(headers.get("content-encoding"), bytes)(self._body())
        path = self.path.partition("?")[0]
        for dialect, route in _ROUTES.items():
            if self.command == "POST" and (match := route.search(path)):
                found = match.groupdict()
                serve = self._count if found.get("count") else self._generate
                return serve(dialect, raw, headers, found)
        self.server.other_requests.append((self.command, self.path, headers, raw))
        return self._json(404, error_body("chat", 404, f"No such route: {path}"))

    do_GET = do_POST = do_HEAD = do_PUT = do_DELETE = _serve

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _count(self, dialect, raw, headers, found):
        exchange = Exchange(dialect, raw, headers, self.path)
        try:
            self.server.provider.check(exchange, found.get("model"))
        except ProviderError as error:
            return self._json(error.status_code, error.body)
        self.server.other_requests.append((self.command, self.path, headers, raw))
        return self._json(200, WIRES[dialect].counted(exchange.prompt.tokens))

    def _generate(self, dialect, raw, headers, found):
        provider, wire = self.server.provider, WIRES[dialect]
        exchange = provider.exchange(dialect, raw, headers, self.path, found.get("model"))
        request, error, fault = exchange.request or {}, exchange.error, exchange.fault or Fault()
        streams = found.get("stream") or request.get("stream")
        if error and streams and error.kind == "overflow" and provider.overflow_in_stream:
            self._stream(wire.error_events(request, error.body), fault)
        elif error:
            self._json(error.status_code, error.body, error.headers)
        elif streams:
            self._stream(wire.events(request, exchange.response), fault)
        else:
            self._json(200, exchange.response, fault.headers, fault)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {"request-id": "req_fake", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, status, body, headers=None, fault=None):
        data = dump(body).encode()
        self._start(status, {"content-type": "application/json", "content-length": len(data), **(headers or {})})
        if self.command == "HEAD":
            return
        if fault and (fault.die_after, fault.stall_after) != (None, None):
            self.wfile.write(data[: len(data) // 2])
            data = data[len(data) // 2 :]
            if fault.die_after is not None:
                self.close_connection = True
                return
            self.server.resume.wait()
        self.wfile.write(data)

    def _stream(self, events, fault):
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **fault.headers})
        for sent, (name, payload) in enumerate(events):
            if sent == fault.die_after:
                self.close_connection = True
                return
            if sent == fault.stall_after:
                self.server.resume.wait()
            if fault.pace:
                time.sleep(fault.pace)
            data = payload if isinstance(payload, str) else dump(payload)
            frame = ((f"event: {name}\n" if name else "") + f"data: {data}\n\n").encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
        self.wfile.write(b"0\r\n\r\n")
