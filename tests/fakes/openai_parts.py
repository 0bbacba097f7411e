"""What Chat and Responses have in common."""

import json

from .cache import IMPLICIT_TTL
from .errors import Invalid, require
from .prompt import PAGE_TOKENS, canonical, digest, dump, image_tokens


def read_tools(request, prompt, *settings):
    prompt.settings = dump([request.get(name) for name in ("parallel_tool_calls", "prompt_cache_key", *settings)])
    for tool in request.get("tools") or []:
        prompt.tools.append(tool.get("function", tool).get("name"))
        prompt.add("tools", "other", canonical(tool))


def read_content(prompt, role, content, text_type, identity=""):
    for part in [{"type": text_type, "text": content}] if isinstance(content, str) else content:
        ttl = IMPLICIT_TTL if part.get("prompt_cache_breakpoint") else None
        kind = part["type"]
        if kind in ("text", "input_text", "output_text"):
            require(kind == text_type, f"Invalid value: '{kind}'. Supported values are: '{text_type}'.")
            prompt.add(role, "result" if role == "tool" else "text", part["text"], identity=identity, ttl=ttl)
        elif kind in ("image_url", "input_image"):
            prompt.images += 1
            url = part["image_url"]["url"] if kind == "image_url" else part.get("image_url") or ""
            prompt.add(role, "media", "", identity=digest(url), extra=image_tokens(url, 32), ttl=ttl)
        elif kind in ("file", "input_file"):
            prompt.add(role, "media", "", identity=digest(canonical(part)), extra=PAGE_TOKENS, ttl=ttl)
        else:
            prompt.add(role, "other", canonical(part), ttl=ttl)


def read_call(prompt, id, call):
    if "arguments" in call:
        try:
            json.loads(call["arguments"])
        except ValueError:
            raise Invalid(f"The arguments of {id} are not valid JSON.") from None
    prompt.add("assistant", "call", f"{call['name']} {call.get('arguments', call.get('input'))}", identity=id)


def input_details(usage):
    return {"cached_tokens": usage.read, "cache_write_tokens": usage.written}
