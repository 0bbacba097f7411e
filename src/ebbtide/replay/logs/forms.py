"""How the parts of a log become a history that the provider accepts, in each wire format.

A part is a content block in Anthropic Messages, a message in Chat and an item in Responses.
"""

from collections.abc import Iterable
from typing import Protocol

from ebbtide.replay.logs.recording import Form, Json

NO_RESULT = "[The log has no result for this call.]"
NO_INPUT = "[The log has no input for this turn.]"
_NO_SCHEMA = "Stand-in: the log names this tool but omits its schema."


class Writer(Protocol):
    def reply(self, parts: list[Json]) -> list[Json]:
        """The history entries of one response; none if it holds nothing that can be sent back."""

    def inputs(self, reply: list[Json], parts: list[Json]) -> list[Json]:
        """What follows the entries of `reply`: one result for each of its calls, then the rest."""

    def tools(self, history: list[Json]) -> list[Json]:
        """Stand-in definitions of the tools that were called."""


def _listed(messages: list[Json], key: str) -> list[Json]:
    lists = (items for message in messages if isinstance(items := message.get(key), list))
    return [item for items in lists for item in items if isinstance(item, dict)]


def _answers(ids: Iterable[object], results: list[Json], key: str) -> list[Json | None]:
    """The result of each call, if any. Ids can repeat, so equal ones pair by position."""
    waiting: dict[str, list[Json]] = {}
    for result in reversed(results):
        waiting.setdefault(str(result.get(key)), []).append(result)
    return [found.pop() if (found := waiting.get(str(call_id))) else None for call_id in ids]


class _Anthropic:
    def reply(self, parts: list[Json]) -> list[Json]:
        blocks = [part for part in parts if not self._blank(part)]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def inputs(self, reply: list[Json], parts: list[Json]) -> list[Json]:
        ids = [call.get("id") for call in self._calls(reply)]
        results = _answers(ids, [part for part in parts if part.get("type") == "tool_result"], "tool_use_id")
        blocks = [
            result or {"type": "tool_result", "tool_use_id": call_id, "content": NO_RESULT}
            for call_id, result in zip(ids, results, strict=True)
        ]
        blocks += [part for part in parts if part.get("type") != "tool_result" and not self._blank(part)]
        return [{"role": "user", "content": blocks or [{"type": "text", "text": NO_INPUT}]}]

    def tools(self, history: list[Json]) -> list[Json]:
        names = sorted({str(call.get("name")) for call in self._calls(history)})
        return [{"name": name, "description": _NO_SCHEMA, "input_schema": {"type": "object"}} for name in names]

    @staticmethod
    def _calls(messages: list[Json]) -> list[Json]:
        return [block for block in _listed(messages, "content") if block.get("type") == "tool_use"]

    @staticmethod
    def _blank(block: Json) -> bool:
        return block.get("type") == "text" and not str(block.get("text") or "").strip()


class _Chat:
    def reply(self, parts: list[Json]) -> list[Json]:
        return [part for part in parts if part.get("content") or part.get("tool_calls")]

    def inputs(self, reply: list[Json], parts: list[Json]) -> list[Json]:
        ids = [call.get("id") for call in _listed(reply, "tool_calls")]
        results = _answers(ids, [part for part in parts if part.get("role") == "tool"], "tool_call_id")
        return [
            result or {"role": "tool", "tool_call_id": call_id, "content": NO_RESULT}
            for call_id, result in zip(ids, results, strict=True)
        ] + [part for part in parts if part.get("role") != "tool"]

    def tools(self, history: list[Json]) -> list[Json]:
        functions = (call.get("function") for call in _listed(history, "tool_calls"))
        names = sorted({str(function.get("name")) for function in functions if isinstance(function, dict)})
        return [
            {
                "type": "function",
                "function": {"name": name, "description": _NO_SCHEMA, "parameters": {"type": "object"}},
            }
            for name in names
        ]


class _Responses:
    def reply(self, parts: list[Json]) -> list[Json]:
        items = list(parts)
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return items

    def inputs(self, reply: list[Json], parts: list[Json]) -> list[Json]:
        calls = [item for item in reply if item.get("call_id")]
        results = _answers((call["call_id"] for call in calls), [p for p in parts if p.get("call_id")], "call_id")
        return [
            result or {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": NO_RESULT}
            for call, result in zip(calls, results, strict=True)
        ] + [part for part in parts if not part.get("call_id")]

    def tools(self, history: list[Json]) -> list[Json]:
        kinds: dict[str, Json] = {
            "function_call": {"type": "function", "parameters": {"type": "object"}},
            "custom_tool_call": {"type": "custom"},
        }
        called = {str(item.get("name")): kind for item in history if (kind := kinds.get(str(item.get("type"))))}
        return [{**called[name], "name": name, "description": _NO_SCHEMA} for name in sorted(called)]


WRITERS: dict[Form, Writer] = {"anthropic": _Anthropic(), "chat": _Chat(), "responses": _Responses()}
