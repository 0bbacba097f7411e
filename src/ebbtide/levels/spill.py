"""Spill: an input that is too large goes to the store before it is first sent, and leaves a preview."""

import re
from collections import Counter

from ebbtide.carry import paths
from ebbtide.core.conversation import Address, Part
from ebbtide.core.draft import Draft
from ebbtide.core.estimate import weigh
from ebbtide.core.text import ends, one_line
from ebbtide.core.toolbox import PROTECTED, REPEATABLE
from ebbtide.core.voices import voices

_ERROR = re.compile(r"error|fail|exception|fatal|panic|traceback")
LEAST_PREVIEW = 300
NOTICE_WEIGHT = 80
_OUTPUT, _PROTECTED_OUTPUT, _WORDS = range(3)


def spill(draft: Draft) -> None:
    """Spill the unsent results that are over the limit alone, then the largest until they fit the batch's limit.

    Protected results are a batch of their own, so that no other output crowds them out.
    """
    history, budgets, toolbox = draft.history, draft.budgets, draft.situation.toolbox
    results = [
        (address, part)
        for address, part in draft.editable(history.unsent())
        if _is_output(part) and not draft.edit_at(address)
    ]
    totals: Counter[int] = Counter()
    for address, part in results:
        totals[_rank(draft, address, part)] += len(part.text)
    for address, part in sorted(results, key=lambda found: -len(found[1].text)):
        size, call, rank = len(part.text), history.call_for(address), _rank(draft, address, part)
        if toolbox.goes_back(call, draft.situation.folder):
            continue
        if toolbox.kind(call) == "read":
            if part.weight > budgets.room * 0.45:
                preview(draft, address, part, int(size * budgets.room * 0.3 / part.weight), page=True)
                totals[rank] -= size
        elif size > budgets.spill_chars or (totals[rank] > budgets.batch_chars and size > 2 * budgets.preview_chars):
            preview(draft, address, part, budgets.preview_chars)
            totals[rank] -= size - budgets.preview_chars
    draft.book("spill", "a new tool result is too large")


def _is_output(part: Part) -> bool:
    return part.kind == "result" or (part.kind == "text" and [v for v, _ in voices(part.text[:200])] == ["tool"])


def _rank(draft: Draft, address: Address, part: Part) -> int:
    """Lower ranks are shortened first."""
    if not _is_output(part):
        return _WORDS
    return _PROTECTED_OUTPUT if draft.situation.toolbox.kind(draft.history.call_for(address)) in PROTECTED else _OUTPUT


def squeeze(draft: Draft, start: int, end: int, excess: float, reason: str, repeatable_only: bool = False) -> None:
    """Free this much weight in a range of messages, levelling the largest parts down. Tool output goes first."""
    for rank in (_OUTPUT,) if repeatable_only else (_OUTPUT, _PROTECTED_OUTPUT, _WORDS):
        parts = _weighed(draft, start, end, rank, repeatable_only)
        level = _water_level([weight for _, _, weight in parts], excess)
        for address, part, weight in parts:
            if weight > level + NOTICE_WEIGHT / 2:
                chars = len(part.text) * (level - NOTICE_WEIGHT) / max(1.0, weigh(part.text))
                page = draft.situation.toolbox.kind(draft.history.call_for(address)) == "read"
                preview(draft, address, part, max(LEAST_PREVIEW, int(chars * 0.95)), page)
                excess -= weight - weigh(draft.shown(address, part))
        if excess <= 0:
            break
    draft.book("spill", reason)


def could_free(draft: Draft, start: int, end: int) -> float:
    """What squeezing the results of tools that can be run again would free at most."""
    floor = 2 * NOTICE_WEIGHT + LEAST_PREVIEW / 3
    return sum(max(0.0, weight - floor) for _, _, weight in _weighed(draft, start, end, _OUTPUT, True))


def _weighed(draft: Draft, start: int, end: int, rank: int, repeatable_only: bool) -> list[tuple[Address, Part, float]]:
    kind, history = draft.situation.toolbox.kind, draft.history
    return [
        (address, part, weigh(draft.shown(address, part)) if draft.edit_at(address) else part.weight)
        for address, part in draft.editable(start)
        if address[0] < end and _rank(draft, address, part) == rank
        if not repeatable_only or part.kind == "text" or kind(history.call_for(address)) in REPEATABLE
    ]


def _water_level(weights: list[float], excess: float) -> float:
    """The level such that what stands above it adds up to the excess."""
    ordered, above = sorted(weights, reverse=True), 0.0
    for count, weight in enumerate(ordered, 1):
        above += weight
        if count == len(ordered) or (above - excess) / count >= ordered[count]:
            return max((above - excess) / count, NOTICE_WEIGHT + LEAST_PREVIEW / 3)
    return 0


def preview(draft: Draft, address: Address, part: Part, chars: int, page: bool = False) -> None:
    """Stage a stand-in that keeps the start and the last lines. A page is nearly all start."""
    text = part.text
    attached = "" if part.attached is None else "An image or file here is not shown. "
    if chars >= len(text):
        if attached:
            draft.replace(address, part, "spill", attached.strip(), text)
        return
    tail = max(120, min(chars // 3, 300) if page else chars // 3)
    errors = [] if page or chars < 1_000 else _error_lines(text, chars // 2, len(text) - tail, chars // 5)
    named = "" if page else _files_named(text[chars // 3 :], chars // 8)
    first, last = ends(text, max(100, chars - tail - sum(map(len, errors)) - len(named)), tail)
    line, lines = first.count("\n") + 1, text.count("\n") + 1
    notice = f"{attached}Only the start and the end of {len(text):,} characters ({lines:,} lines) are shown"
    notice += f"; the rest begins at line {line + (text[len(first) : len(first) + 1] == chr(10))}."
    between = [*(("[Lines between that mention errors:]", *errors) if errors else ()), *filter(None, [named])]
    if between:
        last = "\n".join([*between, "[The end:]", last])
    draft.replace(address, part, "spill", notice, first, last)


def _files_named(text: str, weight: float) -> str:
    """What a long search, listing or diff is about."""
    found = paths.nested_paths(text) if weight > 100 else []
    listing = paths.tree(((path, "") for path in found), weight) if len(found) > 3 else ""
    return listing and f"[Files named between:]\n{listing}"


def _error_lines(text: str, start: int, end: int, chars: int) -> list[str]:
    lines: list[str] = []
    lowered = text.lower()
    if len(lowered) != len(text):
        lowered = text
    while chars > 40 and (match := _ERROR.search(lowered, start, end)):
        begin, stop = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
        start = len(text) if stop < 0 else stop
        excerpt = text[max(begin, match.start() - 60) : min(start, match.start() + 400)]
        lines.append(f"line {text.count(chr(10), 0, begin) + 1}: {one_line(excerpt, min(160, chars))}")
        chars -= len(lines[-1])
    return lines
