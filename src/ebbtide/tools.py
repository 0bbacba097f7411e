"""The tools by which a model gets back what left its view, and says what it no longer needs."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from ebbtide import dialects, recall
from ebbtide.compactor import Compactor
from ebbtide.core.conversation import Part
from ebbtide.core.text import encodable
from ebbtide.dialects import Dialect
from ebbtide.dialects.base import arguments_of
from ebbtide.errors import InvalidRequestError, RecallError, SettingsError, StoreError

Arguments = Mapping[str, Any]


class Spec(NamedTuple):
    """One tool, in no dialect. The engine knows it by the end of its name and the word ebbtide in its description."""

    name: str
    description: str
    schema: dict[str, Any]


def _spec(name: str, description: str, required: int, **properties: tuple[str, str]) -> Spec:
    described = {key: {"type": kind, "description": about} for key, (kind, about) in properties.items()}
    schema = {"type": "object", "properties": described, "required": list(properties)[:required]}
    return Spec(name, description, schema)


SPECS = (
    _spec(
        "recall",
        "Get back, word for word, text that ebbtide removed from this conversation to save room. Use it instead of "
        "guessing or redoing work. Long texts come in pages; a pattern or a line range is cheaper than paging.",
        required=1,
        ref=("string", "From an ebbtide notice or a search hit."),
        message=("integer", "Only the message with this number (#N)."),
        lines=("string", "Only these lines, such as 120-180."),
        pattern=("string", "Only the lines that match this regular expression or plain text."),
        page=("integer", "Counted from 1."),
    ),
    _spec(
        "search",
        "Search all that ebbtide removed from this conversation, and nothing else: not files, not the web. "
        "Gives the best passages, each with a ref and line numbers to recall.",
        required=2,
        handle=("string", "From the newest ebbtide notice that gives one."),
        query=("string", "Words likely to stand in the text: a path, part of an identifier, an error, a phrase."),
        limit=("integer", "How many passages; 5 by default."),
    ),
    _spec(
        "snip",
        "Have ebbtide remove a finished stretch of this conversation, such as a dead end or a closed subtask. "
        "Messages end in ids like [#12]. Your note and the user's words stay, and the rest can be recalled.",
        required=3,
        first=("integer", "The id of the first message to remove."),
        last=("integer", "The id of the last."),
        note=("string", "What you will still need from the stretch: findings, decisions, exact names."),
    ),
    _spec(
        "compact",
        "Have ebbtide fold the older part of this conversation now. Use it at a natural break, when a long piece of "
        "work is done and the next needs little of it. What is folded can be recalled.",
        required=0,
    ),
)
VERBS = tuple(spec.name for spec in SPECS)

_MOST_HITS = 20
_FINAL = (
    "Asking again will not help. Check it against the notice; if it is right, get the information from its source "
    "(read the file or run the command again, if that is safe), or ask the user."
)


class Tools:
    """ebbtide's tools for one tenant.

        request["tools"] = [*my_tools, *tools.definitions]
        result = tools.answer(call) or run_my_tool(call)

    `dialect` is needed by `definitions` and `answer` alone. A `scope` of None sees every tenant. `prefix` keeps the
    names apart from the host's own. Pages are sized for `window`, by default the one in the Compactor's settings.
    """

    def __init__(
        self,
        compactor: Compactor,
        dialect: str | Dialect | None = None,
        *,
        scope: str | None = "",
        only: Iterable[str] = VERBS,
        prefix: str = "ebbtide_",
        window: int | None = None,
    ) -> None:
        wanted = {only} if isinstance(only, str) else set(only)
        if unknown := sorted(wanted - set(VERBS)):
            raise SettingsError(f"unknown tool {unknown[0]!r}: choose from {', '.join(VERBS)}")
        self._store, self._scope, self._prefix = compactor.store, scope, prefix
        self._dialect = None if dialect is None else dialects.named(dialect)
        window = window or compactor.settings.for_model("").window
        self._page_bytes = max(500, min(recall.PAGE_BYTES, window // 2)) if window else recall.PAGE_BYTES
        self.specs = tuple(spec._replace(name=prefix + spec.name) for spec in SPECS if spec.name in wanted)
        self.names = frozenset(spec.name for spec in self.specs)

    @property
    def definitions(self) -> list[Any]:
        """To add to a request's `tools`."""
        return [self._lens.define_tool(name, about, deepcopy(schema)) for name, about, schema in self.specs]

    def answer(self, call: Any) -> Any:
        """The result to append for one tool call of a response, or None if it is no call to these tools.

        `call` is a content block (Anthropic), a tool call (Chat), an output item (Responses) or a part (Gemini).
        """
        part = self._read(call)
        return part and self._lens.answer_tool(self._lens.plain(call), self.run(part.tool, part.arguments))

    async def aanswer(self, call: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(self.answer, call)

    def run(self, name: str, arguments: Arguments | str | None = None) -> str:
        """A tool's result as text. What goes wrong is told to the model, and never raised."""
        return self.attempt(name, arguments)[0]

    def attempt(self, name: str, arguments: Arguments | str | None = None) -> tuple[str, bool]:
        """What `run` gives, and whether it reports a failure."""
        try:
            if name not in self.names:
                raise InvalidRequestError(f"There is no tool {name[:40]!r}.")
            tool: Callable[[Arguments], str] = getattr(self, f"_{name.removeprefix(self._prefix)}")
            given = arguments_of(dict(arguments) if isinstance(arguments, Mapping) else arguments)
            return encodable(tool({key: value for key, value in given.items() if value not in (None, "")})), False
        except InvalidRequestError as error:
            fault = str(error)
        except RecallError as error:
            fault = f"{error} {_FINAL}"
        except StoreError:
            fault = "The store cannot be read just now. Go on without it, or get the information from its source."
        return encodable(f"[ebbtide: {fault}]"), True

    @property
    def _lens(self) -> Dialect:
        if self._dialect is None:
            raise SettingsError(f"Tools needs a dialect for this: choose from {', '.join(dialects.DIALECTS)}")
        return self._dialect

    def _read(self, call: Any) -> Part | None:
        lens = self._lens
        try:
            parts = lens.read(lens.plain(lens.reply_of(call))).parts
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InvalidRequestError(f"not a tool call in the {lens.name} format: {error!r}") from None
        return next((part for part in parts if part.kind == "call" and part.tool in self.names), None)

    def _recall(self, given: Arguments) -> str:
        return recall.recall_page(
            self._store,
            self._scope,
            _ref(given, "ref", "handle"),
            message=_number(given, "message"),
            lines=recall.parse_lines(str(given["lines"]).strip("[]() ")) if "lines" in given else None,
            pattern=str(given["pattern"]) if "pattern" in given else None,
            page=_number(given, "page") or 1,
            page_bytes=self._page_bytes,
        )

    def _search(self, given: Arguments) -> str:
        handle, query = _ref(given, "handle", "ref"), str(_required(given, "query"))
        limit = min(_number(given, "limit") or 5, _MOST_HITS, max(3, self._page_bytes // 500))
        hits = recall.search(self._store, self._scope, handle, query, limit)
        if not hits:
            return "[ebbtide: nothing that left the view matches. Try other words, or fewer.]"
        heading = f'[ebbtide: best passages first. For more of one: {self._prefix}recall(ref=..., lines="A-B")]'
        return "\n\n".join([heading, *(f"ref {h.ref}, lines {h.first_line}-{h.last_line}:\n{h.excerpt}" for h in hits)])

    def _snip(self, given: Arguments) -> str:
        """The engine acts on the call when it meets it in the history, so there is only its form to check."""
        first, last = _number(given, "first"), _number(given, "last")
        if first is None or last is None or first > last:
            raise InvalidRequestError("Give first and last: the ids of two messages, the earlier one first.")
        return f"[ebbtide: noted. Whole rounds from #{first} to #{last} leave the view, unless they are pinned.]"

    def _compact(self, given: Arguments) -> str:
        return "[ebbtide: noted. The older rounds are folded before your next step, if there are enough. Go on.]"


def _required(given: Arguments, name: str) -> object:
    if name not in given:
        raise InvalidRequestError(f"The argument {name} is missing.")
    return given[name]


def _ref(given: Arguments, name: str, alias: str) -> str:
    return recall.parse_ref(str(_required(given, alias if alias in given and name not in given else name)))


def _number(given: Arguments, name: str) -> int | None:
    if name not in given:
        return None
    if found := re.fullmatch(r"\[?#?(\d{1,9})(?:\.0)?\]?", str(given[name]).strip()):
        return int(found[1])
    raise InvalidRequestError(f"{name} must be a whole number, not {str(given[name])[:40]!r}.")
