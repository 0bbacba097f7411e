"""Reminders that a host appends to its newest input. Many hosts do not keep them, so a plan must outlast them."""

REMINDER_TAGS = ("system-reminder", "system_reminder", "environment_details")
_OPENERS = {f"</{tag}>": f"<{tag}>" for tag in REMINDER_TAGS}
_CLOSERS = tuple(_OPENERS)
MOST_CHARS = 50_000


def without_reminders(text: str) -> str:
    """The text before the reminders and the white space that end it."""
    text = text.rstrip()
    if not text.endswith(_CLOSERS):
        return text
    end, earliest = len(text), max(0, len(text) - MOST_CHARS)
    while text.endswith(_CLOSERS, 0, end):
        closer = text[text.rfind("<", 0, end) : end]
        if (start := text.rfind(_OPENERS[closer], earliest, end)) < 0:
            break
        end = start
        while end > earliest and text[end - 1].isspace():
            end -= 1
    return text[:end]
