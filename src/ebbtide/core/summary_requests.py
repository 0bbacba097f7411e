"""Recognises a request to summarise the conversation, which must never trigger a summary of its own."""

import re

from ebbtide.core.conversation import History
from ebbtide.core.effects import SUMMARY_MARK

_WORDING = (
    r"(?i)(?:summary of|summari[sz]e) (?:the|our|this) (?:entire |whole )?conversation|"
    r"context checkpoint|conversation to summari[sz]e|handoff summary"
)


def asks_for_summary(history: History) -> bool:
    """Whether the newest input is such a request: ours, or a client's own."""
    texts = (part.text for _, part in history.parts(history.unsent()) if part.kind == "text")
    return any(SUMMARY_MARK in text[:100] or re.search(_WORDING, f"{text[:1_500]} {text[-1_500:]}") for text in texts)
