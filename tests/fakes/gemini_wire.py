"""Gemini generateContent: its rules, reading a request, writing a reply, and a client's side of both."""

import base64
import re

from .errors import require
from .prompt import canonical, digest, dump

MODEL = "gemini-3-pro-preview"
HISTORY = "contents"
MAX_BYTES = 100_000_000
MAX_IMAGES = 3_600
_SKIP = "skip_thought_signature_validator"
_PLACEHOLDERS = (_SKIP, base64.b64encode(_SKIP.encode()).decode())
_STOPS = {"length": "MAX_TOKENS", "refusal": "SAFETY"}


def _camel(value):
    """The API takes each field in either spelling."""
    return {re.sub(r"_(.)", lambda m: m[1].upper(), k) if "_" in k else k: v for k, v in value.items() if v is not None}


def read(request, prompt, headers):
    request = _camel(request)
    require(request["contents"], "contents is not specified")
    config = _camel(request.get("generationConfig", {}))
    prompt.thinks = bool(_camel(config.get("thinkingConfig", {})).get("includeThoughts"))
    prompt.max_output = config.get("maxOutputTokens", 0)
    for tool in request.get("tools", []):
        prompt.tools += [function["name"] for function in _camel(tool).get("functionDeclarations", [])]
        prompt.add("tools", "other", canonical(tool))
    for part in request.get("systemInstruction", {}).get("parts", []):
        prompt.add("system", "text", part["text"])
    turns = [(turn.get("role") or "user", [_camel(part) for part in turn["parts"]]) for turn in request["contents"]]
    turns = _with_streamed_replies_joined(turns)
    _check_turns(turns)
    if not re.search(r"gemini-[12]", request.get("model", MODEL)):
        _check_signatures(turns)
    for role, parts in turns:
        for part in parts:
            _read_part(prompt, "assistant" if role == "model" else "user", part)


def _with_streamed_replies_joined(turns):
    """Google's client keeps each chunk of a stream as a turn of its own."""
    joined = []
    for role, parts in turns:
        if parts and role == "model" and joined and joined[-1][0] == "model":
            parts = joined.pop()[1] + parts
        joined.append((role, parts))
    return joined


def _names(parts, field):
    return sorted(part[field]["name"] for part in parts if field in part)


def _check_turns(turns):
    previous, waiting = None, []
    for index, (role, parts) in enumerate(turns):
        require(role in ("user", "model"), "Please use a valid role: user, model.")
        require(parts, f"contents[{index}].parts: contents.parts must not be empty.")
        for part in parts:
            require(part not in ({}, {"text": ""}), f"contents[{index}]: required oneof field 'data' must be set")
        called, answered = _names(parts, "functionCall"), _names(parts, "functionResponse")
        require(
            not called or (role, previous) == ("model", "user"),
            "Please ensure that function call turn comes immediately after a user turn or after a function "
            "response turn.",
        )
        require(
            not answered or (waiting and role == "user"),
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
        require(
            answered == waiting,
            "Please ensure that the number of function response parts is equal to the number of function call parts.",
        )
        previous, waiting = role, called
    require(previous == "user", "Please ensure that the request ends with a user role or a function response.")


def _check_signatures(turns):
    asked = [i for i, (role, parts) in enumerate(turns) if role == "user" and not _names(parts, "functionResponse")]
    for index, (_, parts) in enumerate(turns):
        called = [part for part in parts if "functionCall" in part]
        if called and index > max(asked, default=-1):
            require(
                "thoughtSignature" in called[0], f"Function call in contents[{index}] is missing a thought_signature."
            )
        for part in parts:
            signature = part.get("thoughtSignature", _SKIP)
            require(
                signature in _PLACEHOLDERS or signature == sign(part, signature[:16]), "Corrupted thought signature."
            )


def sign(part, nonce):
    """Hexadecimal, which is also base64 that any client will decode and encode back to itself."""
    return nonce + digest(nonce, part.get("functionCall", {}).get("name", ""))


def _read_part(prompt, role, part):
    signature = part.get("thoughtSignature", "")
    if "text" in part:
        prompt.add(role, "thinking" if part.get("thought") else "text", part["text"], identity=signature)
    elif call := part.get("functionCall"):
        prompt.add(role, "call", f"{call['name']} {dump(call.get('args', {}))}", identity=signature)
    elif result := part.get("functionResponse"):
        require(isinstance(result["response"], dict), "function_response.response: expected an object")
        text = "\n".join(value if isinstance(value, str) else dump(value) for value in result["response"].values())
        media = len(result.get("parts") or [])
        prompt.images += media
        prompt.add("tool", "result", text, identity=dump([result["name"], result.get("id")]), extra=1_120 * media)
    elif "inlineData" in part or "fileData" in part:
        prompt.images += 1
        prompt.add(role, "media", "", identity=digest(canonical(part)), extra=1_120)
    else:
        prompt.add(role, "other", canonical(part))


def respond(request, prompt, reply, usage, tag):
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    for n, call in enumerate(reply.calls):
        part = {"functionCall": {"id": f"call_{tag}{n}", "name": call.name, "args": call.arguments}}
        parts.append(part | ({"thoughtSignature": sign(part, digest(tag))} if n == 0 else {}))
    content = {"role": "model", "parts": parts}
    return {
        "candidates": [{"content": content, "finishReason": _STOPS.get(reply.stop, "STOP"), "index": 0}],
        "usageMetadata": {
            "promptTokenCount": usage.total,
            "cachedContentTokenCount": usage.read,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.total + usage.output,
        },
        "modelVersion": request.get("model", MODEL),
        "responseId": tag,
    }


def events(request, response):
    candidate = response["candidates"][0]
    parts = candidate["content"]["parts"]
    for part in parts[:-1]:
        partial = {"content": {"role": "model", "parts": [part]}, "index": 0}
        yield None, {"candidates": [partial], "modelVersion": response["modelVersion"]}
    yield None, {**response, "candidates": [{**candidate, "content": {"role": "model", "parts": parts[-1:]}}]}


def error_events(request, body):
    yield None, body


def counted(tokens):
    return {"totalTokens": tokens}


def opening(system, tools, thinking):
    request = {"systemInstruction": {"parts": [{"text": system}]}}
    if tools:
        functions = [{"name": name, "description": name, "parameters": schema} for name, schema in tools]
        request["tools"] = [{"functionDeclarations": functions}]
    return request | ({"generationConfig": {"thinkingConfig": {"includeThoughts": True}}} if thinking else {})


def user(text):
    return {"role": "user", "parts": [{"text": text}]}


def said(response):
    return [response["candidates"][0]["content"]]


def calls(response):
    found = [part["functionCall"] for part in said(response)[0]["parts"] if part.get("functionCall")]
    return [(call["id"], call["name"], call["args"]) for call in found]


def results(answers):
    parts = [{"functionResponse": {"id": id, "name": name, "response": {"output": out}}} for id, name, out in answers]
    return [{"role": "user", "parts": parts}]
