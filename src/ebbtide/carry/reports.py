"""Results that cannot be had again by reading a file: sub-agents' reports, and records from other systems."""

import re

from ebbtide.carry.scene import Scene
from ebbtide.carry.sightings import without_cd
from ebbtide.core.conversation import as_text
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line, shorten
from ebbtide.core.toolbox import command_of

_QUOTED_WORD = re.compile(r'"([\w.@/+-]+)"')
_SHOWS_RECORD = re.compile(r"(?!git )[\w-]+ (?:\w+ )?(?:show|view|describe) ")
"""A ticket, a pull request or a resource, through its command line."""
SHORT_CHARS = 120
"""The trail holds results up to this length whole."""


def flat(text: str) -> str:
    """JSON without the quotes that a reader does not need, at about two thirds of the tokens."""
    return _QUOTED_WORD.sub(r"\1", text).replace(": ", ":") if text[:1] in ("{", "[") else text


def reports(scene: Scene, budget: float, horizon: float) -> str:
    """The newest first into the budget, one for each distinct call. Older ones than `horizon` rounds are left."""
    blocks: list[str] = []
    calls: set[str] = set()
    for step in reversed(scene.ledger.steps):
        if budget < 60 or scene.age(step.index) > horizon:
            break
        command = without_cd(command_of(step.call.arguments)[:500]) if step.kind == "shell" else ""
        is_record = step.kind in ("agent", "other", "memory") or _SHOWS_RECORD.match(command)
        if not is_record or scene.visible(step.result_at[0]):
            continue
        text, arguments = step.result.text, as_text(step.call.arguments)
        call = f"$ {one_line(command, 120)}" if command else f"{step.call.tool}({one_line(flat(arguments), 120)})"
        if len(text) <= SHORT_CHARS or call in calls or as_text(text[:200])[:150] in arguments:
            continue
        calls.add(call)
        blocks.append(f"#{step.index} {call}:\n{shorten(flat(text[:60_000]), max(min(budget, 400), budget / 2))}")
        budget -= weigh(blocks[-1])
    return fence("results", "\n".join(reversed(blocks))) if blocks else ""
