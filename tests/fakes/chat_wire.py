"""OpenAI Chat Completions: its rules, reading a request, writing a reply, and a client's side of both."""

import json

from .errors import require
from .openai_parts import input_details, read_call, read_content, read_tools
from .prompt import dump, halves

MODEL = "gpt-5.6"
HISTORY = "messages"
MAX_BYTES = 512_000_000
MAX_IMAGES = 1_500
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_STOPS = {"length": "length", "refusal": "content_filter"}


def read(request, prompt, headers):
    require(request["messages"], "Invalid 'messages': empty array.")
    require(request.get("stream") or not request.get("stream_options"), "'stream_options' needs 'stream' enabled.")
    require(request.get("tools") or not request.get("tool_choice"), "'tool_choice' is only allowed with 'tools'.")
    prompt.thinks = request["model"].startswith("deepseek")
    prompt.max_output = request.get("max_completion_tokens") or request.get("max_tokens") or 0
    read_tools(request, prompt, "reasoning_effort", "response_format")
    waiting = set()
    for index, message in enumerate(request["messages"]):
        role, content, calls = _ROLES[message["role"]], message.get("content"), message.get("tool_calls")
        if role == "tool":
            require(
                message["tool_call_id"] in waiting,
                "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.",
            )
            waiting.remove(message["tool_call_id"])
            only_text = isinstance(content, str) or all(part["type"] == "text" for part in content or [])
            require(only_text, f"Invalid 'messages[{index}].content': tool messages hold only text.")
        else:
            _require_answered(waiting)
        require(content is not None or calls or message.get("refusal"), f"'messages[{index}].content' is required.")
        require(content != [] and calls != [], f"Invalid 'messages[{index}]': empty array.")
        if reasoning := message.get("reasoning_content"):
            prompt.add(role, "thinking", reasoning)
        require(
            not (calls and prompt.thinks) or reasoning is not None,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )
        if content is not None:
            read_content(prompt, role, content, "text", message.get("tool_call_id") or "")
        for call in calls or []:
            waiting.add(call["id"])
            read_call(prompt, call["id"], call[call["type"]])
    _require_answered(waiting)


def _require_answered(waiting):
    require(
        not waiting,
        "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
        f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(sorted(waiting))}",
    )


def respond(request, prompt, reply, usage, tag):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.stop == "refusal":
        message = {"role": "assistant", "content": None, "refusal": reply.text}
    if reply.thinking is not None:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {"id": f"call_{tag}{n}", "type": "function", "function": {"name": c.name, "arguments": dump(c.arguments)}}
            for n, c in enumerate(reply.calls)
        ]
    finish = _STOPS.get(reply.stop) or ("tool_calls" if reply.calls else "stop")
    return {
        "id": f"chatcmpl-{tag}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
        "usage": {
            "prompt_tokens": usage.total,
            "completion_tokens": usage.output,
            "total_tokens": usage.total + usage.output,
            "prompt_tokens_details": input_details(usage),
        },
    }


def events(request, response):
    base = {**response, "object": "chat.completion.chunk", "usage": None}

    def chunk(finish=None, **delta):
        return None, {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    choice = response["choices"][0]
    yield chunk(role="assistant")
    for field in ("reasoning_content", "content", "refusal"):
        for half in halves(choice["message"].get(field) or ""):
            yield chunk(**{field: half})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for half in halves(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk(choice["finish_reason"])
    if (request.get("stream_options") or {}).get("include_usage"):
        yield None, {**base, "choices": [], "usage": response["usage"]}
    yield None, "[DONE]"


def error_events(request, body):
    yield None, body


def opening(system, tools, thinking):
    request = {"messages": [{"role": "system", "content": system}]}
    if tools:
        request["tools"] = [
            {"type": "function", "function": {"name": name, "description": name, "parameters": schema}}
            for name, schema in tools
        ]
    return request | ({"model": "deepseek-reasoner"} if thinking else {})


def user(text):
    return {"role": "user", "content": text}


def said(response):
    return [response["choices"][0]["message"]]


def calls(response):
    found = response["choices"][0]["message"].get("tool_calls") or []
    return [(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])) for call in found]


def results(answers):
    return [{"role": "tool", "tool_call_id": id, "content": output} for id, _, output in answers]
