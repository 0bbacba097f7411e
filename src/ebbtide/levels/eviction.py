"""Spills images and files when a request holds too many, or too many bytes."""

from ebbtide.core.draft import Draft
from ebbtide.levels.spill import preview


def evict_media(draft: Draft, refused: bool) -> None:
    """Keep the newest, up to half of the provider's limits, or half of what it has just refused."""
    tally, envelope = draft.tally, draft.situation.envelope
    count, size = (tally.media, tally.media_bytes) if refused else (envelope.max_media, envelope.max_bytes)
    count, size = max(1, count // 2), size // 2
    held = [(address, part) for address, part in draft.editable(0) if part.media and not draft.edit_at(address)]
    for address, part in reversed(held):
        count, size = count - part.media, size - part.media_bytes
        if count < 0 or size < 0:
            preview(draft, address, part, len(part.text))
    draft.book("spill", "the request holds too many images or bytes")
