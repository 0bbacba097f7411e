"""What stands in for a model's summary in a replay, and what asking for one would have cost."""

from collections.abc import Mapping
from typing import Any

from ebbtide.core.estimate import weigh
from ebbtide.core.events import Usage
from ebbtide.core.text import shorten
from ebbtide.levels.summary_text import SECTIONS
from ebbtide.replay.logs.recording import Json, reply_of, response
from ebbtide.replay.tape import Tape, parse

SUMMARY_TOKENS = 3_000
DRAFT_SHARE = 0.5
"""The analysis that is written first and dropped, as a share of the summary."""
NOTE = (
    f"No model was called. Up to {SUMMARY_TOKENS:,} tokens of the agent's own latest remarks stood in for each "
    "summary, billed as a real call that also writes a draft half as long."
)


def summary(tape: Tape, number: int, request: Mapping[str, Any], cached: Mapping[str, Any] | None) -> Json:
    """The response to a summary request made before a call. `cached` is the request that the cache holds, if any."""
    envelope, history = parse(tape.dialect, request)
    read = 0.0
    if cached is not None:
        held_envelope, held = parse(tape.dialect, cached)
        if held_envelope.digest == envelope.digest:
            extends = history.keys[len(held) : len(held) + 1] == held.keys[-1:]
            read = envelope.weight + held.sums[-1] * extends
    text = _text(tape, number, min(SUMMARY_TOKENS, (envelope.max_output or SUMMARY_TOKENS * 3) / 3) / tape.ratio)
    prompt, output = envelope.weight + history.sums[-1], weigh(text) * (1 + DRAFT_SHARE)
    usage = Usage(*(round(weight * tape.ratio) for weight in (prompt, read, 0, output)))
    form = tape.recording.form
    return response(form, tape.models[number], reply_of(form, text), usage)


def _text(tape: Tape, number: int, budget: float) -> str:
    remarks: list[str] = []
    for message in reversed(tape.history.messages[: tape.starts[number]]):
        for part in reversed(message.parts) if message.role == "assistant" else ():
            if part.kind == "text" and budget > 50:
                remarks.append(shorten(part.text, min(400, budget)).replace("<", "‹"))
                budget -= weigh(remarks[-1]) + 1
        if budget <= 50:
            break
    sections = [f"{position}. {title}" for position, (title, _) in enumerate(SECTIONS, 1)]
    opening = "(A stand-in: no model wrote this. The agent's latest remarks take the place of these sections.)"
    return "\n".join(["<summary>", opening, *sections, "", *reversed(remarks), "</summary>"])
