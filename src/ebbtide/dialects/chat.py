"""OpenAI Chat Completions, and the many servers that speak it."""

import re
from collections.abc import Mapping
from typing import Any

from ebbtide.core.conversation import Envelope, Message, Part, call_part
from ebbtide.core.effects import Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.notices import SYSTEM_NOTE
from ebbtide.dialects.base import Request, arguments_of, fixed_part, is_text, result_of, without
from ebbtide.dialects.openai import CACHE_KEYS, SYSTEM_ROLES, OpenAIDialect
from ebbtide.dialects.plain import Json, count, plain
from ebbtide.dialects.shape import record, records, string
from ebbtide.policy import Policy

_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_LIMITS = ("max_completion_tokens", "max_tokens")


class Chat(OpenAIDialect):
    name = "chat"
    envelope_keys = ("model", "tools", "functions", *_LIMITS, *CACHE_KEYS)
    text_type = "text"
    usage_names = ("prompt_tokens", "prompt_tokens_details", "completion_tokens", "completion_tokens_details")

    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        tools = [*records(fields, "tools"), *records(fields, "functions")]
        described = [record(tool.get("function") or tool.get("custom") or tool) for tool in tools]
        return Envelope(
            model=string(fields.get("model")),
            **fixed_part(list(map(self.blocks, lead)), tools),
            tools={string(tool.get("name")): string(tool.get("description")) for tool in described},
            max_output=count(fields, _LIMITS[0]) or count(fields, _LIMITS[1]),
            **self.caching(fields, lead, tools),
        )

    def read(self, message: Json) -> Message:
        role, content = record(message)["role"], message.get("content")
        markers = self.markers(content)
        if role in ("tool", "function"):
            id = message["tool_call_id"] if role == "tool" else message.get("name")
            return Message("user", (result_of(string(id), content),), "", markers)
        parts = self.content_parts(message)
        if role == "user":
            return Message(role, tuple(parts), "", markers)
        if role in SYSTEM_ROLES:
            return Message("system", tuple(parts), "state", markers)
        if role != "assistant":
            raise ValueError(f"unknown role {role!r}")
        if isinstance(thought := message.get("reasoning_content") or message.get("reasoning"), str) and thought:
            parts.append(Part("thinking", weigh(thought), thought))
        if message.get("refusal"):
            parts += self.content_parts(message, "refusal")
        for call in records(message, "tool_calls"):
            made = record(call.get("custom") or call["function"])
            arguments = arguments_of(made["arguments"]) if "arguments" in made else {"input": made.get("input")}
            parts.append(call_part(string(call["id"]), string(made["name"]), arguments))
        if legacy := message.get("function_call"):
            name = string(record(legacy)["name"])
            parts.append(call_part(name, name, arguments_of(legacy.get("arguments"))))
        return Message(role, tuple(parts), "", markers)

    def edit(self, message: Any, texts: Mapping[int, str], drop_thinking: bool) -> Json:
        copy: Json = plain(message)
        if texts and copy["role"] in ("tool", "function"):
            copy["content"] = self.replaced_output(copy.get("content"), texts[0])
        elif texts:
            copy["content"] = self.replaced(copy["content"], dict(texts))
        return without(copy, *_REASONING) if drop_thinking else copy

    def adorn(self, request: Json, policy: Policy) -> Json:
        lead, messages = self.split(request)
        last = plain(lead.pop()) if lead else {"role": "system", "content": ""}
        noted: Any = [*self.blocks(last), {"type": "text", "text": SYSTEM_NOTE}]
        if isinstance(last.get("content"), str):
            noted = f"{last['content']}\n\n{SYSTEM_NOTE}".lstrip()
        return self.join(request, [*lead, {**last, "content": noted}, *messages])

    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        newer = re.match(r"gpt-|o\d", str(request.get("model")))
        limit = next((key for key in _LIMITS if request.get(key)), _LIMITS[0] if newer else _LIMITS[1])
        fork = self.bare(request)
        if view is not None:
            dropped = "stop", "response_format", "n", "web_search_options", "prediction", "audio", "modalities"
            fork = self.fork(request, *dropped, *_LIMITS)
        return {**fork, limit: ask.max_output, "messages": [*(view or ()), self.say([(ask.instruction, None)])]}

    def reply(self, response: Json) -> Reply:
        choice = response["choices"][0]
        message, reason, usage = choice["message"], choice.get("finish_reason"), self.usage(response)
        text = "".join(block["text"] for block in self.blocks(message) if is_text(block))
        if message.get("tool_calls") or message.get("function_call"):
            return Reply(text, "tool", usage)
        if message.get("refusal") or reason == "content_filter":
            return Reply(text, "refusal", usage)
        return Reply(text, "length" if reason == "length" else "end", usage)

    def define_tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def reply_of(self, call: Any) -> Json:
        return {"role": "assistant", "tool_calls": [call]}

    def answer_tool(self, call: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call["id"], "content": text}
