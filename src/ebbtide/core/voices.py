"""Who is speaking in user-role text: a person, the harness around the model, or a tool."""

import re
from typing import Literal

from ebbtide.core.conversation import History
from ebbtide.core.effects import SUMMARY_MARK

Voice = Literal["human", "harness", "instructions", "skill", "tool"]

_TAGS = (
    r"system[-_]reminder|ide_\w+|task-notification|environment_(?:context|details)|local-command-\w+|"
    r"command-(?:name|message)|bash-(?:input|stdout|stderr)|user_instructions|turn_aborted|user_shell_command|"
    r"[\w-]+-hook|subagent_notification|teammate-message|permissions instructions|skill|ebbtide-[\w-]+"
)
_OPENER = re.compile(
    rf"<({_TAGS})(?: [^<>\n]{{0,400}})?>|\[Request interrupted[^]\n]{{0,80}}]|^Caveat: The messages below[^\n]*|"
    r"^# AGENTS\.md instructions[^\n]*\s*<(INSTRUCTIONS)>",
    re.MULTILINE,
)
_WHOLE: tuple[tuple[Voice, tuple[str, ...]], ...] = (
    ("tool", ("<returncode>", "<tool_response>", "<tool_result", "<output>", "Observation:", "OBSERVATION:")),
    ("skill", ("Base directory for this skill:",)),
    ("harness", ("This session is being continued from a previous", "[ebbtide]", "Stop hook feedback:")),
)
_SUMMARY_REQUEST = (
    r"(?i)(?:summary of|summari[sz]e) (?:the|our|this) (?:entire |whole )?conversation|"
    r"context checkpoint|conversation to summari[sz]e|handoff summary"
)
_INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md", "claudeMd")


def voices(text: str) -> list[tuple[Voice, str]]:
    """The text in stretches, each with its speaker."""
    opening = text[:200].lstrip()
    for voice, starts in _WHOLE:
        if opening.startswith(starts):
            return [(voice, text)]
    found: list[tuple[Voice, str]] = []
    position = searched = 0
    unclosed: set[str] = set()
    while match := _OPENER.search(text, searched):
        tag, end = match[1] or match[2], match.end()
        if tag:
            close = -1 if tag in unclosed else text.find(f"</{tag}>", end)
            if close < 0:
                unclosed.add(tag)
                searched = end
                continue
            end = close + len(tag) + 3
        wrapped = text[match.start() : end]
        found += ("human", text[position : match.start()]), (_wrapper_voice(tag, wrapped), wrapped)
        position = searched = end
    found.append(("human", text[position:]))
    return [(voice, stretch.strip()) for voice, stretch in found if stretch.strip()]


def asks_for_summary(history: History) -> bool:
    """Whether the newest input is a request to summarise the conversation: ours, or a client's own."""
    texts = (part.text for _, part in history.parts(history.unsent()) if part.kind == "text")
    return any(
        SUMMARY_MARK in text[:100] or re.search(_SUMMARY_REQUEST, f"{text[:1_500]} {text[-1_500:]}") for text in texts
    )


def _wrapper_voice(tag: str | None, text: str) -> Voice:
    if tag == "skill":
        return "skill"
    if tag in ("INSTRUCTIONS", "user_instructions"):
        return "instructions"
    reminder = tag is not None and tag.endswith("reminder")
    return "instructions" if reminder and any(name in text[:1_000] for name in _INSTRUCTION_FILES) else "harness"
