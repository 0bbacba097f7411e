"""Gemini generateContent. The model's name, which travels in the URL, is read from a `model` field."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import structs

from ebbtide.core.conversation import Envelope, Message, Part, as_text, call_part, text_part
from ebbtide.core.effects import Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.events import Usage
from ebbtide.core.notices import SYSTEM_NOTE
from ebbtide.dialects import media
from ebbtide.dialects.base import Dialect, Request, arguments_of, fixed_part, result_of, without
from ebbtide.dialects.plain import Json, count, field, plain
from ebbtide.dialects.shape import record, records, string
from ebbtide.policy import Policy

_OUTPUT_SETTINGS = (
    "responseSchema", "responseJsonSchema", "responseMimeType", "responseFormat", "responseModalities",
    "stopSequences", "candidateCount", "maxOutputTokens",
)  # fmt: skip
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 502: "UNAVAILABLE"}


@cache
def _spellings(name: str) -> tuple[str, str]:
    """The API takes each field in either case."""
    return name, re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _get(value: Any, name: str) -> Any:
    camel, snake = _spellings(name)
    return field(value, camel) or field(value, snake)


def _count(value: Any, name: str) -> int:
    return max(count(value, spelling) for spelling in _spellings(name))


def _drop(value: Mapping[str, Any], *names: str) -> Json:
    return without(value, *(spelling for name in names for spelling in _spellings(name)))


def _only_text(response: Any) -> str | None:
    """The key of a function's response that is just one text."""
    if isinstance(response, dict) and len(response) == 1 and isinstance(next(iter(response.values())), str):
        return str(next(iter(response)))
    return None


def _system_parts(request: Request) -> list[Json]:
    """The API also takes a lone part in place of the list."""
    system = plain(_get(request, "systemInstruction")) or {}
    if isinstance(system, str):
        return [{"text": system}]
    return [parts] if isinstance(parts := record(system).get("parts"), dict) else records(system, "parts")


class Gemini(Dialect):
    name = "gemini"
    list_key = "contents"
    envelope_keys = ("model", "tools", *_spellings("systemInstruction"), *_spellings("generationConfig"))

    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        tools = records(fields, "tools")
        functions = [f for tool in tools for key in _spellings("functionDeclarations") for f in records(tool, key)]
        return Envelope(
            model=string(fields.get("model")).removeprefix("models/"),
            **fixed_part(_system_parts(fields), tools),
            tools={string(function.get("name")): string(function.get("description")) for function in functions},
            max_output=_count(_get(fields, "generationConfig"), "maxOutputTokens"),
            max_bytes=18_000_000,
        )

    def read(self, message: Json) -> Message:
        role = record(message).get("role") or "user"
        if role not in ("user", "model", "function", "tool"):
            raise ValueError(f"unknown role {role!r}")
        turns: Counter[str] = Counter()
        parts = tuple(self._part(part, turns) for part in records(message, "parts"))
        return Message("assistant" if role == "model" else "user", parts)

    @staticmethod
    def _part(part: Json, turns: Counter[str]) -> Part:
        call, answer = _get(part, "functionCall"), _get(part, "functionResponse")
        if made := call or answer:
            name = string(record(made)["name"])
            turns[name] += 1  # ids are optional, so a call and its response are paired by name and order
            id = f"{name}:{turns[name]}"
            if call:
                return call_part(id, name, arguments_of(call.get("args")))
            response = answer.get("response")
            text = response[key] if (key := _only_text(response)) else as_text(response)
            return result_of(id, [{"text": text}, *records(answer, "parts")], key == "error")
        if isinstance(text := part.get("text"), str):
            return Part("thinking", weigh(text), text) if part.get("thought") else text_part(text)
        found = media.attachment(_drop(part, "thoughtSignature"))
        return structs.replace(found, weight=min(found.weight, 1_120 * found.media)) if found.media else found

    def edit(self, message: Any, texts: Mapping[int, str], drop_thinking: bool) -> Json:
        copy: Json = plain(message)
        for position, text in texts.items():
            part = copy["parts"][position]
            if answer := _get(part, "functionResponse"):
                answer.pop("parts", None)
                answer["response"] = {_only_text(answer.get("response")) or "output": text}
            else:
                copy["parts"][position] = {"text": text}
        return copy

    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> Json:
        return {"role": "user", "parts": [{"text": text} for text, _ in blocks]}

    def adorn(self, request: Json, policy: Policy) -> Json:
        parts = [*_system_parts(request), {"text": SYSTEM_NOTE}]
        return {**_drop(request, "systemInstruction"), "systemInstruction": {"parts": parts}}

    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        fork, config = self.bare(request), {}
        if view is not None:
            fork = _drop(request, "generationConfig", "toolConfig", "tools")
            config = _drop(plain(_get(request, "generationConfig")) or {}, *_OUTPUT_SETTINGS)
            if tools := [tool for tool in request.get("tools") or () if _get(tool, "functionDeclarations")]:
                fork["tools"] = tools
        contents = [*(view or ()), self.say([(ask.instruction, None)])]
        return {**fork, "generationConfig": {**config, "maxOutputTokens": ask.max_output}, "contents": contents}

    def usage(self, response: Any) -> Usage | None:
        usage = _get(response, "usageMetadata")

        def tokens(name: str) -> int:
            return _count(usage, f"{name}TokenCount")

        if not (prompt := tokens("prompt")):
            return None
        return Usage(prompt, tokens("cachedContent"), 0, tokens("candidates") + tokens("thoughts"), tokens("thoughts"))

    def reply(self, response: Json) -> Reply:
        candidate, usage = (response.get("candidates") or [{}])[0], self.usage(response)
        parts, reason = field(candidate.get("content"), "parts") or [], _get(candidate, "finishReason")
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        if any(_get(part, "functionCall") for part in parts):
            return Reply(text, "tool", usage)
        return Reply(text, "length" if reason == "MAX_TOKENS" else "end" if reason == "STOP" else "refusal", usage)

    def absorb(self, seen: Json, event: Json) -> None:
        seen.update({key: event[key] for key in ("usageMetadata", "error") if event.get(key)})

    def define_tool(self, name: str, description: str, schema: Json) -> Json:
        return {"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}

    def reply_of(self, call: Any) -> Json:
        return {"role": "model", "parts": [call]}

    def answer_tool(self, call: Json, text: str) -> Json:
        named = {key: value for key, value in _get(call, "functionCall").items() if key in ("id", "name") and value}
        return {"functionResponse": {**named, "response": {"output": text}}}

    def error_body(self, status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}
