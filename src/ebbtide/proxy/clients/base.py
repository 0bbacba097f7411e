"""What goes into a client's recipe, and what comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ebbtide.errors import SettingsError
from ebbtide.proxy.access import TOKEN_PATH
from ebbtide.proxy.routes import Router

COMPACT_FIRST = "To go on without ebbtide, first use /compact there."


@dataclass(frozen=True)
class Invocation:
    """The command as the user typed it, and the proxy that is about to listen."""

    program: str
    arguments: Sequence[str]
    env: Mapping[str, str]
    home: Path
    cwd: Path
    scratch: Path
    """An owner-only folder that lasts as long as the run."""
    proxy: str
    token: str
    pieces: Path | None = None
    """Where a local store keeps what left the view, which the agent must be able to read."""
    upstream: str | None = None
    """Overrides the provider that the client would have used."""
    shadow: bool = False
    """Nothing will be compacted, so the client must keep its own compaction."""

    def url(self, route: str) -> str:
        return f"{self.proxy}{TOKEN_PATH}{self.token}/{route}"

    @property
    def options(self) -> Sequence[str]:
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def values(self, *flags: str) -> list[str]:
        """Every value given to an option, as `--flag value`, `--flag=value` or `-fvalue`."""
        found = []
        for argument, following in zip(self.options, [*self.options[1:], None], strict=False):
            for flag in flags:
                joined = f"{flag}=" if flag.startswith("--") else flag
                if argument == flag and following is not None:
                    found.append(following)
                elif argument != flag and argument.startswith(joined):
                    found.append(argument.removeprefix(joined).removeprefix("="))
        return found

    def ending_with(self, *options: str) -> list[str]:
        """The arguments with ours as the last options, where they override the user's."""
        return [*self.options, *options, *self.arguments[len(self.options) :]]

    def write(self, name: str, text: str) -> Path:
        (self.scratch / name).write_text(text, encoding="utf-8")
        return self.scratch / name


@dataclass(frozen=True)
class Launch:
    router: Router
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the user's."""
    windows: Mapping[str, int] = field(default_factory=dict)
    """The windows that the client itself assumes, by model."""
    way_on: str = ""
    """How to go on without us in a conversation that has outgrown its window."""


def load(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """One of the client's configuration files; empty if there is none."""
    return parsed(str(path), path.read_bytes(), parse) if path.is_file() else {}


def parsed(source: str, data: bytes, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        text = data.decode("utf-8-sig")
        value = parse(text) if text.strip() else None
    except ValueError as error:
        raise SettingsError(f"Cannot read {source}: {error}") from error
    if not isinstance(value, dict | None):
        raise SettingsError(f"Cannot read {source}: it must hold a table of settings.")
    return value or {}


def dig(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def nested(dotted_key: str, value: Any) -> Any:
    """The layer that holds one setting."""
    for key in reversed(dotted_key.split(".")):
        value = {key: value}
    return value


def last(layers: Sequence[Any], *keys: str) -> Any:
    """A setting from the last layer that has it."""
    return next((value for layer in reversed(layers) if (value := dig(layer, *keys)) is not None), None)


def unconfirmed(path: Path, variable: str) -> SettingsError:
    """A folder's own files may come from a stranger, so we never send the user's key where they say."""
    return SettingsError(f"{path} sets {variable}. To send calls and keys there, name it with --upstream.")
