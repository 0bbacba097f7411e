"""How `ebbtide run` points each client at the proxy, changing none of the user's files."""

from collections.abc import Callable
from pathlib import Path

from ebbtide.proxy.clients import claude, codex, generic, mini, plugged
from ebbtide.proxy.clients.base import Invocation, Launch

_CLIENTS: dict[str, Callable[[Invocation], Launch]] = {
    "claude": claude.launch,
    "codex": codex.launch,
    "mini": mini.launch,
    "mini-swe-agent": mini.launch,
    "opencode": plugged.launch_opencode,
    "pi": plugged.launch_pi,
}


def launch(invocation: Invocation) -> Launch:
    return _CLIENTS.get(Path(invocation.program).stem, generic.launch)(invocation)
