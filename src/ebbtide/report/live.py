"""Stories of the conversations in a store's journal."""

import time
from datetime import datetime
from math import inf

from msgspec import structs

from ebbtide.replay.billing import Line, account
from ebbtide.report import edits
from ebbtide.report.notes import notes_on
from ebbtide.report.story import Story
from ebbtide.runtime import journal
from ebbtide.store.base import Store

RECENT = 20
TERMS = (
    "ebbtide's row is the usage that the provider reported. No compaction is worked out for the same calls, "
    "less those that only went back for something that had left the view."
)
_SPANS = (3_600, 86_400, 7 * 86_400, inf)


def live_page(store: Store, scope: str | None) -> str:
    """The page of one scope's recent conversations, or with None of every scope's."""
    from ebbtide.report.page import page

    stories = recent(store, scope, RECENT)
    chars = edits.STORY_CHARS // (len(stories) or 1)
    return page([structs.replace(s, edits=edits.edits(s.lines, store, scope, chars)) for s in stories], live=True)


def recent(store: Store, scope: str | None, most: int) -> list[Story]:
    """The conversation with the latest call comes first."""
    for span in _SPANS:
        names = list(dict.fromkeys(row.conversation for row in reversed(store.calls(scope, time.time() - span))))
        if len(names) >= most:
            break
    return [_story(name, lines) for name in names[:most] if (lines := lines_of(store, scope, name))]


def lines_of(store: Store, scope: str | None, conversation: str) -> list[Line]:
    return account(journal.entries(store.calls(scope, -inf, conversation)).get(conversation, ()))


def _story(name: str, lines: list[Line]) -> Story:
    began = datetime.fromtimestamp(lines[0].time).astimezone()
    return Story(
        name=f"{began:%Y-%m-%d %H:%M:%S} ({name[:6]})",
        source="live",
        lines=lines,
        terms=TERMS,
        notes=list(notes_on(lines)),
        rereads=sum(line.entry.went_back for line in lines),
    )
