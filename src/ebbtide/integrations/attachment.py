"""What every integration is given: a Compactor, a tenant and the way back."""

from collections.abc import Callable
from typing import Any

from ebbtide.compactor import CallOptions, Compactor
from ebbtide.dialects import Dialect
from ebbtide.errors import SettingsError
from ebbtide.runtime import catalogue
from ebbtide.runtime.view import Send
from ebbtide.tools import Tools

Scope = str | Callable[..., str]

WAY_BACK = ("recall", "search")


class Attachment:
    def __init__(self, compactor: Compactor | None, scope: Scope, tools: bool) -> None:
        if not (compactor is None or isinstance(compactor, Compactor)):
            raise SettingsError(f"expected a Compactor, not {type(compactor).__name__}")
        self.compactor = compactor or Compactor()
        self._scope = scope if callable(scope) else _checked(scope)
        self.specs = Tools(self.compactor, only=WAY_BACK).specs if tools else ()

    def scope(self, *context: Any) -> str:
        """`context` is what the framework tells of the run."""
        return _checked(self._scope(*context)) if callable(self._scope) else self._scope

    def run_tool(self, name: str, arguments: Any, *context: Any) -> str:
        return Tools(self.compactor, scope=self.scope(*context), only=WAY_BACK).run(name, arguments)

    def options(self, dialect: Dialect, summarize: Send, *context: Any) -> CallOptions:
        """`summarize` asks the agent's own model, and gives way to a summariser that the user has set."""
        summarizer = self.compactor.summarizer or summarize
        return {"scope": self.scope(*context), "dialect": dialect, "summarizer": summarizer}

    def window(self, model: str, profiled: object) -> int | None:
        """The window in a framework's profile of a model, where it says more than the settings and the catalogue."""
        if type(profiled) is not int or profiled <= 0 or self.compactor.for_model(model).window:
            return None
        return min(profiled, catalogue.lookup(model).window or profiled)


def _checked(scope: object) -> str:
    """None above all is refused: to the tools it would mean every tenant."""
    if not isinstance(scope, str):
        raise SettingsError(f"scope must be a string or a function that returns one, not {type(scope).__name__}")
    return scope
