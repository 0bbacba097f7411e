"""What Anthropic Messages refuses, but for thinking signatures."""

import re
from dataclasses import dataclass

from .errors import require
from .prompt import digest
from .signatures import THINKING, checks_binding

BINDING_BETA = "thinking-binding-controls-2026-08-01"
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_NO_SYSTEM_MESSAGES = re.compile(r"claude-sonnet-5($|-\d{8})")


@dataclass
class Run:
    """Neighbouring messages of one role, which the API merges."""

    role: str
    index: int
    blocks: list

    def of(self, *types):
        return [block for block in self.blocks if block["type"] in types]


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def is_server_result(block):
    return block["type"].endswith("_tool_result")


def check(request, betas):
    messages = request["messages"]
    require(isinstance(request.get("model"), str), "model: Field required")
    require(messages, "messages: at least one message is required")
    require(len(messages) <= 100_000, "messages: at most 100000 messages are allowed")
    for name in ("temperature", "top_p", "top_k"):
        require(name not in request, f"{name}: Extra inputs are not permitted")
    names = [tool["name"] for tool in request.get("tools") or [] if "name" in tool]
    require(len(names) == len(set(names)), "tools: Tool names must be unique.")
    for index, message in enumerate(messages):
        _check_message(message, f"messages.{index}")
    runs = _runs(messages)
    _check_roles(runs, request["model"])
    _check_pairs(runs)
    _check_server_tools(runs)
    _check_compaction(runs)
    _check_thinking(request, runs, betas)


def _runs(messages):
    runs = []
    for index, message in enumerate(messages):
        if not runs or runs[-1].role != message["role"]:
            runs.append(Run(message["role"], index, []))
        runs[-1].blocks += blocks_of(message.get("content"))
    return runs


def _check_message(message, path):
    role = message["role"]
    require(role in ("user", "assistant", "system"), f"{path}.role: Unexpected role {role!r}")
    allowed = {"role", "content", "clear_at", "output_config"} if role == "system" else {"role", "content"}
    for name in message.keys() - allowed:
        require(message[name] is None, f"{path}.{name}: Extra inputs are not permitted")
    require(message.get("content") or message.get("output_config"), f"{path}: all messages must have non-empty content")
    for position, block in enumerate(blocks_of(message.get("content") or [])):
        _check_block(block, role, f"{path}.content.{position}")


def _check_block(block, role, path):
    kind = block["type"]
    if kind == "text":
        require(block["text"], f"{path}: text content blocks must be non-empty")
        require(block["text"].strip(), f"{path}: text content blocks must contain non-whitespace text")
        require(role != "user" or not block.get("citations"), f"{path}.citations: not permitted in user text")
    elif role == "system":
        require(kind in ("tool_addition", "tool_removal"), f"{path}: `{kind}` is not permitted in a system message")
    elif kind in ("tool_use", *THINKING, *SERVER_CALLS):
        require(role == "assistant", f"{path}: `{kind}` blocks can only be in `assistant` messages")
        require(kind != "tool_use" or isinstance(block["input"], dict), f"{path}.input: should be a dictionary")
        require(kind not in THINKING or not block.get("cache_control"), f"{path}.cache_control: not permitted")
    elif kind in ("tool_result", "document", "image"):
        require(role == "user", f"{path}: `{kind}` blocks can only be in `user` messages")
        if isinstance(block.get("content"), list):
            for position, inner in enumerate(block["content"]):
                _check_block(inner, role, f"{path}.content.{position}")
    else:
        require(kind not in ("tool_addition", "tool_removal"), f"{path}: `{kind}` belongs in a system message")


def _check_roles(runs, model):
    first = runs[0]
    opens_compacted = first.blocks and first.blocks[0]["type"] == "compaction"
    require(first.role == "user" or opens_compacted, 'messages: first message must use the "user" role')
    last = runs[-1]
    if last.role == "assistant":
        end = last.blocks[-1]
        resumes = end["type"] in (*SERVER_CALLS, "compaction") or is_server_result(end)
        require(resumes, "This model does not support assistant message prefill.")
    for before, run, after in zip(runs, runs[1:], [*runs[2:], None], strict=False):
        if run.role == "system":
            path = f"messages.{run.index}"
            require(not _NO_SYSTEM_MESSAGES.search(model), f"{path}: role 'system' is not supported on this model")
            require(
                before.role == "user" or is_server_result(before.blocks[-1]),
                f"{path}: role 'system' must follow a 'user' message or a server tool result",
            )
            require(
                after is None or after.role == "assistant",
                f"{path}: role 'system' must precede an 'assistant' message or end the array",
            )


def _check_pairs(runs):
    seen, waiting, running = set(), {}, {}
    for run in runs:
        path = f"messages.{run.index}"
        results = run.of("tool_result")
        for result in results:
            call = waiting.pop(result["tool_use_id"], None) or running.pop(result["tool_use_id"], None)
            require(call, f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {result['tool_use_id']}.")
            if result.get("status") == "running":
                running[call["id"]] = call
            require(call.get("toolset_name") == result.get("toolset_name"), f"{path}: `toolset_name` must match")
            if (call.get("caller") or {}).get("type", "direct") != "direct":
                only_text = all(block["type"] == "text" for block in blocks_of(result.get("content")))
                require(only_text, f"{path}: results of programmatic calls must be text")
                require(run is not runs[-1] or results == run.blocks, f"{path}: only `tool_result` blocks may follow")
        require(
            not waiting and run.blocks[: len(results)] == results,
            f"{path}: `tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(waiting)}.",
        )
        for call in run.of("tool_use"):
            require(call["id"] not in seen, f"{path}: `tool_use` ids must be unique")
            seen.add(call["id"])
            waiting[call["id"]] = call
    require(not waiting, f"`tool_use` ids were found without `tool_result` blocks: {', '.join(waiting)}.")


def seal(url):
    """The `encrypted_content` of a search result."""
    return f"sealed.{digest(url)}"


def _check_server_tools(runs):
    pending = set()
    for run in runs:
        path = f"messages.{run.index}"
        if pending and run.role == "user":
            require(run.of("tool_result") == run.blocks, f"{path}: a server tool use was found without its result")
        for block in run.blocks:
            if block["type"] in SERVER_CALLS:
                pending.add(block["id"])
            elif is_server_result(block):
                require(block["tool_use_id"] in pending, f"{path}: unexpected `tool_use_id` in `{block['type']}`")
                pending.remove(block["tool_use_id"])
                if block["type"] == "web_search_tool_result":
                    require(not isinstance(block["content"], str), f"{path}: content should be a valid list")
                    for hit in block["content"] if isinstance(block["content"], list) else []:
                        intact = hit.get("encrypted_content") == seal(hit.get("url", ""))
                        require(intact, f"{path}: Invalid `encrypted_content` in `search_result` block")


def sign_compaction(content):
    return f"compacted.{digest(content)}"


def _check_compaction(runs):
    for run in runs:
        for block in run.of("compaction"):
            path = f"messages.{run.index}"
            require(block.get("content") != "", f"{path}: compaction content must not be empty")
            if block.get("signature"):
                require(block is runs[0].blocks[0], f"{path}: a signed `compaction` block must come first, once")
                require(block["signature"] == sign_compaction(block["content"]), f"{path}: Invalid `signature`")


def _check_thinking(request, runs, betas):
    thinking = request.get("thinking") or {}
    if thinking.get("block_binding"):
        require(BINDING_BETA in betas, "thinking.block_binding: Extra inputs are not permitted")
        allowed = thinking["type"] == "adaptive" or not checks_binding(request["model"])
        require(allowed, "thinking.block_binding: requires `type: adaptive` on this model")
    if thinking.get("type") != "enabled":
        return
    budget = thinking["budget_tokens"]
    require(request.get("max_tokens", budget + 1) > budget, "`max_tokens` must be greater than `budget_tokens`.")
    forced = (request.get("tool_choice") or {}).get("type") in ("any", "tool")
    require(not forced, "Thinking may not be enabled when tool_choice forces tool use.")
    opener = None
    for run in runs:
        if run.role == "user" and run.of("tool_result") != run.blocks:
            opener = None
        elif run.role == "assistant":
            opener = opener or run
    if opener:
        found = next((block["type"] for block in opener.blocks if block["type"] != "compaction"), "thinking")
        require(
            found in THINKING,
            f"messages.{opener.index}.content.0.type: Expected `thinking` or `redacted_thinking`, but found `{found}`. "
            "When `thinking` is enabled, a final `assistant` message must start with a thinking block.",
        )


def check_markers(request, lifetimes):
    """`lifetimes` are those of the explicit markers, in prompt order, with None for each unmarked block."""
    marked = [ttl for ttl in lifetimes if ttl]
    if automatic := lifetime(request):
        require(lifetimes[-1] in (None, automatic), "cache_control: the top-level ttl differs from the last block's")
        marked += [] if lifetimes[-1] else [automatic]
    require(len(marked) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}.")
    require(marked == sorted(marked, reverse=True), "a ttl='1h' cache_control block must not come after a ttl='5m' one")


def lifetime(block):
    marker = block.get("cache_control")
    return {"5m": 300, "1h": 3_600}[marker.get("ttl") or "5m"] if marker else None
