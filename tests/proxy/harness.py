"""A proxy between a plain HTTP client and the fake provider, all on loopback."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlsplit

from tests.fakes import FakeProvider, Host, tool_loop
from tests.fakes.provider import WIRES, encode

KEY = "sk-the-providers-own-key"
_PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


@dataclass
class Answer:
    status: int
    headers: Message
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def events(self):
        lines = self.data.decode().splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line]


def on_the_wire(dialect, request, stream=False):
    """The path and body of a model call."""
    if dialect == "gemini":
        body = {key: value for key, value in request.items() if key != "model"}
        verb = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{request['model']}:{verb}", encode(body)
    usage = {"stream_options": {"include_usage": True}} if dialect == "chat" else {}
    return _PATHS[dialect], encode({**request, "stream": True, **usage} if stream else request)


def events_of(exchange):
    """What the fake streamed in answer."""
    return [
        event for _, event in WIRES[exchange.dialect].events(exchange.request, exchange.response) if event != "[DONE]"
    ]


@dataclass
class Client:
    url: str
    dialect: str = "anthropic"
    key: str = KEY
    seconds: float = 60

    @contextmanager
    def opened(self, method, path, body=None, headers=None):
        """The connection, once the request is sent. Leaving the block hangs up."""
        url = urlsplit(self.url)
        usual = {"content-type": "application/json"} | ({"authorization": f"Bearer {self.key}"} if self.key else {})
        with closing(http.client.HTTPConnection(url.hostname, url.port, timeout=self.seconds)) as connection:
            connection.request(method, url.path + path, body, usual | (headers or {}))
            yield connection

    def fetch(self, method, path, body=None, headers=None):
        with self.opened(method, path, body, headers) as connection, connection.getresponse() as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.fetch("GET", path, None, headers)

    def post(self, request, stream=False, headers=None):
        return self.fetch("POST", *on_the_wire(self.dialect, request, stream), headers)

    def send(self, request):
        answer = self.post(request)
        assert answer.status == 200, answer.data
        return answer.json

    @contextmanager
    def streaming(self, request):
        with (
            self.opened("POST", *on_the_wire(self.dialect, request, stream=True)) as connection,
            connection.getresponse() as response,
        ):
            yield response


class Served:
    """`ebbtide serve` in a process of its own."""

    def __init__(self, upstream, store, log, *options, port=0, env=None):
        command = ["serve", "--upstream", upstream, "--store", str(store), "--port", str(port), *options]
        self.log = log
        with open(log, "wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "ebbtide", *command], stdout=output, stderr=output, env=os.environ | (env or {})
            )
        try:
            found = until(lambda: self.process.poll() is not None or re.search(r"page: ((\S+?)/ebb\S+)\n", self.said))
            assert found is not True, self.said
        except BaseException:
            self.kill()
            raise
        self.page, self.url = found.groups()

    @property
    def said(self):
        return self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


def until(found, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


def grown(dialect, rounds, task="Go through the steps.", **options):
    """A conversation of about 450 tokens a round, which no proxy has seen."""
    host, provider = Host(dialect, **options).say(task), FakeProvider(dialect, tool_loop(rounds), window=10**9)
    for _ in range(rounds):
        host.take(provider.send(host.request))
    return host
