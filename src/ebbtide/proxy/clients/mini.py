"""mini-swe-agent: LiteLLM's variables, unless its configuration names an `api_base`. It never compacts."""

from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_config_dir

from ebbtide.proxy.clients import generic
from ebbtide.proxy.clients.base import Invocation, Launch, last, load, nested
from ebbtide.proxy.routes import Named, checked

_KEYWORDS = ("api_base", "base_url")


def launch(invocation: Invocation) -> Launch:
    folder = Path(invocation.env.get("MSWEA_GLOBAL_CONFIG_DIR") or user_config_dir("mini-swe-agent"))
    env = {**load(folder / ".env", generic.parse_dotenv), **invocation.env}
    given = invocation.values("-c", "--config")
    specs = given or [env.get("MSWEA_MINI_CONFIG_PATH", "mini.yaml")]
    layers = [_layer(spec, [invocation.cwd, Path(env.get("MSWEA_CONFIG_DIR", invocation.cwd))]) for spec in specs]
    bases = generic.upstreams(env, invocation.upstream)
    ours = []
    for keyword in _KEYWORDS:
        if url := last(layers, "model", "model_kwargs", keyword):
            bases[keyword] = invocation.upstream or checked(str(url), keyword)
            ours += ["-c", f"model.model_kwargs.{keyword}={invocation.url(keyword)}"]
    if ours and not given:
        ours = ["-c", *specs, *ours]  # any -c replaces the default file
    return Launch(Named(bases), invocation.ending_with(*ours), generic.redirected(invocation, bases))


def _layer(spec: str, folders: list[Path]) -> Any:
    key, is_pair, value = spec.partition("=")
    if not is_pair:
        files = [(folder / spec).with_suffix(".yaml") for folder in folders]
        return next((load(file, _parse_yaml) for file in files if file.is_file()), None)
    return nested(key, value.strip('"'))


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error
