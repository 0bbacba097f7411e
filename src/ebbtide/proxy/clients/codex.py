"""Codex: overrides on its command line, for the provider that its configuration selects."""

import json
import subprocess
import tomllib
from pathlib import Path
from typing import Any

from ebbtide.errors import SettingsError
from ebbtide.proxy.clients.base import COMPACT_FIRST, Invocation, Launch, last, load, nested
from ebbtide.proxy.routes import Named, checked

OPENAI = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}
_NEVER_REACHED = 100_000_000
_CATALOGUE_SECONDS = 15


def launch(invocation: Invocation) -> Launch:
    layers = _layers(invocation)
    provider = last(layers, "model_provider") or "openai"
    if "--oss" in invocation.options:
        provider = [last(layers, "oss_provider") or "ollama", *invocation.values("--local-provider")][-1]
    url, env, overrides = invocation.url("codex"), {}, {}
    if provider == "openai":
        base = last(layers, "openai_base_url")
        overrides["openai_base_url"] = url
    elif provider in _LOCAL_PORTS:
        port = invocation.env.get("CODEX_OSS_PORT", _LOCAL_PORTS[provider])
        base = invocation.env.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        # Codex finds the server's own API by taking /v1 off this URL.
        base, env["CODEX_OSS_BASE_URL"] = (invocation.upstream or base).rstrip("/").removesuffix("/v1"), f"{url}/v1"
    elif last(layers, "model_providers", provider, "name") is not None:
        base = last(layers, "model_providers", provider, "base_url")
        overrides[f"model_providers.{provider}.base_url"] = url
    else:
        raise SettingsError(f"Codex's provider {provider!r} is not one that ebbtide can stand in front of.")
    base = base if env else invocation.upstream or base
    router = (
        Named({"codex": checked(str(base), "Codex's base URL")})
        if base
        else Named({"codex": OPENAI}, {"codex": CHATGPT})
    )

    models = _catalogue(invocation)
    windows = {model["slug"]: last(layers, "model_context_window") or model.get("context_window") for model in models}
    windows["*"] = last(layers, "model_context_window")
    if not invocation.shadow:
        overrides |= _without_compaction(invocation, models)
    settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in overrides.items()]
    # Overrides after a subcommand replace those before it, so the user's are said again.
    arguments = invocation.ending_with(*_as_options([*invocation.values("-c", "--config"), *settings]))
    return Launch(router, arguments, env, {model: window for model, window in windows.items() if window}, COMPACT_FIRST)


def _without_compaction(invocation: Invocation, models: list[dict[str, Any]]) -> dict[str, Any]:
    """Codex has no switch for it. It compacts near the lesser of the windows that its settings and catalogue give."""
    overrides: dict[str, Any] = dict.fromkeys(
        ["model_context_window", "model_auto_compact_token_limit"], _NEVER_REACHED
    )
    if models:
        roomy = dict.fromkeys(["context_window", "max_context_window"], _NEVER_REACHED)
        catalogue = {"models": [model | roomy | {"auto_compact_token_limit": None} for model in models]}
        overrides["model_catalog_json"] = str(invocation.write("models.json", json.dumps(catalogue)))
    return overrides


def _as_options(settings: list[str]) -> list[str]:
    return [part for setting in settings for part in ("-c", setting)]


def _layers(invocation: Invocation) -> list[Any]:
    """Lowest first. A project's own configuration cannot choose a provider."""
    home = Path(invocation.env.get("CODEX_HOME") or invocation.home / ".codex")
    names = [] if "--ignore-user-config" in invocation.options else ["config.toml"]
    names += [f"{profile}.config.toml" for profile in invocation.values("-p", "--profile")]
    files = [load(path, tomllib.loads) for path in [_SYSTEM_CONFIG, *(home / name for name in names)]]
    return files + [_override(setting) for setting in invocation.values("-c", "--config")]


def _override(setting: str) -> Any:
    key, _, text = setting.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
    return nested(key.strip(), value)


def _catalogue(invocation: Invocation) -> list[dict[str, Any]]:
    """Empty for a release that cannot print it. Codex may then still compact by itself, which does no harm."""
    command = [invocation.program, "debug", "models", *_as_options(invocation.values("-c", "--config"))]
    try:
        printed = subprocess.run(
            command, env=invocation.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CATALOGUE_SECONDS
        )
        return [model for model in json.loads(printed.stdout)["models"] if "slug" in model]
    except (OSError, subprocess.TimeoutExpired, ValueError, LookupError, TypeError):
        return []
