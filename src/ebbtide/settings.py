"""Settings from arguments, `EBBTIDE_*` variables and one TOML file, in that order."""

import os
import time
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct, structs

from ebbtide.errors import SettingsError
from ebbtide.policy import Policy, ToolKind
from ebbtide.store import DEFAULT_MAX_AGE, DEFAULT_MAX_BYTES, open_store
from ebbtide.store.base import Store

_PREFIX = "EBBTIDE_"
_NOT_SETTINGS = ("EBBTIDE_CONFIG", "EBBTIDE_TOKEN")
_DAY = 86400
_LARGEST_FILE = 1_000_000
DEFAULT_CACHE_MEGABYTES = 640

_WHOLE_PROCESS: dict[str, Any] = {
    "store": Annotated[str, Meta(min_length=1)],
    "store_megabytes": Annotated[float, Meta(ge=1, le=1e12)],
    "retention_days": Annotated[float, Meta(gt=0, le=1e6)],
    "cache_megabytes": Annotated[float, Meta(ge=0, le=1e12)],
}
_PER_MODEL: dict[str, Any] = {"window": Annotated[int, Meta(gt=0)], "policy": str}

Layer = Mapping[str, Any]


class ModelSettings(Struct, frozen=True):
    policy: Policy
    window: int | None


class Settings(Struct, frozen=True):
    """What `load` found. Each layer is checked, and `given` overrides the file."""

    given: Layer
    file: Layer
    models: Mapping[str, Layer]

    def open_store(self, clock: Callable[[], float] = time.time) -> Store:
        chosen = {**self.file, **self.given}
        return open_store(
            chosen.get("store"),
            max_bytes=int(chosen.get("store_megabytes", DEFAULT_MAX_BYTES / 1e6) * 1e6),
            max_age=chosen.get("retention_days", DEFAULT_MAX_AGE / _DAY) * _DAY,
            clock=clock,
        )

    @property
    def cache_megabytes(self) -> float:
        return float({**self.file, **self.given}.get("cache_megabytes", DEFAULT_CACHE_MEGABYTES))

    def for_model(self, model: str) -> ModelSettings:
        """Every matching `[models]` table applies, the longest pattern last."""
        matching = sorted((p for p in self.models if fnmatchcase(model.lower(), p.lower())), key=len)
        layers = [self.file, *(self.models[pattern] for pattern in matching), self.given]
        chosen = {name: value for layer in layers for name, value in layer.items() if name not in _WHOLE_PROCESS}
        chosen["tools"] = {name: kind for layer in layers for name, kind in layer.get("tools", {}).items()}
        window = chosen.pop("window", None)
        return ModelSettings(Policy.named(chosen.pop("policy", "default"), **chosen), window)


def load(
    *,
    store: str | os.PathLike[str] | None = None,
    window: int | None = None,
    policy: str | Policy | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """An argument of None is not given. A `Policy` object gives every one of its fields."""
    arguments = {"store": os.fspath(store) if isinstance(store, os.PathLike) else store, "window": window}
    given = _checked({name: value for name, value in arguments.items() if value is not None}, "arguments")
    if isinstance(policy, Policy):
        given |= structs.asdict(policy)
    elif policy is not None:
        given |= _checked({"policy": policy}, "arguments")
    return Settings(_variables(environment) | given, *_file(environment.get(f"{_PREFIX}CONFIG")))


def default_file() -> Path:
    """Never the working folder: a cloned repository must not be able to choose where conversations are stored."""
    import platformdirs

    return platformdirs.user_config_path("ebbtide", appauthor=False) / "config.toml"


def _variables(environment: Mapping[str, str]) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for variable in environment:
        if variable.startswith(_PREFIX) and variable not in _NOT_SETTINGS and (text := environment[variable].strip()):
            name = variable.removeprefix(_PREFIX).lower()
            if name.startswith(("service_", "port_")) or name == "port":
                continue  # Kubernetes sets these in every pod beside a service named ebbtide.
            layer |= _checked({name: _parsed(name, text)}, variable, from_text=True)
    return layer


def _parsed(name: str, text: str) -> object:
    items = [item.strip() for item in text.split(",") if item.strip()]
    if name == "tools":
        return {tool.strip(): kind.strip() for tool, _, kind in (item.rpartition("=") for item in items)}
    return items if name == "carry" else text


def _file(named: str | None) -> tuple[Layer, Mapping[str, Layer]]:
    path = Path(os.path.expanduser(named)) if named else default_file()
    if not named and not os.path.exists(path):
        return {}, {}
    table = _read_toml(path)
    models = table.pop("models", {})
    if not isinstance(models, dict) or not all(isinstance(layer, dict) for layer in models.values()):
        raise SettingsError(f'{path}: models must hold one table for each model, such as [models."gpt-5*"]')
    file = _checked(table, str(path))
    if "store" in file and "://" not in file["store"]:
        file["store"] = str(path.absolute().parent / os.path.expanduser(file["store"]))
    return file, {
        pattern: _checked(layer, f'{path}, [models."{pattern}"]', per_model=True) for pattern, layer in models.items()
    }


def _read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
        if len(text) <= _LARGEST_FILE:
            return tomllib.loads(text)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path}: the file must be saved as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from error
    raise SettingsError(f"{path}: a settings file holds {_LARGEST_FILE:,} characters at most")


@cache
def _types() -> dict[str, Any]:
    return _WHOLE_PROCESS | _PER_MODEL | {field.name: field.type for field in structs.fields(Policy)}


def _checked(layer: Layer, source: str, *, per_model: bool = False, from_text: bool = False) -> dict[str, Any]:
    checked = {}
    for name, value in layer.items():
        if name not in _types():
            raise SettingsError(f"{source}: unknown setting {name!r}{_hint(name, value, per_model)}")
        if per_model and name in _WHOLE_PROCESS:
            raise SettingsError(f"{source}: {name} cannot differ by model; put it above the first table")
        try:
            checked[name] = msgspec.convert(value, _types()[name], strict=not from_text)
            if name == "policy":
                Policy.named(value)
            elif name in Policy.__struct_fields__:
                Policy(**{name: checked[name]})
        except msgspec.ValidationError as error:
            raise SettingsError(f"{source}: {name} {_fault(name, value, error)}") from None
        except SettingsError as error:
            raise SettingsError(f"{source}: {error}") from None
    return checked


def _fault(name: str, value: object, error: Exception) -> str:
    if name == "store":
        return "must be a folder or a postgresql:// URL"
    if name == "tools" and isinstance(value, dict):
        kinds = get_args(ToolKind)
        for tool, kind in value.items():
            if kind not in kinds:
                return f"gives {tool!r} a kind that is none of {', '.join(kinds)}"
    return f"cannot be {value!r}: {error}"


def _hint(name: str, value: object, per_model: bool) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(name.lower(), [*_types(), "models"], 1):
        return f"; did you mean {close[0]!r}?"
    return "; a model's name with a dot in it needs quotes" if per_model and isinstance(value, dict) else ""
