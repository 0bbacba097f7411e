"""Microcompact: clears old results of tools that can be run again."""

from ebbtide.core.conversation import Address, Part
from ebbtide.core.draft import Draft
from ebbtide.core.estimate import weigh
from ebbtide.core.toolbox import PATH, REPEATABLE, argument

NOTICE_WEIGHT = 60


def clearable(draft: Draft, start: int) -> list[tuple[Address, Part]]:
    """In the order to clear them: superseded reads, then the largest and oldest."""
    history, toolbox = draft.history, draft.situation.toolbox
    results = [(address, part) for address, part in draft.in_view(start) if part.kind == "result"]
    spared = {address for address, _ in results[max(0, len(results) - draft.policy.keep_results) :]}
    editable, unsent = {address for address, _ in draft.editable(start)}, history.unsent()
    ranked = []
    replaced: set[str | None] = set()
    for address, part in reversed(results):
        call = history.call_for(address)
        kind, path = toolbox.kind(call), argument(call.arguments, PATH) if call else None
        superseded = kind == "read" and path in replaced
        if call and path and (kind == "write" or (kind == "read" and len(call.arguments) == 1)):
            replaced.add(path)
        if kind in REPEATABLE and address in editable and address not in spared and address[0] < unsent:
            if part.weight > 2 * NOTICE_WEIGHT and not draft.edit_at(address):
                ranked.append((not superseded, -part.weight * (len(history) - address[0]), address, part))
    return [(address, part) for _, _, address, part in sorted(ranked, key=lambda entry: entry[:3])]


def could_free(draft: Draft, start: int) -> float:
    return sum(part.weight - NOTICE_WEIGHT for _, part in clearable(draft, start))


def microcompact(draft: Draft, start: int, reason: str, excess: float = float("inf")) -> None:
    """Clear results from message `start` on, until this much weight is freed."""
    for address, part in clearable(draft, start):
        if excess <= 0:
            break
        call = draft.history.call_for(address)
        notice = f"This old result of {call.tool if call else 'a tool'} ({len(part.text):,} characters) was cleared."
        draft.replace(address, part, "microcompact", draft.policy.cleared_text or notice)
        excess -= part.weight - weigh(draft.shown(address, part))
    draft.book("microcompact", reason)
