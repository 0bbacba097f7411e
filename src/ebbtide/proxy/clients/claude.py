"""Claude Code, from its public documentation of gateways, settings and variables."""

import json
from pathlib import Path
from typing import Any

from ebbtide.errors import SettingsError
from ebbtide.proxy.clients.base import COMPACT_FIRST, Invocation, Launch, dig, last, load, parsed, unconfirmed
from ebbtide.proxy.clients.generic import VARIABLES
from ebbtide.proxy.routes import Named, checked

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def launch(invocation: Invocation) -> Launch:
    user_file = Path(invocation.env.get("CLAUDE_CONFIG_DIR") or invocation.home / ".claude") / "settings.json"
    project_files = [invocation.cwd / ".claude" / name for name in ("settings.json", "settings.local.json")]
    project = {path: load(path, json.loads) for path in project_files if path != user_file}
    flag = _given_settings(invocation)
    layers = [{"env": dict(invocation.env)}, load(user_file, json.loads), *project.values(), flag]
    for cloud in _CLOUDS:
        if str(last(layers, "env", cloud)).lower() in ("1", "true"):
            raise SettingsError(f"{cloud} is set. ebbtide works with the Anthropic API and gateways to it only.")
    for path, settings in project.items():
        if dig(settings, "env", _BASE_URL) and not invocation.upstream and not dig(flag, "env", _BASE_URL):
            raise unconfirmed(path, _BASE_URL)
    configured = invocation.upstream or last(layers, "env", _BASE_URL)

    env = {_BASE_URL: invocation.url("anthropic"), "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    if not invocation.shadow:
        env["DISABLE_AUTO_COMPACT"] = "1"
    if not configured and last(layers, "env", "ENABLE_TOOL_SEARCH") is None:
        env["ENABLE_TOOL_SEARCH"] = "true"  # its default, which any other base URL would turn off
    # A settings file outranks the environment, and --settings outranks the files.
    ours = flag | {"env": (flag.get("env") or {}) | env}
    if invocation.pieces:
        allowed = [*(dig(flag, "permissions", "allow") or ()), f"Read(/{invocation.pieces.as_posix()}/*.txt)"]
        ours["permissions"] = (flag.get("permissions") or {}) | {"allow": allowed}
    option = ["--settings", str(invocation.write("settings.json", json.dumps(ours)))]
    arguments = invocation.ending_with(*option) if invocation.values("--settings") else [*option, *invocation.arguments]
    router = Named({"anthropic": checked(str(configured or VARIABLES[_BASE_URL].default), _BASE_URL)})
    return Launch(router, arguments, env, way_on=COMPACT_FIRST)


def _given_settings(invocation: Invocation) -> dict[str, Any]:
    value = ["{}", *invocation.values("--settings")][-1]
    data = value.encode() if value.lstrip().startswith("{") else (invocation.cwd / value).read_bytes()
    return parsed("--settings", data, json.loads)
