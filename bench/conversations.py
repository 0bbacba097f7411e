"""A coding conversation of any length over Python's own library, in each dialect, as dicts or as SDK objects."""

import json
import random
from collections.abc import Iterator
from itertools import count
from typing import Any

from bench.sources import excerpts

DIALECTS = ("anthropic", "chat", "responses", "gemini")
TOOLS = ("read", "edit", "bash")
SYSTEM = "You are a careful coding agent. Use the tools to finish the user's task.\n" * 40
Action = tuple[str, dict[str, str], str]


def actions(chars: int, seed: int = 1) -> Iterator[Action]:
    """A tool, its arguments, and a result of up to so many characters."""
    pick = random.Random(seed)
    while True:
        name, text = pick.choice(excerpts())
        path, lines = f"/repo/{pick.randrange(50)}/{name}", text[:chars].split("\n")
        yield "read", {"path": path}, "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1))
        old = max(lines, key=len)
        yield "edit", {"path": path, "old_string": old, "new_string": f"{old}  # checked"}, f"Edited {path}."
        found = "\n".join(f"{path}:{number}:{line}" for number, line in enumerate(lines, 1) if "(" in line)
        yield "bash", {"command": f"grep -rn '(' {path}"}, found[:chars] or "no match"
        yield "bash", {"command": f"python -m test {name}"}, pick.choice(excerpts())[1][: chars // 2]


class Conversation:
    def __init__(
        self, dialect: str, chars: int = 600, objects: bool = False, seed: int = 1, speaks: bool = True
    ) -> None:
        """In Responses the assistant's words are an item of their own, which `speaks=False` leaves out."""
        self.dialect, self.objects, self.speaks = dialect, objects, speaks
        self._actions, self._ids = actions(chars, seed), count()
        task = f"Review the library, pass {seed}."
        self.messages: list[Any] = [{"role": "user", "content": task}]
        schema = {"type": "object"}
        if dialect == "anthropic":
            tools = [{"name": name, "input_schema": schema} for name in TOOLS]
            self._head = {"system": SYSTEM, "tools": tools, "max_tokens": 8_000, "cache_control": {"type": "ephemeral"}}
        elif dialect == "chat":
            self._head = {"tools": [{"type": "function", "function": {"name": name}} for name in TOOLS]}
            self.messages.insert(0, {"role": "system", "content": SYSTEM})
        elif dialect == "responses":
            self._head = {"instructions": SYSTEM, "tools": [{"type": "function", "name": name} for name in TOOLS]}
        else:
            self._head = {"tools": [{"functionDeclarations": [{"name": name} for name in TOOLS]}]}
            self.messages = [{"role": "user", "parts": [{"text": task}]}]

    @property
    def request(self) -> dict[str, Any]:
        key = {"responses": "input", "gemini": "contents"}.get(self.dialect, "messages")
        return {"model": "bench", **self._head, key: list(self.messages)}

    def response(self, tokens: int) -> dict[str, Any]:
        if self.dialect == "gemini":
            return {"usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 50}}
        prompt, output = ("prompt", "completion") if self.dialect == "chat" else ("input", "output")
        return {"usage": {f"{prompt}_tokens": tokens, f"{output}_tokens": 50}}

    def grow(self, rounds: int = 1) -> "Conversation":
        for _ in range(rounds):
            *reply, result = getattr(self, f"_{self.dialect}")(f"call_{next(self._ids)}", *next(self._actions))
            reply = reply if self.speaks else reply[-1:]
            self.messages += [*(_as_object(self.dialect, item) if self.objects else item for item in reply), result]
        return self

    @staticmethod
    def _anthropic(id: str, tool: str, arguments: dict[str, str], result: str) -> tuple[Any, Any]:
        call = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
        return (
            {"role": "assistant", "content": [{"type": "text", "text": f"Next is {tool}."}, call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
        )

    @staticmethod
    def _chat(id: str, tool: str, arguments: dict[str, str], result: str) -> tuple[Any, Any]:
        call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        return (
            {"role": "assistant", "content": f"Next is {tool}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": result},
        )

    @staticmethod
    def _responses(id: str, tool: str, arguments: dict[str, str], result: str) -> tuple[Any, ...]:
        words = {"type": "output_text", "text": f"Next is {tool}.", "annotations": []}
        return (
            {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": [words]},
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": id, "output": result},
        )

    @staticmethod
    def _gemini(id: str, tool: str, arguments: dict[str, str], result: str) -> tuple[Any, Any]:
        call = {"functionCall": {"id": id, "name": tool, "args": arguments}}
        return (
            {"role": "model", "parts": [{"text": f"Next is {tool}."}, call]},
            {"role": "user", "parts": [{"functionResponse": {"id": id, "name": tool, "response": {"output": result}}}]},
        )


def _as_object(dialect: str, reply: dict[str, Any]) -> Any:
    """A reply as a host appends it from the SDK's response."""
    if dialect == "anthropic":
        from anthropic.types import TextBlock, ToolUseBlock

        return {**reply, "content": [TextBlock(**reply["content"][0]), ToolUseBlock(**reply["content"][1])]}
    if dialect == "gemini":
        from google.genai.types import Content

        return Content(**reply)
    from openai.types.chat import ChatCompletionMessage
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

    if dialect == "chat":
        return ChatCompletionMessage(**reply)
    return (ResponseOutputMessage if reply["type"] == "message" else ResponseFunctionToolCall)(**reply)
