"""Pydantic AI's messages."""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from msgspec import structs
from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from ebbtide.core.conversation import Message, Part, call_part, result_part, text_part
from ebbtide.core.effects import Reply
from ebbtide.core.events import Usage
from ebbtide.dialects import ANTHROPIC, media
from ebbtide.dialects.base import arguments_of, result_of, without
from ebbtide.dialects.plain import Json, plain
from ebbtide.integrations.lens import FrameworkLens

_STATE = {
    "system-prompt",
    "instruction-baseline",
    "instruction-delta",
    "tool-availability-delta",
    "capability-load-delta",
    "model-settings-delta",
    "compaction",
}
_USUAL = (ai.ToolReturnPart, ai.UserPromptPart)
_STOPS: dict[Any, Any] = {"length": "length", "content_filter": "refusal"}


def is_state(part: Any) -> bool:
    """Whether the part of a request sets something that must outlive a fold."""
    if type(part) in _USUAL or getattr(part, "scope", None) == "request":
        return False
    return part.part_kind in _STATE or isinstance(part, ai.InstructionCapabilityPart)


def _dump(value: Any) -> Json:
    return without(to_jsonable_python(value, bytes_mode="base64", fallback=str), "timestamp", "metadata")


def _block(item: Any) -> Json:
    """A piece of a prompt or of a tool's result."""
    if isinstance(item, str | ai.TextContent):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    if isinstance(item, ai.BinaryContent):
        return {"type": "image" if item.is_image else "file", "data": item.base64, "media_type": item.media_type}
    return {"type": "image" if isinstance(item, ai.ImageUrl) else "file", "source": _dump(item)}


def _item(block: Json) -> Any:
    if "text" in block:
        return block["text"]
    if "data" in block:
        return ai.BinaryContent(b64decode(block["data"]), media_type=block["media_type"])
    return TypeAdapter(ai.UserContent).validate_python(block["source"])


def _items(part: ai.UserPromptPart) -> Sequence[Any]:
    return [part.content] if isinstance(part.content, str) else part.content


def _parts(part: Any) -> Iterator[Part]:
    """One for each piece of a user's prompt but its cache points, and one for any other part."""
    if type(part) is ai.ToolReturnPart and type(part.content) is str and not part.tool_kind:
        yield result_part(part.tool_call_id, part.content, part.outcome != "success")
    elif isinstance(part, ai.BaseToolCallPart):
        arguments = arguments_of(plain(part.args))
        yield call_part(part.tool_call_id, part.tool_name, arguments, isinstance(part, ai.NativeToolCallPart))
    elif isinstance(part, ai.UserPromptPart):
        for block in (_block(item) for item in _items(part) if not isinstance(item, ai.CachePoint)):
            yield text_part(block["text"]) if "text" in block else media.attachment(block)
    elif isinstance(part, ai.BaseToolReturnPart):
        blocks = [_block(part.model_response_str(wrap_if_error=False)), *map(_block, part.files)]
        result = result_of(part.tool_call_id, blocks, part.outcome != "success")
        # The framework reads a typed result's content, so that must keep its form.
        yield structs.replace(result, fixed=bool(part.tool_kind) or isinstance(part, ai.NativeToolReturnPart))
    elif isinstance(part, ai.TextPart):
        yield text_part(part.content)
    elif isinstance(part, ai.SystemPromptPart) and is_state(part):
        yield Part("attachment", text_part(part.content).weight, part.content, fixed=True)
    elif isinstance(part, ai.ThinkingPart):
        block = {"type": "thinking", "thinking": part.content, "signature": part.signature}
        yield from ANTHROPIC.read({"role": "assistant", "content": [block]}).parts
    elif isinstance(part, ai.FilePart):
        yield media.attachment(_block(part.content), fixed=True)
    elif part.part_kind == "retry-prompt" and part.tool_name:
        yield structs.replace(result_of(part.tool_call_id, part.model_response(), True), fixed=True)
    else:
        yield media.attachment(_dump(part), fixed=True)


def _marker(point: ai.CachePoint) -> Json:
    return {"type": "ephemeral", "ttl": point.ttl}


class PydanticAI(FrameworkLens):
    name = "pydantic_ai"
    watched = ("parts", "content", "args")

    def is_system(self, message: Any) -> bool:
        return isinstance(message, ai.ModelRequest) and all(map(is_state, message.parts))

    def read(self, message: ai.ModelMessage) -> Message:
        parts = tuple(chain.from_iterable(map(_parts, message.parts)))
        kinds = set(map(type, message.parts))
        if isinstance(message, ai.ModelResponse):
            return Message("assistant", parts, "checkpoint" if ai.CompactionPart in kinds else "")
        if kinds == {ai.ToolReturnPart}:
            return Message("user", parts)
        items = [item for part in message.parts if isinstance(part, ai.UserPromptPart) for item in _items(part)]
        markers = tuple(_marker(item) for item in items if isinstance(item, ai.CachePoint))
        return Message("user", parts, "state" if any(map(is_state, message.parts)) else "", markers)

    def edit(self, message: ai.ModelMessage, texts: Mapping[int, str], drop_thinking: bool) -> ai.ModelMessage:
        if isinstance(message, ai.ModelResponse):
            kept = [part for part in message.parts if not (drop_thinking and isinstance(part, ai.ThinkingPart))]
            return replace(message, parts=kept)
        parts, position = [], 0
        part: Any
        for part in message.parts:
            if isinstance(part, ai.UserPromptPart):
                items: list[Any] = []
                for item in _items(part):
                    items.append(item if isinstance(item, ai.CachePoint) else texts.get(position, item))
                    position += not isinstance(item, ai.CachePoint)
                part = replace(part, content=items[0] if isinstance(part.content, str) else items)
            else:
                if position in texts:
                    part = replace(part, content=texts[position])
                position += 1
            parts.append(part)
        return replace(message, parts=parts)

    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> ai.ModelRequest:
        items: list[Any] = []
        for block in ANTHROPIC.say(blocks, attached)["content"]:
            marker = block.get("cache_control")
            items += [_item(block), ai.CachePoint(ttl=marker["ttl"])] if marker else [_item(block)]
        texts_alone = all(isinstance(item, str) for item in items)
        return ai.ModelRequest([ai.UserPromptPart("\n\n".join(items) if texts_alone else items)])

    def instruct(self, text: str) -> ai.ModelRequest:
        return ai.ModelRequest([ai.SystemPromptPart(text)])

    def remnant(self, message: ai.ModelMessage) -> list[Any]:
        if isinstance(message, ai.ModelRequest):
            return [replace(message, parts=list(filter(is_state, message.parts)))]
        checkpoints = [part for part in message.parts if isinstance(part, ai.CompactionPart)]
        return [replace(message, parts=checkpoints[-1:])]

    def usage(self, response: Any) -> Usage | None:
        if not isinstance(response, ai.ModelResponse) or not (usage := response.usage).input_tokens:
            return None
        if any(isinstance(part, ai.NativeToolCallPart) for part in response.parts):
            return None  # a sum over passes, which says little of the prompt's size
        cache = usage.cache_read_tokens, usage.cache_write_tokens
        return Usage(usage.input_tokens, *cache, usage.output_tokens, usage.output_reasoning_tokens)

    def reply(self, response: Any) -> Reply:
        stop: Any = _STOPS.get(response.finish_reason) or ("tool" if response.tool_calls else "end")
        return Reply(response.text or "", stop, self.usage(response))


PYDANTIC_AI = PydanticAI()
