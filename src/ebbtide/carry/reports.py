"""Results that cannot be had again by reading a file: sub-agents' reports, and records from other systems."""

import re
from itertools import islice
from math import sqrt

from ebbtide.carry.ledger import Step
from ebbtide.carry.scene import Scene
from ebbtide.core.conversation import as_text
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line, shorten
from ebbtide.core.toolbox import command_of

_QUOTED_WORD = re.compile(r'"([\w.@/+-]+)"')
_CD = re.compile(r"\Acd \S+ && ")
_SHOWS_RECORD = re.compile(r"(?!git )[\w-]+ (?:\w+ )?(?:show|view|describe) ")
"""A ticket, a pull request or a resource, through its command line."""
MAX_STEPS = 300
SHORT_CHARS = 120
"""The trail holds results up to this length whole."""


def flat(text: str) -> str:
    """JSON without the quotes that a reader does not need, at about two thirds of the tokens."""
    return _QUOTED_WORD.sub(r"\1", text).replace(": ", ":") if text[:1] in ("{", "[") else text


def reports(scene: Scene, budget: float, horizon: float) -> str:
    """The latest result of each distinct call, the new and the short first. Those older than `horizon` rounds go."""
    latest: dict[str, Step] = {}
    for step in islice(reversed(scene.ledger.steps), MAX_STEPS):
        if scene.age(step.index) > horizon:
            break
        if len(step.result.text) > SHORT_CHARS and not scene.visible(step.end()) and (call := _record_of(step)):
            latest.setdefault(call, step)
    blocks: list[tuple[int, str]] = []
    said = " ".join(speech.text[:500] for speech in scene.ledger.heard["human"][-20:])
    for call, step in sorted(latest.items(), key=lambda item: _dearness(scene, item[1], said)):
        if budget < 60:
            break
        text = shorten(flat(step.result.text[:60_000]), max(min(budget - 30, 400), budget / 2))
        blocks.append((step.index, f"#{step.index} {call}:\n{text}"))
        budget -= weigh(blocks[-1][1])
    return fence("results", "\n".join(block for _, block in sorted(blocks))) if blocks else ""


def _record_of(step: Step) -> str:
    """The call, if its result is a record and no mere echo of its arguments."""
    if step.kind == "shell":
        command = _CD.sub("", command_of(step.call.arguments)[:500].strip())
        return f"$ {one_line(command, 120)}" if _SHOWS_RECORD.match(command) else ""
    if step.kind not in ("agent", "other", "memory"):
        return ""
    arguments = as_text(step.call.arguments)
    return "" if step.result.text[:150] in arguments else f"{step.call.tool}({one_line(flat(arguments), 120)})"


def _dearness(scene: Scene, step: Step, said: str) -> float:
    """A record that the user's own words led to, such as their account, is wanted all through a conversation."""
    named = any(isinstance(value, str) and len(value) > 5 and value in said for value in step.call.arguments.values())
    return ((0 if named else scene.age(step.index)) + 5) * sqrt(step.result.weight)
