"""OpenAI Responses. Each input item is one message."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from ebbtide.core.conversation import Envelope, Message, Part, call_part, result_part
from ebbtide.core.effects import Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.notices import SYSTEM_NOTE
from ebbtide.dialects import media
from ebbtide.dialects.base import Request, arguments_of, fixed_part, is_text, result_of, without
from ebbtide.dialects.openai import CACHE_KEYS, SYSTEM_ROLES, OpenAIDialect
from ebbtide.dialects.plain import Json, count, essence, field, plain
from ebbtide.dialects.shape import record, records, string
from ebbtide.policy import Policy

_STATE = {"additional_tools", "configuration_update", "mcp_list_tools", "compaction"}
_INPUTS = {"compaction_trigger", "current_time_reminder", "reasoning_deadline"}
_TEXT_OUTPUTS = {
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
}
_SERVER_OUTPUTS = {"clock_call_output", "program_output"}
_CLIENT_TOOLS = {"function", "custom", "namespace", "local_shell", "apply_patch", "computer", "computer_use_preview"}
_HOUSEKEEPING = ("type", "id", "call_id", "status", "name", "caller")


class Responses(OpenAIDialect):
    name = "responses"
    list_key = "input"
    envelope_keys = ("model", "instructions", "tools", "max_output_tokens", *CACHE_KEYS)
    text_type = "input_text"
    usage_names = ("input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details")

    def split(self, request: Request) -> tuple[list[Any], list[Any]]:
        if isinstance(text := request.get("input"), str):
            return [], [{"role": "user", "content": text}]
        return super().split(request)

    def is_delta(self, request: Request) -> bool:
        return bool(request.get("previous_response_id") or request.get("conversation"))

    def asks_provider_to_compact(self, request: Request) -> bool:
        return any(field(plain(item), "type") == "compaction_trigger" for item in self.split(request)[1][-1:])

    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        # Codex declares its tools in an `additional_tools` item at the start of the input.
        tools = [tool for holder in (fields, *lead) for tool in records(holder, "tools")]
        members = [member for tool in tools for member in records(tool, "tools") or (tool,)]
        named = {string(tool.get("name") or tool.get("type")): string(tool.get("description")) for tool in members}
        return Envelope(
            model=string(fields.get("model")),
            **fixed_part([fields.get("instructions"), *map(self.blocks, lead)], tools),
            tools=named,
            max_output=count(fields, "max_output_tokens"),
            **self.caching(fields, lead, tools),
        )

    def read(self, message: Json) -> Message:
        kind = string(record(message).get("type")) or (
            "message" if "role" in message or "id" not in message else "item_reference"
        )
        if kind == "message":
            role = message["role"]
            parts, markers = tuple(self.content_parts(message)), self.markers(message.get("content"))
            if role in SYSTEM_ROLES:
                return Message("system", parts, "state", markers)
            if role not in ("user", "assistant"):
                raise ValueError(f"unknown role {role!r}")
            return Message(role, parts, "", markers)
        if kind == "reasoning":
            blocks = (*records(message, "summary"), *records(message, "content"))
            text, sealed = "\n".join(string(b.get("text")) for b in blocks), string(message.get("encrypted_content"))
            weight = max(weigh(text), (len(sealed) - 800) / media.SEALED_CHARS_PER_TOKEN) + 8
            return Message("assistant", (Part("thinking", weight, text, string(message.get("id"))),))
        id = string(message.get("call_id") or message.get("approval_request_id"))
        if kind.endswith(("_output", "_response")):
            result = self._result(kind, id or string(message.get("id")), message)
            # What the server ran stands inside one reply, whose reasoning covers the items after it too.
            if kind in _SERVER_OUTPUTS or message.get("execution") == "server":
                return Message("assistant", (result,))
            return Message("user", (result,), "", self.markers(message.get("output")))
        if kind == "mcp_call" and id:  # it names the request that was approved
            return Message("assistant", (self._result(kind, id, message),))
        if kind == "mcp_approval_request" or (message.get("call_id") and kind not in _STATE):
            return Message("assistant", (self._call(kind, id or string(message["id"]), message),))
        part = media.attachment(without(message, "status"), fixed=True)
        if kind in _STATE:
            return Message("system", (part,), "state")
        return Message("user" if kind in _INPUTS else "assistant", (part,))

    @staticmethod
    def _call(kind: str, id: str, item: Json) -> Part:
        if kind == "function_call":
            arguments = arguments_of(item.get("arguments"))
        elif isinstance(item.get("action"), dict):
            arguments = essence(item["action"])
        else:
            arguments = essence(without(item, *_HOUSEKEEPING))
        return call_part(id, string(item.get("name")) or kind.removesuffix("_call"), arguments, kind == "program")

    @staticmethod
    def _result(kind: str, id: str, item: Json) -> Part:
        output = item.get("output")
        if kind in _TEXT_OUTPUTS:
            return result_of(id, output, item.get("status") == "failed")
        if kind == "shell_call_output" and (output := records(item, "output")):
            text = "\n".join(filter(None, (string(run.get(key)) for run in output for key in ("stdout", "stderr"))))
            return result_part(id, text, any(field(run.get("outcome"), "exit_code") != 0 for run in output))
        return structs.replace(media.attachment(without(item, "id", "status"), fixed=True), kind="result", id=id)

    def edit(self, message: Any, texts: Mapping[int, str], drop_thinking: bool) -> Json:
        copy: Json = plain(message)
        if not texts:
            return copy
        if copy.get("type") == "shell_call_output":
            copy["output"] = [{**copy["output"][-1], "stdout": texts[0], "stderr": ""}]
        elif copy.get("type") in _TEXT_OUTPUTS:
            copy["output"] = self.replaced_output(copy.get("output"), texts[0])
        else:
            copy["content"] = self.replaced(copy["content"], dict(texts))
        return copy

    def adorn(self, request: Json, policy: Policy) -> Json:
        return {**request, "instructions": f"{request.get('instructions') or ''}\n\n{SYSTEM_NOTE}".lstrip()}

    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        fork = self.bare(request)
        if view is not None:
            fork = self.fork(request, "background", "background_options", "context_management", "text", "text_format")
            if text := without(request.get("text") or {}, "format"):
                fork["text"] = text
            if field(options := fork.get("prompt_cache_options"), "prewarm"):
                fork["prompt_cache_options"] = without(plain(options), "prewarm")
            if fork.get("tools"):
                fork["tools"] = list(filter(_is_harmless, fork["tools"]))
        return {
            **fork,
            "max_output_tokens": ask.max_output,
            "input": [*(view or ()), self.say([(ask.instruction, None)])],
        }

    def reply(self, response: Json) -> Reply:
        items, usage = response["output"], self.usage(response)
        blocks = [block for item in items if item.get("type") == "message" for block in self.blocks(item)]
        text = "".join(block["text"] for block in blocks if is_text(block))
        if any(item.get("call_id") for item in items):
            return Reply(text, "tool", usage)
        if any(block.get("type") == "refusal" for block in blocks):
            return Reply(text, "refusal", usage)
        return Reply(text, "end" if response.get("status") in (None, "completed") else "length", usage)

    def absorb(self, seen: Json, event: Json) -> None:
        if event.get("type") == "error":
            seen["error"] = event.get("error") or event
        elif isinstance(response := event.get("response"), dict):
            super().absorb(seen, response)

    def define_tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def answer_tool(self, call: Json, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call["call_id"], "output": text}


def _is_harmless(tool: Any) -> bool:
    """Whether a summariser may keep this tool: by calling it, it can make the server do nothing."""
    kind = field(tool, "type")
    if kind == "shell":
        return field(field(tool, "environment"), "type") in (None, "local")
    return kind in _CLIENT_TOOLS or kind in ("tool_search", "clock")
