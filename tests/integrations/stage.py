"""Scripted models, and the fake as the provider that every SDK reaches by default."""

import asyncio
import contextlib
import re
import socket

import pytest

from tests.fakes import Call, FakeServer, Reply
from tests.fakes.host import output_of

SYSTEM = "You are a careful agent."
RULE = "Never touch the directory /srv/ledger."
PROMPT = f"Find out why the build fails. {RULE}"
FACT = "the vault opens to marmalade quinces"
DONE = Reply("Done.")
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_SAMPLES = {"string": "pwd", "integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def bash(command: str) -> str:
    """Run a shell command."""
    lines = output_of(Call("bash", {"command": command})).splitlines()
    if command == "step 2":
        lines.insert(15, f"by the way, {FACT}")
    return "\n".join(lines)


class Errand:
    """Runs so many commands, then looks for a fact that an early one printed, by the way that the notices give."""

    def __init__(self, rounds, looks_back=True, last=DONE):
        self.rounds, self.looks_back, self.last = rounds, looks_back, last
        self.view_before_looking = ""

    def __call__(self, turn):
        past = turn.index - self.rounds
        if past < 0:
            return Reply(f"Working on step {turn.index}.", [Call("bash", {"command": f"step {turn.index}"})])
        if past > 2 or not self.looks_back:
            return self.last
        if past == 0:
            self.view_before_looking = turn.text
            handle = re.findall(r'ebbtide_search\(handle="(\w+)"', turn.text)[-1]
            return Reply(calls=[Call("ebbtide_search", {"handle": handle, "query": "vault opens"})])
        if past == 1:
            ref = re.search(r"ref (\w{16})", turn.last)[1]
            return Reply(calls=[Call("ebbtide_recall", {"ref": ref, "pattern": "vault"})])
        return Reply(f"Found: {FACT}." if FACT in turn.last else "It is lost.")


def obliging(turn):
    """Answers a user by calling the first tool that is not ebbtide's, and a tool's result with "Done."."""
    tools = [tool for name in turn.tools if "ebbtide" not in name for tool in _named(turn.request["tools"], name)]
    if not tools or any(piece.kind == "result" for piece in turn.prompt.newest):
        return DONE
    schema = next((value for key, value in tools[0].items() if key.startswith(("input_schema", "parameters"))), {})
    kinds = {name: str(schema["properties"][name].get("type")).lower() for name in schema.get("required", ())}
    return Reply(calls=[Call(tools[0]["name"], {name: _SAMPLES.get(kind, "pwd") for name, kind in kinds.items()})])


def _named(value, name):
    if isinstance(value, dict) and value.get("name") == name:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named(item, name)


@contextlib.contextmanager
def default_clients(provider, folder):
    """Clients made with no arguments reach `provider`, and nothing else. Gives the thread's event loop."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **named):
        assert host in ("127.0.0.1", b"127.0.0.1", "localhost", None), f"a test tried to reach {host}"
        return resolve(host, *arguments, **named)

    with FakeServer(provider) as server, pytest.MonkeyPatch.context() as patch, asyncio.Runner() as runner:
        environment = {
            "ANTHROPIC_BASE_URL": server.url,
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "GOOGLE_GEMINI_BASE_URL": server.url,
            **{f"{name}_API_KEY": "fake" for name in ("ANTHROPIC", "OPENAI", "GEMINI")},
            **dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder)),
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.setattr(socket, "getaddrinfo", loopback_only)
        patch.chdir(folder)
        server.RequestHandlerClass = _hanging_up(server.RequestHandlerClass)
        yield runner.get_loop()


def _hanging_up(handler):
    """Programs as people write them never close their clients, and frameworks pool them: so no socket is kept."""

    class HangingUp(handler):
        def end_headers(self):
            self.send_header("connection", "close")
            super().end_headers()

    return HangingUp
