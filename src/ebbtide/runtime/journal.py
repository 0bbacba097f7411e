"""One line for each model call: what it cost, and what was done before it."""

import msgspec
from msgspec import Struct

from ebbtide.core.events import Event, Usage
from ebbtide.runtime.view import View
from ebbtide.store.base import CallRow


class Entry(Struct, frozen=True, omit_defaults=True):
    model: str
    tokens: int
    full_tokens: int
    usage: Usage | None = None
    summaries: tuple[Usage, ...] = ()
    events: tuple[Event, ...] = ()
    shadow: bool = False
    """The whole history was sent, and `usage` is of that."""


def row(view: View, usage: Usage | None, conversation: str) -> CallRow:
    """Runs later, on another thread. The ticket's history may have grown, but its first `length` messages stand."""
    ticket = view.ticket
    assert ticket is not None
    model = ticket.watch.situation.envelope.model
    entry = Entry(
        model, view.tokens, view.full_tokens, usage, ticket.summaries, view.events, ticket.options.purpose == "shadow"
    )
    return CallRow(ticket.track.scope, conversation, ticket.time, msgspec.json.encode(entry))
