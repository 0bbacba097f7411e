"""A harness may answer a second read with "file unchanged". If the first has left the view, its text comes back."""

import re

from ebbtide.core.conversation import Address, Part
from ebbtide.core.draft import Draft
from ebbtide.core.text import shorten
from ebbtide.core.toolbox import PATH, argument

_UNCHANGED = re.compile(r"[^\n]{0,30}\bfile (?:is |has )?(?:unchanged|not changed) since", re.IGNORECASE)
STUB_CHARS = 400


def is_stub(result: Part) -> bool:
    return len(result.text) < STUB_CHARS and _UNCHANGED.match(result.text) is not None


def restore(draft: Draft) -> None:
    """Put the text that it refers to under each unsent stub, as far as there is room."""
    for address, part in list(draft.editable(draft.history.unsent())):
        if is_stub(part) and not draft.edit_at(address) and (found := _hidden_read(draft, address)):
            at, read = found
            edit = draft.edit_at(at)
            level = (edit.level if edit else draft.folding_level() if at[0] < draft.plan.cut else None) or "snip"
            notice = f"The earlier read, in message #{at[0]}, has left the view, so its text follows."
            text = shorten(read.text, (draft.budgets.limit - draft.tokens) / draft.plan.density * 0.7)
            draft.replace(address, part, level, notice, part.text, text, refs=draft.keep_part(at, read))
            draft.book(level, "a result refers to a read that has left the view")


def _hidden_read(draft: Draft, stub: Address) -> tuple[Address, Part] | None:
    """The read that a stub refers to, unless its text is in view."""
    history, toolbox = draft.history, draft.situation.toolbox
    asked = history.call_for(stub)
    if asked is None or toolbox.kind(asked) != "read" or not (path := argument(asked.arguments, PATH)):
        return None
    for address, (_, call) in reversed(history.calls.items()):
        if address < stub and call.tool == asked.tool and argument(call.arguments, PATH) == path:
            result = history.messages[address[0]].parts[address[1]]
            in_view, edit = not draft.plan.hides(address[0]), draft.edit_at(address)
            if not (is_stub(result) or result.failed):
                return None if in_view and not edit else (address, result)
            if in_view and edit:
                return None
    return None
