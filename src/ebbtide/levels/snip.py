"""Snip: drops residue, and the stretches that the model has marked as finished."""

import re
from bisect import bisect_left, bisect_right

from ebbtide.carry.ledger import Ledger, Step
from ebbtide.core.conversation import as_text
from ebbtide.core.draft import Draft
from ebbtide.core.plan import Gap
from ebbtide.core.text import fence, shorten
from ebbtide.core.voices import voices
from ebbtide.levels.branch import in_order

LEAST_CHARS = 300
"""Anything shorter frees no more than its notice takes."""
_NUMBER = re.compile(r"\d{1,9}")


def snip(draft: Draft, start: int) -> None:
    """Of exact duplicates and repeated reminders, keep the newest."""
    unsent = draft.history.unsent()
    later: dict[str, int] = {}
    for address, part in reversed(list(draft.editable(start))):
        index, text = address[0], part.text
        if len(text) < LEAST_CHARS or part.attached is not None or draft.edit_at(address):
            continue
        if part.kind == "result":
            if (newest := later.setdefault(text, index)) != index and index < unsent:
                draft.replace(address, part, "snip", f"This result was removed: message #{newest} had the same one.")
                continue
            if not text[-40:].rstrip().endswith("</system-reminder>"):
                continue
        wrappers = [stretch for voice, stretch in voices(text) if voice == "harness"]
        repeated = [wrapper for wrapper in wrappers if later.setdefault(wrapper, index) != index]
        if index < unsent and sum(map(len, repeated)) >= LEAST_CHARS:
            for wrapper in repeated:
                text = text.replace(wrapper, "")
            draft.replace(address, part, "snip", "A reminder that is repeated below was removed.", text.rstrip())
    draft.book("snip", "duplicates and repeated reminders")


def snip_marked(draft: Draft, ledger: Ledger) -> None:
    """Remove the whole rounds inside each stretch that the `snip` tool has named since the last plan."""
    for step in ledger.steps:
        if step.kind == "snip" and step.end() >= draft.base.length and (span := _stretch(draft, step)):
            start, end = span
            words = [f"#{s.index}: {shorten(s.text, 1_000)}" for s in ledger.heard["human"] if start <= s.index < end]
            text = f"[ebbtide] Messages #{start}-#{end - 1} were snipped as finished. This is background."
            if note := as_text(step.call.arguments.get("note") or ""):
                text += "\n" + fence("note", shorten(note, 1_000), by="the assistant")
            if words:
                text += "\n" + fence("user", "\n".join(words))
            refs = (draft.keep_span(start, end),)
            gaps = in_order([*draft.plan.gaps, Gap(start, end, text, refs)])
            draft.commit("snip", "the model marked this stretch as finished", span, refs, gaps=gaps)


def _stretch(draft: Draft, step: Step) -> tuple[int, int] | None:
    first, last = (_NUMBER.search(str(step.call.arguments.get(key))) for key in ("first", "last"))
    if first is None or last is None:
        return None
    history = draft.history
    # An id stands on a result, so the round that it names began before it.
    rounds = [index for index in history.rounds if draft.plan.cut <= index <= step.index]
    begin = max(0, bisect_left(rounds, int(first[0])) - ((int(first[0]), 0) in history.calls))
    stop = min(bisect_right(rounds, int(last[0])), len(rounds) - 1)
    while begin < stop and history.messages[rounds[begin] - 1].role == "system":
        begin += 1
    if begin >= stop:
        return None
    start, end = rounds[begin], rounds[stop]
    for gap in draft.plan.gaps:
        if gap.start <= start < gap.end:
            start = gap.end
        elif start < gap.start < end:
            end = rounds[bisect_right(rounds, gap.start) - 1]
    checkpoint = any(history.messages[i].lasting == "checkpoint" for i in history.lasting if start <= i < end)
    if start >= end or checkpoint or history.messages[start - 1].role == "system":
        return None
    return None if any(start <= pin.index < end for pin in draft.plan.pins) else (start, end)
