"""Anthropic Messages: reading a request, writing a reply, and a client's side of both."""

from . import anthropic_rules as rules
from .anthropic_rules import blocks_of, lifetime
from .errors import require
from .prompt import PAGE_TOKENS, canonical, digest, dump, halves, image_tokens
from .signatures import THINKING, Chain, checks_binding

MODEL = "claude-sonnet-5-6"
HISTORY = "messages"
MAX_BYTES = 32_000_000
MAX_IMAGES = 100
_STOPS = {"length": "max_tokens", "refusal": "refusal"}


def read(request, prompt, headers):
    rules.check(request, headers.get("anthropic-beta", ""))
    thinking = request.get("thinking") or {}
    drops = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior") == "drop_block"
    chain = prompt.notes["chain"] = Chain(checked=checks_binding(request["model"]), drops=drops)
    prompt.thinks = thinking.get("type") in ("enabled", "adaptive")
    prompt.max_output = request.get("max_tokens", 0)
    prompt.settings = dump([request.get("tool_choice"), thinking.get("type"), thinking.get("budget_tokens")])
    lifetimes = []

    def add(role, block):
        inner = block["content"] if block.get("type") == "tool_result" and block.get("content") else []
        markers = [*map(lifetime, blocks_of(inner)), lifetime(block)]
        lifetimes.extend(markers)
        kind, text, identity, extra = _piece(block, prompt) if role != "tools" else ("other", canonical(block), "", 0)
        role = "tool" if kind == "result" else role
        prompt.add(role, kind, text, identity=identity, extra=extra, ttl=next(filter(None, markers), None))
        if kind != "thinking":
            chain.follow(prompt.pieces[-1].key)

    for tool in request.get("tools") or []:
        prompt.tools.append(tool.get("name"))
        add("tools", tool)
    for block in blocks_of(request.get("system") or []):
        require(block["text"].strip(), "system: text content blocks must be non-empty")
        add("system", block)
    for role, block, path, latest_siblings in _shown(request["messages"]):
        if block["type"] not in THINKING or chain.accepts(block, path, latest_siblings):
            add(role, block)
    rules.check_markers(request, lifetimes)
    prompt.pieces[-1].ttl = prompt.pieces[-1].ttl or lifetime(request)


def _shown(messages):
    """The blocks from the last compaction block on: the model is shown nothing earlier."""
    latest = max((i for i, message in enumerate(messages) if message["role"] == "assistant"), default=None)
    shown = []
    for index, message in enumerate(messages):
        blocks = blocks_of(message.get("content") or [])
        siblings = sum(block["type"] in THINKING for block in blocks) if index == latest else None
        for position, block in enumerate(blocks):
            if block["type"] == "compaction" and block.get("content"):
                shown.clear()
            shown.append((message["role"], block, f"messages.{index}.content.{position}", siblings))
    return shown


def _piece(block, prompt):
    """Kind, readable text, what else tells it apart, and tokens beyond the text."""
    match block["type"]:
        case "text":
            return "text", block["text"], "", 0
        case "thinking" | "redacted_thinking":
            return "thinking", block.get("thinking", ""), block.get("signature") or block["data"], 0
        case "tool_use":
            return "call", f"{block['name']} {dump(block['input'])}", block["id"], 0
        case "tool_result":
            inner = [_piece(part, prompt) for part in blocks_of(block.get("content"))]
            identity = dump([block["tool_use_id"], bool(block.get("is_error")), [part[2] for part in inner]])
            return "result", "\n".join(part[1] for part in inner), identity, sum(part[3] for part in inner)
        case "image":
            prompt.images += 1
            data = block["source"].get("data", "")
            require(len(data) <= 10 * 2**20 * 4 / 3, "image exceeds 10 MB maximum")
            return "media", "", digest(canonical(block)), image_tokens(data, 28)
        case "document" if block["source"]["type"] not in ("text", "content"):
            return "media", "", digest(canonical(block)), PAGE_TOKENS
    return "other", canonical(block), "", 0


def respond(request, prompt, reply, usage, tag):
    content = []
    if reply.thinking is not None:
        signature = prompt.notes["chain"].sign(reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    for n in range(reply.searches):
        id, url = f"srvtoolu_{tag}{n}", f"https://example.com/{tag}/{n}"
        hit = {"type": "web_search_result", "url": url, "title": "A page", "encrypted_content": rules.seal(url)}
        content.append({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "tides"}})
        content.append({"type": "web_search_tool_result", "tool_use_id": id, "content": [hit]})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for n, call in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{tag}{n}", "name": call.name, "input": call.arguments})
    one_pass = {
        "input_tokens": usage.total - usage.read - usage.written,
        "cache_creation_input_tokens": usage.written,
        "cache_read_input_tokens": usage.read,
        "output_tokens": usage.output,
    }
    passes = reply.searches + 1
    response = {
        "id": f"msg_{tag}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": _STOPS.get(reply.stop) or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {name: tokens * passes for name, tokens in one_pass.items()},
    }
    if reply.searches:
        response["usage"]["server_tool_use"] = {"web_search_requests": reply.searches, "web_fetch_requests": 0}
        response["usage"]["iterations"] = [{"type": "message", **one_pass}] * passes
    if dropped := prompt.notes["chain"].dropped:
        response["input_transformations"] = [
            {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"} for path in dropped
        ]
    return response


def events(request, response):
    def event(type, **fields):
        return type, {"type": type, **fields}

    usage = response["usage"]
    start = {**response, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield event("message_start", message=start)
    yield event("ping")
    for index, block in enumerate(response["content"]):
        empty, deltas = _deltas(block)
        yield event("content_block_start", index=index, content_block={**block, **empty})
        for type, field, value in deltas:
            yield event("content_block_delta", index=index, delta={"type": type, field: value})
        yield event("content_block_stop", index=index)
    delta = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=delta, usage={**usage, "cache_creation_input_tokens": None})
    yield event("message_stop")


def _deltas(block):
    match block["type"]:
        case "text":
            return {"text": ""}, [("text_delta", "text", half) for half in halves(block["text"])]
        case "thinking":
            deltas = [(f"{field}_delta", field, block[field]) for field in ("thinking", "signature")]
            return {"thinking": "", "signature": ""}, deltas
        case "tool_use" | "server_tool_use":
            return {"input": {}}, [("input_json_delta", "partial_json", half) for half in halves(dump(block["input"]))]
    return {}, []


def error_events(request, body):
    yield "error", body


def counted(tokens):
    return {"input_tokens": tokens}


def opening(system, tools, thinking):
    request = {"max_tokens": 2_048, "system": system}
    if tools:
        request["tools"] = [{"name": name, "description": name, "input_schema": schema} for name, schema in tools]
    if thinking:
        manual = {"type": "enabled", "budget_tokens": 1_024}
        request["thinking"] = manual if thinking == "manual" else {"type": "adaptive"}
    return request


def user(text):
    return {"role": "user", "content": text}


def said(response):
    return [{"role": "assistant", "content": response["content"]}]


def calls(response):
    return [(b["id"], b["name"], b["input"]) for b in response["content"] if b["type"] == "tool_use"]


def results(answers):
    blocks = [{"type": "tool_result", "tool_use_id": id, "content": output} for id, _, output in answers]
    return [{"role": "user", "content": blocks}]
