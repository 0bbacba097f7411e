"""LangChain's messages. Their content blocks are near enough to Anthropic's to be read as those."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from ebbtide.core.conversation import Message, result_part
from ebbtide.core.effects import Reply
from ebbtide.core.events import Usage
from ebbtide.dialects import ANTHROPIC
from ebbtide.dialects.base import is_text
from ebbtide.dialects.plain import Json, count, field, plain
from ebbtide.integrations.lens import FrameworkLens

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_CALLS = ("tool_use", "tool_call", "invalid_tool_call", "function_call", "custom_tool_call")
"""Blocks that repeat what `tool_calls` holds."""
_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_STOP_FIELDS = ("stop_reason", "stopReason", "finish_reason", "done_reason", "status")
_CUT_SHORT = {"max_tokens", "model_context_window_exceeded", "length", "incomplete"}


def blocks_of(message: BaseMessage) -> list[Json]:
    if isinstance(content := message.content, str):
        return [{"type": "text", "text": content}] if content else []
    return [{"type": "text", "text": b} if isinstance(b, str) else {"type": "unknown", **plain(b)} for b in content]


def _thinking(block: Json) -> Json:
    if block["type"] not in ("reasoning", "reasoning_content"):
        return block
    sources = [block, block.get("reasoning_content"), *(block.get("summary") or ())]
    texts = [field(source, key) for source in sources for key in ("reasoning", "text")]
    sealed = block.get("encrypted_content") or field(block.get("extras"), "signature") or block.get("id")
    return {"type": "thinking", "thinking": "\n".join(t for t in texts if isinstance(t, str)), "signature": sealed}


def _as_anthropic(message: BaseMessage) -> Json:
    blocks = blocks_of(message)
    if isinstance(message, ToolMessage):
        result = {"tool_use_id": message.tool_call_id, "content": blocks, "is_error": message.status == "error"}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if isinstance(message, AIMessage):
        calls = [
            {"type": "tool_use", "id": call.get("id"), "name": call.get("name"), "input": plain(call.get("args"))}
            for call in (*message.tool_calls, *message.invalid_tool_calls)
        ]
        return {"role": "assistant", "content": [*(_thinking(b) for b in blocks if b["type"] not in _CALLS), *calls]}
    kinds = (HumanMessage, "user"), (SystemMessage, "system")
    role = next((role for kind, role in kinds if isinstance(message, kind)), getattr(message, "role", "user"))
    return {"role": _ROLES.get(role, role), "content": blocks}


class LangChain(FrameworkLens):
    name = "langchain"
    watched = ("content", "tool_calls")

    def is_system(self, message: Any) -> bool:
        return isinstance(message, SystemMessage)

    def read(self, message: BaseMessage) -> Message:
        if type(message) is ToolMessage and type(message.content) is str:
            return Message("user", (result_part(message.tool_call_id, message.content, message.status == "error"),))
        return ANTHROPIC.read(_as_anthropic(message))

    def edit(self, message: BaseMessage, texts: Mapping[int, str], drop_thinking: bool) -> BaseMessage:
        if isinstance(message, AIMessage):
            kept = [block for block in blocks_of(message) if not (drop_thinking and block["type"] in _THINKING)]
            return message.model_copy(update={"content": kept})
        content = ANTHROPIC.edit(_as_anthropic(message), texts, False)["content"]
        if isinstance(message, ToolMessage):
            marker, content = content[0].get("cache_control"), content[0]["content"]
            if marker and isinstance(content, str):
                content = [{"type": "text", "text": content, "cache_control": marker}]
        elif isinstance(message.content, str):
            content = content[0]["text"]
        return message.model_copy(update={"content": content})

    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> HumanMessage:
        content = ANTHROPIC.say(blocks, attached)["content"]
        if all(is_text(block) and "cache_control" not in block for block in content):
            return HumanMessage("\n\n".join(text for text, _ in blocks))  # a string is what every model takes
        return HumanMessage(content)

    def instruct(self, text: str) -> SystemMessage:
        return SystemMessage(text)

    def remnant(self, message: BaseMessage) -> list[Any]:
        *opening, kept = ANTHROPIC.remnant(_as_anthropic(message))
        update: Json = {"content": kept["content"]}
        if isinstance(message, AIMessage):
            update |= {"tool_calls": [], "invalid_tool_calls": []}
        return [*(HumanMessage(said["content"]) for said in opening), message.model_copy(update=update)]

    def usage(self, response: Any) -> Usage | None:
        """Of a message, or of the `ModelResponse` that holds it."""
        message = next(iter(getattr(response, "result", ())), response)
        usage = field(message, "usage_metadata")
        if not (prompt := count(usage, "input_tokens")):
            return None
        own = field(field(message, "response_metadata"), "usage")
        if field(own, "iterations") or field(own, "server_tool_use"):  # the total is a sum over passes
            return ANTHROPIC.usage({"usage": own})
        details = usage.get("input_token_details")
        writes = "cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"
        return Usage(
            prompt,
            count(details, "cache_read"),
            sum(count(details, key) for key in writes),
            count(usage, "output_tokens"),
            count(usage.get("output_token_details"), "reasoning"),
        )

    def reply(self, response: Any) -> Reply:
        text, usage = str(response.text), self.usage(response)
        reasons = {str(response.response_metadata.get(key)).lower() for key in _STOP_FIELDS}
        if reasons & _CUT_SHORT:
            return Reply(text, "length", usage)
        if response.tool_calls or response.invalid_tool_calls:
            return Reply(text, "tool", usage)
        refused = reasons & {"refusal", "content_filter"} or response.additional_kwargs.get("refusal")
        return Reply(text, "refusal" if refused else "end", usage)


LANGCHAIN = LangChain()
