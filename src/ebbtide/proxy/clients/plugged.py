"""Pi and opencode switch between providers in one session, so a plug-in redirects each model call as it is made."""

import json
from importlib.resources import files
from pathlib import Path

from ebbtide.proxy.clients.base import COMPACT_FIRST, Invocation, Launch, parsed
from ebbtide.proxy.endpoints import MODEL_CALL
from ebbtide.proxy.routes import told_by_client

_PI_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def _plug_in(invocation: Invocation, name: str) -> Path:
    """The token goes in a file: the environment is inherited by whatever the agent runs."""
    link = {
        "proxy": invocation.proxy,
        "token": invocation.token,
        "upstream": invocation.upstream,
        "calls": MODEL_CALL,
        "pieces": invocation.pieces and str(invocation.pieces),
        "shadow": invocation.shadow,
    }
    sources = [(files(__package__) / source).read_text("utf-8") for source in ("redirect.js", name)]
    return invocation.write(f"ebbtide-{name}", "\n".join([f"const link = {json.dumps(link)};", *sources]))


def launch_pi(invocation: Invocation) -> Launch:
    if invocation.arguments and invocation.arguments[0] in _PI_COMMANDS:
        return Launch(told_by_client, invocation.arguments)
    arguments = ["--extension", str(_plug_in(invocation, "pi.js")), *invocation.arguments]
    return Launch(told_by_client, arguments, way_on=COMPACT_FIRST)


def launch_opencode(invocation: Invocation) -> Launch:
    variable = "OPENCODE_CONFIG_CONTENT"
    config = parsed(variable, invocation.env.get(variable, "").encode(), json.loads)
    config["plugin"] = [*config.get("plugin", ()), _plug_in(invocation, "opencode.js").as_uri()]
    return Launch(told_by_client, invocation.arguments, {variable: json.dumps(config)}, way_on=COMPACT_FIRST)
