"""OpenAI Responses: its rules, reading a request, writing a reply, and a client's side of both."""

import itertools
import json
import re

from .errors import require
from .openai_parts import input_details, read_call, read_content, read_tools
from .prompt import canonical, digest, dump, halves

MODEL = "gpt-5.6"
HISTORY = "input"
MAX_BYTES = 512_000_000
MAX_IMAGES = 1_500
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_OUTPUT_OF = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "shell_call": "shell_call_output",
    "local_shell_call": "local_shell_call_output",
    "apply_patch_call": "apply_patch_call_output",
    "computer_call": "computer_call_output",
    "program": "program_output",
}
# An item that came out of reasoning names that reasoning in its id, so checking needs no state.
_REASONED = re.compile(r"[a-z]+_([0-9a-f]+)r\d+")


def read(request, prompt, headers):
    require(isinstance(request.get("model"), str), "Missing required parameter: 'model'.")
    require(request["input"], "Missing required parameter: 'input'.")
    items = [user(request["input"])] if isinstance(request["input"], str) else request["input"]
    if not (request.get("previous_response_id") or request.get("conversation")):
        _check_pairs(items)
    _check_reasoning(items, stored=request.get("store") is not False)
    prompt.thinks = (request.get("reasoning") or {}).get("effort") not in (None, "none")
    prompt.max_output = request.get("max_output_tokens") or 0
    read_tools(request, prompt, "reasoning", "text")
    if request.get("instructions"):
        prompt.add("system", "text", request["instructions"])
    for item in items:
        match item.get("type") or "message":
            case "message":
                role = _ROLES[item["role"]]
                text_type = "output_text" if role == "assistant" else "input_text"
                read_content(prompt, role, item["content"], text_type, item.get("phase") or "")
            case "function_call" | "custom_tool_call":
                read_call(prompt, item["call_id"], item)
            case "function_call_output" | "custom_tool_call_output":
                read_content(prompt, "tool", item["output"], "input_text", item["call_id"])
            case "shell_call":
                prompt.add("assistant", "call", "\n".join(item["action"]["commands"]), identity=item["call_id"])
            case "shell_call_output":
                text = "\n".join(run["stdout"] + run["stderr"] for run in item["output"])
                prompt.add("tool", "result", text, identity=item["call_id"])
            case "reasoning":
                prompt.add("assistant", "thinking", "".join(p["text"] for p in item["summary"]), identity=item["id"])
            case kind:
                role = "tool" if kind.endswith("_output") else "assistant" if kind.endswith("_call") else "system"
                prompt.add(role, "other", canonical(item))


def _check_pairs(items):
    waiting = {}
    for item in items:
        kind = item.get("type")
        if kind in _OUTPUT_OF:
            waiting[item["call_id"]] = _OUTPUT_OF[kind]
        elif kind in _OUTPUT_OF.values():
            id = item.get("call_id") or item["id"]
            require(waiting.pop(id, None) == kind, f"No tool call found for function call output with call_id {id}.")
            require(kind != "shell_call_output" or isinstance(item["output"], list), "'output': expected an array.")
            require(kind != "computer_call_output" or isinstance(item["output"], dict), "'output': expected an object.")
    require(not waiting, f"No tool output found for function call {', '.join(waiting)}.")


def _check_reasoning(items, stored):
    seen = set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        id = item.get("id") or ""
        require(not id or id not in seen, f"Duplicate item found with id {id}.")
        seen.add(id)
        if item.get("type") == "reasoning":
            sealed = item.get("encrypted_content")
            require(sealed or stored, f"Item with id '{id}' not found. Items are not persisted when `store` is false.")
            require(sealed in (None, seal(id)), f"The encrypted content for item {id} could not be verified.")
            produced = following.get("role") == "assistant" or (following.get("type") or "").endswith("_call")
            origin = _REASONED.fullmatch(following.get("id") or "")
            require(
                produced and (not origin or id == f"rs_{origin[1]}"),
                f"Item '{id}' of type 'reasoning' was provided without its required following item.",
            )
        elif origin := _REASONED.fullmatch(id):
            require(
                f"rs_{origin[1]}" in seen,
                f"Item '{id}' of type '{item.get('type')}' was provided without its required 'reasoning' item.",
            )


def seal(id):
    return f"gAAAA{digest(id)}"


def respond(request, prompt, reply, usage, tag):
    output = []

    def add(prefix, type, **fields):
        id = f"{prefix}_{tag}{'n' if reply.thinking is None else 'r'}{len(output)}"
        output.append({"id": id, "type": type, "status": "completed", **fields})

    if reply.thinking is not None:
        id, summary = f"rs_{tag}", [{"type": "summary_text", "text": reply.thinking}]
        output.append({"id": id, "type": "reasoning", "summary": summary, "encrypted_content": seal(id)})
    for _ in range(reply.searches):
        add("ws", "web_search_call", action={"type": "search", "query": "tides"})
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        part = {"type": "refusal", "refusal": reply.text} if reply.stop == "refusal" else part
        add("msg", "message", role="assistant", content=[part], phase="commentary" if reply.calls else "final_answer")
    for n, call in enumerate(reply.calls):
        if isinstance(call.arguments, str):  # a freeform tool
            add("ctc", "custom_tool_call", call_id=f"call_{tag}{n}", name=call.name, input=call.arguments)
        else:
            add("fc", "function_call", call_id=f"call_{tag}{n}", name=call.name, arguments=dump(call.arguments))
    capped = reply.stop == "length"
    return _envelope(request, tag) | {
        "status": "incomplete" if capped else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if capped else None,
        "output": output,
        "usage": {
            "input_tokens": usage.total,
            "input_tokens_details": input_details(usage),
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": prompt.count(reply.thinking or "")},
            "total_tokens": usage.total + usage.output,
        },
    }


def _envelope(request, tag):
    return {
        "id": f"resp_{tag}",
        "object": "response",
        "created_at": 1,
        "model": request["model"],
        "status": "in_progress",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _numbered(events):
    for number, (type, fields) in zip(itertools.count(), events):
        yield f"response.{type}", {"type": f"response.{type}", "sequence_number": number, **fields}


def events(request, response):
    started = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    items = (event for index, item in enumerate(response["output"]) for event in _item_events(index, item))
    return _numbered([("created", started), *items, (response["status"], {"response": response})])


def _item_events(index, item):
    at = {"output_index": index, "item_id": item["id"]}
    empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
    yield "output_item.added", {"output_index": index, "item": item | empty}
    if item["type"] == "function_call":
        for half in halves(item["arguments"]):
            yield "function_call_arguments.delta", {**at, "delta": half}
        yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "message":
        part, at = item["content"][0], {**at, "content_index": 0}
        field = "text" if "text" in part else "refusal"
        yield "content_part.added", {**at, "part": {**part, field: ""}}
        for half in halves(part[field]):
            yield f"{part['type']}.delta", {**at, "delta": half, "logprobs": []}
        yield f"{part['type']}.done", {**at, field: part[field], "logprobs": []}
        yield "content_part.done", {**at, "part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def error_events(request, body):
    started = _envelope(request, "failed")
    error = {"code": body["error"]["code"], "message": body["error"]["message"]}
    failed = {**started, "status": "failed", "error": error}
    return _numbered([("created", {"response": started}), ("failed", {"response": failed})])


def counted(tokens):
    return {"object": "response.input_tokens", "input_tokens": tokens}


def opening(system, tools, thinking):
    request = {"instructions": system, "store": False}
    if tools:
        request["tools"] = [
            {"type": "function", "name": name, "description": name, "parameters": schema} for name, schema in tools
        ]
    return request | ({"reasoning": {"effort": "medium"}} if thinking else {})


def user(text):
    return {"role": "user", "content": text}


def said(response):
    return response["output"]


def calls(response):
    found = [item for item in response["output"] if item["type"] == "function_call"]
    return [(call["call_id"], call["name"], json.loads(call["arguments"])) for call in found]


def results(answers):
    return [{"type": "function_call_output", "call_id": id, "output": output} for id, _, output in answers]
