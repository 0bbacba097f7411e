"""The public object: it runs the engine's steps, sync or async."""

import os
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any, Self, TypedDict, TypeVar, Unpack, get_args

from msgspec import structs

from ebbtide import dialects, recall, settings
from ebbtide.carry.scene import Reader
from ebbtide.core.events import Event
from ebbtide.dialects import Dialect
from ebbtide.errors import SettingsError
from ebbtide.policy import Policy
from ebbtide.runtime import amendments
from ebbtide.runtime.decision import Demand, Hooks
from ebbtide.runtime.drivers import arun, run
from ebbtide.runtime.engine import Engine
from ebbtide.runtime.situations import Situations
from ebbtide.runtime.view import Options, Purpose, Send, View
from ebbtide.runtime.writeback import Writeback
from ebbtide.store.base import Hit, Removed, Store

Request = Mapping[str, Any]
Response = TypeVar("Response")
_PURPOSES = get_args(Purpose)


class CallOptions(TypedDict, total=False):
    """What any call on a request takes. `scope` is the tenant; the next three override the Compactor's own."""

    scope: str
    dialect: str | Dialect | None
    window: int | None
    summarizer: Send | None
    purpose: Purpose


class Compactor:
    """Keeps conversations inside the model's window. One serves many conversations, threads and tasks.

    `store` is a folder or a PostgreSQL URL. `summarizer` maps a request to a response, like `call`'s `send`, which
    is its default. `before_summary` is given "manual" or "auto" and may return instructions for the summariser;
    `after_summary` is given the summary and may return text to add to the view. `reader` maps a path to the file's
    text as it is now, or None.
    """

    def __init__(
        self,
        *,
        window: int | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        policy: str | Policy | None = None,
        summarizer: Send | None = None,
        clock: Callable[[], float] = time.time,
        on_event: Callable[[Event], object] | None = None,
        dialect: str | Dialect | None = None,
        before_summary: Callable[[str], str | None] | None = None,
        after_summary: Callable[[str], str | None] | None = None,
        reader: Reader | None = None,
    ) -> None:
        place, ready = (store, None) if store is None or isinstance(store, str | os.PathLike) else (None, store)
        if ready is not None and not hasattr(ready, "find_plan"):
            raise SettingsError(f"store must be a folder, a PostgreSQL URL or a Store, not {type(ready).__name__}")
        self.settings = settings.load(store=place, window=window, policy=policy)
        self.store = ready or self.settings.open_store(clock)
        self.for_model = for_model = lru_cache(maxsize=256)(self.settings.for_model)
        folder = str(self.store.folder or "")
        situations = Situations(lambda name: for_model(name).policy, lambda name: for_model(name).window, folder)
        hooks = Hooks(on_event, before_summary, after_summary, reader)
        self._engine = Engine(self.store, situations, hooks, clock, self.settings.cache_megabytes)
        self._defaults = Options(dialect=None if dialect is None else dialects.named(dialect), summarizer=summarizer)
        self.summarizer = summarizer
        self._owned = None if ready else self.store
        self._finalizer = weakref.finalize(self, _shut, self._engine.writeback, self._owned)

    def call(self, send: Callable[[Any], Response], request: Request, **options: Unpack[CallOptions]) -> Response:
        """The whole job: compact, send, record the usage, and retry if the provider says that it is too long."""
        response: Response = run(self._engine.call(send, request, self._options(options, send)))
        return response

    async def acall(
        self, send: Callable[[Any], Awaitable[Response]], request: Request, **options: Unpack[CallOptions]
    ) -> Response:
        response: Response = await arun(self._engine.call(send, request, self._options(options, send)))
        return response

    def prepare(self, request: Request, **options: Unpack[CallOptions]) -> View:
        """The view to send. Report what came of it to `record`."""
        return run(self._engine.prepare(request, self._options(options)))

    async def aprepare(self, request: Request, **options: Unpack[CallOptions]) -> View:
        return await arun(self._engine.prepare(request, self._options(options)))

    def record(self, view: View, outcome: Any) -> View | None:
        """Take a response or an error. If a smaller or mended view could succeed in its place, return that."""
        return run(self._engine.record(view, outcome))

    async def arecord(self, view: View, outcome: Any) -> View | None:
        return await arun(self._engine.record(view, outcome))

    def compact(
        self, request: Request, instructions: str = "", *, preview: bool = False, **options: Unpack[CallOptions]
    ) -> View:
        """Compact now, with a summary if there is a summariser. A preview commits nothing."""
        return run(self._engine.prepare(request, self._options(options), Demand("manual", instructions, preview)))

    async def acompact(
        self, request: Request, instructions: str = "", *, preview: bool = False, **options: Unpack[CallOptions]
    ) -> View:
        demand = Demand("manual", instructions, preview)
        return await arun(self._engine.prepare(request, self._options(options), demand))

    def fallback(self, request: Request, **options: Unpack[CallOptions]) -> View:
        """The last plan on file plus the new messages, with no decision made. It may not fit."""
        return self._engine.fallback(request, self._options(options))

    def pin(
        self, request: Request, text: str | None = None, *, message: int | None = None, **options: Unpack[CallOptions]
    ) -> View:
        """Keep this text, or the message with this number, in every later view of this conversation."""
        demand = Demand(amend=amendments.pinning(text, message, pinned=True))
        return run(self._engine.prepare(request, self._options(options), demand))

    def unpin(
        self, request: Request, text: str | None = None, *, message: int | None = None, **options: Unpack[CallOptions]
    ) -> View:
        demand = Demand(amend=amendments.pinning(text, message, pinned=False))
        return run(self._engine.prepare(request, self._options(options), demand))

    def branch(
        self, request: Request, leaving: Request, instructions: str = "", **options: Unpack[CallOptions]
    ) -> View:
        """Carry into `request` what was tried in `leaving` since the two parted."""
        return run(self._engine.branch(request, leaving, instructions, self._options(options)))

    async def abranch(
        self, request: Request, leaving: Request, instructions: str = "", **options: Unpack[CallOptions]
    ) -> View:
        return await arun(self._engine.branch(request, leaving, instructions, self._options(options)))

    def undo(self, handle: str, *, scope: str = "") -> str:
        """Take back the last fold or summary of the view with this handle. Return the new handle."""
        return amendments.undo(self.store, amendments.newest(self.store, scope, handle)).handle

    def correct(self, handle: str, summary: str, *, scope: str = "") -> str:
        """Replace the text of the conversation's summary. Return the new handle."""
        return amendments.correct(self.store, amendments.newest(self.store, scope, handle), summary).handle

    def recall(
        self,
        ref: str,
        *,
        message: int | None = None,
        lines: recall.Lines | None = None,
        pattern: str | None = None,
        scope: str = "",
    ) -> str:
        """The original text; or one message or range of lines of it; or the lines that match a pattern."""
        return recall.recall(self.store, scope, _text("ref", ref), message=message, lines=lines, pattern=pattern)

    def search(self, handle: str, query: str, *, limit: int = 5, scope: str = "") -> list[Hit]:
        """The best passages of all that had left the view with this handle."""
        return recall.search(self.store, scope, _text("handle", handle), _text("query", query), limit)

    def erase(self, scope: str) -> Removed:
        """Remove a tenant's content, plans and index entries."""
        self._engine.forget(_text("scope", scope))
        return self.store.erase(scope)

    def gc(self) -> Removed:
        """Apply the size cap and the retention period now."""
        return self.store.collect()

    def flush(self) -> None:
        """Write the running state and the journal now, and not within the next second."""
        self._engine.writeback.flush()

    def close(self) -> None:
        _shut(self._engine.writeback, self._owned)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _options(self, given: CallOptions, send: Send | None = None) -> Options:
        defaults = self._defaults
        if not given:
            return Options("", defaults.dialect, None, send) if send and not defaults.summarizer else defaults
        options = structs.replace(defaults, **given)
        if options.purpose not in _PURPOSES:
            raise SettingsError(f"unknown purpose {options.purpose!r}: choose from {', '.join(_PURPOSES)}")
        if options.window is not None and not (type(options.window) is int and options.window > 0):
            raise SettingsError(f"window cannot be {options.window!r}")
        return Options(
            _text("scope", options.scope),
            dialects.named(options.dialect) if options.dialect else defaults.dialect,
            options.window,
            options.summarizer or defaults.summarizer or send,
            options.purpose,
        )


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise SettingsError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _shut(writeback: Writeback, store: Store | None) -> None:
    writeback.flush()
    if store is not None:
        store.close()
