"""A coding agent's side of a conversation, on a bare socket so that it takes little of the machine."""

import argparse
import inspect
import json
import random
import socket
import time

SOURCE = inspect.getsource(argparse)
SCHEMA = {"type": "object", "properties": {"command": {"type": "string", "description": "The command to run."}}}
FIELDS = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 8_192,
    "stream": True,
    "cache_control": {"type": "ephemeral"},
    "system": "You are a careful coding agent. " * 60,
    "tools": [{"name": name, "description": SOURCE[:400], "input_schema": SCHEMA} for name in ("bash", "read", "edit")],
}
HEAD = (
    b"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\nx-api-key: dummy\r\n"
    b"anthropic-version: 2023-06-01\r\ncontent-length: %d\r\n\r\n"
)


class Agent:
    """Opens with a history of `size` bytes, and adds a round before each call."""

    def __init__(self, port, name, size):
        self._name, self._random, self._rounds = name, random.Random(name), 0
        task = {"role": "user", "content": f"Find the fault in module {name}."}
        self._body = bytearray(json.dumps(FIELDS | {"messages": [task]}).encode())
        while len(self._body) < size:
            self._add_round(self._random.randrange(200, 6_000))
        self._port = port
        self._connect()

    def _connect(self):
        self._socket = socket.create_connection(("127.0.0.1", self._port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _add_round(self, length):
        self._rounds += 1
        id, start = f"toolu_{self._rounds}", self._random.randrange(len(SOURCE) - length)
        call = {"type": "tool_use", "id": id, "name": "bash", "input": {"command": f"./show {self._name} {start}"}}
        result = {"type": "tool_result", "tool_use_id": id, "content": SOURCE[start : start + length]}
        said = {"role": "assistant", "content": [{"type": "text", "text": "Let me look further."}, call]}
        self._body[-2:] = f", {json.dumps(said)}, {json.dumps({'role': 'user', 'content': [result]})}]}}".encode()

    def call(self):
        """The milliseconds from the first byte sent to the first event."""
        self._add_round(100)
        try:
            return self._send()
        except ConnectionError as error:
            if error.args != ("",) and error.errno is None:
                raise
        self.close()  # the server had closed an idle connection
        self._connect()
        return self._send()

    def _send(self):
        started, answer, first = time.perf_counter(), b"", None
        self._socket.sendmsg([HEAD % len(self._body), self._body])
        while not answer.endswith(b"\r\n0\r\n\r\n"):
            answer += (more := self._socket.recv(2**16))
            if not (more and answer.startswith(b"HTTP/1.1 200")):
                raise ConnectionError(answer.decode())
            if first is None and b"message_start" in answer:
                first = time.perf_counter()
        return (first - started) * 1e3

    def close(self):
        self._socket.close()
