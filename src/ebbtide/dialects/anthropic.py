"""Anthropic Messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from ebbtide.core.conversation import Envelope, Message, Part, call_part, text_part
from ebbtide.core.effects import Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.events import Usage
from ebbtide.core.notices import SYSTEM_NOTE
from ebbtide.dialects import media
from ebbtide.dialects.base import Dialect, Request, arguments_of, fixed_part, is_text, result_of, without
from ebbtide.dialects.plain import Json, count, essence, field, plain
from ebbtide.dialects.shape import blocks_in, record, records, string
from ebbtide.policy import Policy

MAX_MARKERS = 4
BINDING_BETA = "thinking-binding-controls-2026-08-01"
_THINKING = ("thinking", "redacted_thinking")
_PASSES = ("message", "fallback_message")
_CLIENT_TOOLS = ("custom", "bash", "text_editor", "computer", "browser", "memory", "wait")
_UNSTREAMED_OUTPUT = 21_333
"""The SDK refuses a larger `max_tokens` without a stream."""
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


def _markers(blocks: list[Json]) -> list[Any]:
    found = []
    for block in blocks:
        if isinstance(inner := block.get("content"), list):
            found += [item["cache_control"] for item in inner if isinstance(item, dict) and item.get("cache_control")]
        if block.get("cache_control"):
            found.append(block["cache_control"])
    return found


def _unmarked(block: Json) -> Json:
    block = without(block, "cache_control")
    if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
        block["content"] = [without(b, "cache_control") if isinstance(b, dict) else b for b in block["content"]]
    return block


class Anthropic(Dialect):
    name = "anthropic"
    envelope_keys = ("model", "system", "tools", "max_tokens", "cache_control", "thinking", "betas")
    routing_keys = (
        "model", "betas", "anthropic_version", "metadata", "inference_geo", "workspace_id", "user_profile_id",
        "billing_policy",
    )  # fmt: skip

    def is_delta(self, request: Request) -> bool:
        return bool(request.get("thread"))

    def asks_provider_to_compact(self, request: Request) -> bool:
        return bool(request.get("compaction"))

    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        system, tools = blocks_in(fields, "system"), records(fields, "tools")
        automatic = fields.get("cache_control")
        markers = [*_markers(tools), *_markers(system), *([automatic] if automatic else [])]
        return Envelope(
            model=string(fields.get("model")),
            **fixed_part(system, tools),
            tools={string(tool.get("name")): string(tool.get("description")) for tool in tools},
            max_output=count(fields, "max_tokens"),
            needs_markers=True,
            marker=automatic,
            marker_slots=MAX_MARKERS - len(markers),
            binds_thinking=not self._drops_blocks(fields),
            thinking_opens_turn=field(fields.get("thinking"), "type") == "enabled",
            max_bytes=24_000_000,
        )

    def cache_seconds(self, marker: Any) -> float | None:
        return 3_600 if field(marker, "ttl") == "1h" else None

    def max_media(self, window: int) -> int:
        return 600 if window > 200_000 else 100

    @staticmethod
    def _drops_blocks(fields: Mapping[str, Any]) -> bool:
        thinking = fields.get("thinking") or {}
        if field(thinking, "type") != "adaptive":
            return False
        if binding := field(thinking, "block_binding"):
            return bool(field(binding, "prefix_mismatch_behavior") == "drop_block")
        return BINDING_BETA in str(fields.get("betas"))

    def read(self, message: Json) -> Message:
        role = record(message)["role"]
        if role not in ("user", "assistant", "system"):
            raise ValueError(f"unknown role {role!r}")
        blocks = blocks_in(message)
        parts = tuple(map(self._part, blocks))
        markers = tuple(_markers(blocks))
        if role == "system":
            settings = essence(without(message, "role", "content"))
            passing = settings == {"clear_at": "next_user_message"} and all(map(is_text, blocks))
            parts = (*parts, media.attachment(settings)) if settings else parts
            return Message(role, parts, "" if passing else "state", markers)
        checkpoint = role == "assistant" and any(map(_is_checkpoint, blocks))
        return Message(role, parts, "checkpoint" if checkpoint else "", markers)

    @staticmethod
    def _part(block: Json) -> Part:
        kind = string(block["type"])
        if kind == "text":
            return text_part(string(block["text"]))
        if kind == "tool_result":
            failed = bool(block.get("is_error")) or block.get("status") == "failed"
            part = result_of(string(block["tool_use_id"]), block.get("content"), failed)
            loads_tools = part.attached and any(item.get("type") == "tool_reference" for item in part.attached)
            return structs.replace(part, fixed=True) if loads_tools else part
        if kind.endswith("tool_use"):
            arguments = arguments_of(block.get("input"))
            return call_part(string(block["id"]), string(block["name"]), arguments, kind != "tool_use")
        if kind in _THINKING:
            text, seal = string(block.get("thinking")), string(block.get("signature") or block.get("data"))
            return Part("thinking", max(weigh(text), (len(seal) - 300) / media.SEALED_CHARS_PER_TOKEN) + 8, text, seal)
        part = media.attachment(block)
        if kind.endswith("tool_result"):
            return structs.replace(part, kind="result", id=string(block.get("tool_use_id")))
        return part

    def edit(self, message: Any, texts: Mapping[int, str], drop_thinking: bool) -> Json:
        copy: Json = plain(message)
        blocks = []
        for position, block in enumerate(blocks_in(copy)):
            if position in texts:
                blocks.append(self._replace(block, texts[position]))
            elif not (drop_thinking and block["type"] in _THINKING):
                blocks.append(block)
        copy["content"] = blocks or [{"type": "text", "text": "(no reply)"}]
        return copy

    @staticmethod
    def _replace(block: Json, text: str) -> Json:
        marked = {"cache_control": markers[-1]} if (markers := _markers([block])) else {}
        if block["type"] != "tool_result":
            return {**(block if block["type"] == "text" else {}), "type": "text", "text": text, **marked}
        return {**block, "content": text, **marked}

    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> Json:
        content = [{"type": "text", "text": text, **({"cache_control": mark} if mark else {})} for text, mark in blocks]
        images = [block for item in attached for block in (item if isinstance(item, list) else [item])]
        return {"role": "user", "content": [*content, *filter(media.is_media, images)]}

    def remnant(self, message: Any) -> list[Any]:
        copy = plain(message)
        if copy["role"] == "system":
            if isinstance(copy.get("content"), list):
                copy["content"] = list(map(_unmarked, copy["content"]))
            return [copy]
        block = _unmarked([block for block in copy["content"] if _is_checkpoint(block)][-1])
        opener = [] if block.get("signature") else [self.say([("(The conversation so far was compacted.)", None)])]
        return [*opener, {"role": "assistant", "content": [block]}]

    def adorns(self, fields: Json, policy: Policy) -> bool:
        return policy.system_note or policy.server_clearing or self._drops_blocks(fields)

    def adorn(self, request: Json, policy: Policy) -> Json:
        if self._drops_blocks(request) and not field(request["thinking"], "block_binding"):
            request["thinking"] = {
                **plain(request["thinking"]),
                "block_binding": {"prefix_mismatch_behavior": "drop_block"},
            }
        if policy.system_note:
            system = blocks_in({"system": plain(request.get("system") or None)}, "system")
            request["system"] = [*system, {"type": "text", "text": SYSTEM_NOTE}]
        if policy.server_clearing and not request.get("context_management") and not request.get("compaction"):
            keep = {"type": "tool_uses", "value": policy.keep_results}
            request["context_management"] = {"edits": [{"type": "clear_tool_uses_20250919", "keep": keep}]}
        return request

    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        question = self.say([(ask.instruction, None)])
        if view is None:
            return {**self.bare(request), "max_tokens": ask.max_output, "messages": [question]}
        fork = without(
            request, "stream", "stop_sequences", "output_format", "cache_control", "context_management", "compaction",
            "mcp_servers", "container", "prefill", "fallback_credit_token", "resumption", "diagnostics",
        )  # fmt: skip
        if field(fork.get("tool_choice"), "type") in ("any", "tool"):
            del fork["tool_choice"]
        if config := fork.pop("output_config", None):
            fork.update({"output_config": rest} if (rest := without(config, "format")) else {})
        messages: list[Json] = plain(view)
        tools = list(fork.get("tools") or [])
        own = [tool for tool in tools if str(field(tool, "type") or "custom").startswith(_CLIENT_TOOLS)]
        if len(own) < len(tools):  # other tools, so no signature holds
            fork = {**fork, "tools": own} if own else without(fork, "tools", "tool_choice")
            messages = [self.edit(m, {}, True) if m["role"] == "assistant" else m for m in messages]
        self._mark_cached_end(messages, len(messages) - unsent, plain(request.get("cache_control")))
        end = len(messages)
        while end and messages[end - 1]["role"] == "system":
            end -= 1
        budget = count(fork.get("thinking"), "budget_tokens")
        fork["max_tokens"] = ask.max_output + budget
        if budget < _UNSTREAMED_OUTPUT:
            fork["max_tokens"] = min(fork["max_tokens"], max(_UNSTREAMED_OUTPUT, ask.max_output))
        return {**fork, "messages": [*messages[:end], question, *messages[end:]]}

    @staticmethod
    def _mark_cached_end(messages: list[Json], cached: int, marker: Any) -> None:
        """Move the markers of the newest messages to where the last request ended: that reads, and writes nothing."""
        for message in messages[cached:]:
            if found := _markers(blocks := blocks_in(message)):
                message["content"], marker = list(map(_unmarked, blocks)), found[0]
        if marker and cached > 0 and (blocks := blocks_in(messages[cached - 1])):
            if not _markers(blocks[-1:]) and blocks[-1]["type"] not in _THINKING:
                messages[cached - 1]["content"] = [*blocks[:-1], {**blocks[-1], "cache_control": marker}]

    def usage(self, response: Any) -> Usage | None:
        usage = field(response, "usage")
        if usage is None:
            return None
        thought = count(field(usage, "output_tokens_details"), "thinking_tokens")
        entries, server = field(usage, "iterations"), field(usage, "server_tool_use")
        if isinstance(entries, list) and (passes := [entry for entry in entries if field(entry, "type") in _PASSES]):
            usage = passes[-1]
        elif server and isinstance(uses := plain(server), dict) and any(uses.values()):
            return None  # a sum over passes, which says little of the prompt's size
        cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        prompt = count(usage, "input_tokens") + cached + written
        output = count(usage, "output_tokens")
        return Usage(prompt, cached, written, output, min(thought, output)) if prompt else None

    def reply(self, response: Json) -> Reply:
        blocks, reason = blocks_in(response), response.get("stop_reason")
        text, usage = "".join(block["text"] for block in blocks if is_text(block)), self.usage(response)
        if reason in ("max_tokens", "model_context_window_exceeded", "pause_turn", "server_timeout"):
            return Reply(text, "length", usage)
        if any(block.get("type") == "tool_use" for block in blocks):
            return Reply(text, "tool", usage)
        return Reply(text, "refusal" if reason == "refusal" else "end", usage)

    def absorb(self, seen: Json, event: Json) -> None:
        usage = field(event.get("message"), "usage") if event.get("type") == "message_start" else event.get("usage")
        if isinstance(usage, dict):
            seen.setdefault("usage", {}).update({key: value for key, value in usage.items() if value is not None})
        if event.get("error"):
            seen["error"] = event["error"]

    def define_tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def reply_of(self, call: Any) -> Json:
        return {"role": "assistant", "content": [call]}

    def answer_tool(self, call: Json, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call["id"], "content": text}

    def error_body(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _is_checkpoint(block: Json) -> bool:
    return block["type"] == "compaction" and bool(block.get("content") or block.get("encrypted_content"))
