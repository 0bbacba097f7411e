"""The user's words, verbatim and in order. Records only grow, so a fold leaves the earlier ones cached."""

import re
from bisect import bisect_left

from ebbtide.carry.ledger import Speech
from ebbtide.carry.scene import Scene
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line, shorten

_RULE = re.compile(
    r"\b(?:never|always|don'?t|do not|must|from now on|remember|make sure|avoid|no longer|instead|rule|forbid\w*|"
    r"correction|without (?:my )?(?:approval|asking|permission)|nunca|sempre|siempre|jamais|toujours|niemals|immer)\b|"
    r"不要|必须|永远|禁止|必ず|절대|반드시",
    re.IGNORECASE,
)
BARE_ANSWER_CHARS = 24
RULE_CHARS = 300


def record(scene: Scene, start: int, budget: float, whole_budget: float) -> str:
    """The user's messages from `start` to the cut. Past the budget the oldest go first, and standing rules last."""
    said = list(dict.fromkeys(speech for speech in scene.ledger.heard["human"] if start <= speech.index < scene.cut))
    if not said:
        return ""
    opening = scene.ledger.heard["human"][0]
    each = max(300.0, whole_budget / 12)
    entries = {s: _entry(scene, s, each * 3 if s is opening else each) for s in said}
    if sum(map(weigh, entries.values())) > budget:
        entries = {s: _entry(scene, s, min(budget / 4, 300 if s is opening else 60), spare=1_000) for s in said}
        for speech in said:
            if weigh(entries[speech]) > budget / 3:
                entries[speech] = _entry(scene, speech, budget / 4)
    left, kept = budget, set()
    for speech in sorted(said, key=lambda s: (s is opening, bool(_RULE.search(entries[s])), s.index), reverse=True):
        if (weight := weigh(entries[speech]) + 1) <= left:
            left -= weight
            kept.add(speech)
    lines = [entries[speech] for speech in said if speech in kept]
    left_out = f"{len(said) - len(kept)} more in the folded messages" if len(kept) < len(said) else ""
    return fence("user", "\n".join(lines), left_out=left_out)


def live_request(scene: Scene, carried: str, budget: float) -> str:
    """Marks what the user asked last, if that was folded."""
    said = scene.ledger.heard["human"]
    if not said or said[-1].index >= scene.cut:
        return ""
    index = said[-1].index
    live = [speech.text for speech in said[-8:] if speech.index == index]
    if all(text in carried for text in live):
        return f"[ebbtide] The live request is the user's message #{index} above. The work on it goes on from here."
    return fence("user", f"#{index}: " + shorten("\n".join(live), budget), status="the live request")


def _entry(scene: Scene, speech: Speech, weight: float, spare: int = 0) -> str:
    text = speech.text
    if len(text) <= BARE_ANSWER_CHARS and (question := _question(scene, speech.index)):
        return f"#{speech.index} (the assistant had asked: {question}): {text}"
    if len(text) > spare and (short := shorten(text, weight)) != text:
        lines = (line for line in text[:50_000].splitlines() if len(line) < RULE_CHARS and _RULE.search(line))
        rules = [line for line in dict.fromkeys(lines) if line not in short][: int(weight // 40)]
        text = short.replace(" characters left out …]", "\n".join([" characters left out …]", *rules]), 1)
    return f"#{speech.index}: {text}"


def _question(scene: Scene, index: int) -> str:
    remarks = scene.ledger.remarks
    position = bisect_left(remarks, index, key=lambda remark: remark.index)
    if not position or remarks[position - 1].index < index - 2:
        return ""
    text = remarks[position - 1].text[-600:]
    end = max(text.rfind("?"), text.rfind("？")) + 1
    return one_line(text[:end].rpartition("\n")[2][-200:], 200) if end else ""
