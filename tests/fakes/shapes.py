"""The less common things that a host puts in a history, in each dialect."""

import base64
import json
import struct

from .provider import WIRES

PDF = base64.b64encode(b"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF").decode()


def png(width=280, height=280, padding=b""):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII5B", 13, b"IHDR", width, height, 8, 2, 0, 0, 0)
    return base64.b64encode(header + padding).decode()


def text_block(dialect, text):
    if dialect == "gemini":
        return {"text": text}
    return {"type": "input_text" if dialect == "responses" else "text", "text": text}


def image_block(dialect, data):
    url = f"data:image/png;base64,{data}"
    return {
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
        "gemini": {"inlineData": {"mimeType": "image/png", "data": data}},
    }[dialect]


def pdf_block(dialect):
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}
    return {
        "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
        "chat": {"type": "file", "file": file},
        "responses": {"type": "input_file", **file},
        "gemini": {"inlineData": {"mimeType": "application/pdf", "data": PDF}},
    }[dialect]


def unknown_block(dialect, label):
    return {"hologram": {"label": label}} if dialect == "gemini" else {"type": "hologram", "label": label}


def user_blocks(dialect, *blocks):
    return {"role": "user", "parts" if dialect == "gemini" else "content": list(blocks)}


def lasting_message(dialect, label):
    """Protocol state that has to outlive any fold. Gemini has none."""
    return {
        "anthropic": {"role": "system", "content": [{"type": "text", "text": label}]},
        "chat": {"role": "developer", "content": label},
        "responses": {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": label}]},
    }.get(dialect)


def results(dialect, answers):
    """Messages for answers of (id, name, text, shape). Shapes that a dialect lacks fall back to a string."""
    messages = WIRES[dialect].results([answer[:3] for answer in answers])
    holders = messages if dialect in ("chat", "responses") else messages[0].get("content") or messages[0]["parts"]
    field = "output" if dialect == "responses" else "content"
    for holder, (id, _, text, shape) in zip(holders, answers, strict=True):
        image = image_block(dialect, png(padding=id.encode()))
        if dialect == "gemini":
            holder["functionResponse"] |= {
                "blocks": {"response": {"stdout": text, "code": 0}},
                "failed": {"response": {"error": text}},
                "image": {"parts": [image]},
            }.get(shape, {})
        elif shape == "blocks":
            holder[field] = [text_block(dialect, text), text_block(dialect, "That is all.")]
        elif shape == "image" and dialect != "chat":
            holder[field] = [text_block(dialect, text), image]
        elif shape == "failed" and dialect == "anthropic":
            holder["is_error"] = True
    return messages


def specialise(dialect, said, results, ids):
    """Turn the calls with these ids, and their results, into the dialect's less common kind, in place."""
    if dialect == "chat":
        for call in said[0].get("tool_calls", []):
            if call["id"] in ids:
                function = call.pop("function")
                call |= {"type": "custom", "custom": {"name": function["name"], "input": _free_text(function)}}
    elif dialect == "responses":
        outputs = {output["call_id"]: output for output in results}
        for position, call in enumerate(item for item in said if item.get("call_id") in ids):
            text, output = _free_text(call), outputs[call["call_id"]]
            del call["arguments"]
            if position % 2 or call["name"] == "grep":
                call |= {"type": "custom_tool_call", "input": text}
                output["type"] = "custom_tool_call_output"
            else:
                del call["name"]
                call |= {"type": "shell_call", "action": {"commands": [text]}}
                streams = {"stdout": output["output"], "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
                output |= {"type": "shell_call_output", "output": [streams]}


def _free_text(call):
    return "\n".join(map(str, json.loads(call["arguments"]).values()))
