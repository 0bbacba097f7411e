"""Who is speaking in user-role text: a person, the harness around the model, or a tool."""

import re
from typing import Literal

from ebbtide.core.reminders import REMINDER_TAGS

Voice = Literal["human", "harness", "instructions", "skill", "summary", "tool"]

_QUOTING = r"task-notification|subagent_notification|teammate-message|bash-std(?:out|err)|local-command-std\w+"
"""Wrappers around a tool's own text, which may hold their tags in any order."""
_TAGS = (
    rf"{'|'.join(REMINDER_TAGS)}|{_QUOTING}|ide_\w+|environment_context|local-command-\w+|"
    r"command-(?:name|message|args)|bash-input|user_instructions|turn_aborted|user_shell_command|"
    r"[\w-]+-hook|permissions instructions|skill|ebbtide-[\w-]+"
)
_ATTRIBUTES = r"(?: [^<>\n]{0,400})?"
_OPENER = re.compile(
    rf"<({_TAGS}){_ATTRIBUTES}>|\[Request interrupted[^]\n]{{0,80}}]|^Caveat: The messages below[^\n]*|"
    r"^# AGENTS\.md instructions[^\n]*\s*<(INSTRUCTIONS)>",
    re.MULTILINE,
)
_WHOLE: tuple[tuple[Voice, tuple[str, ...]], ...] = (
    ("tool", ("<returncode>", "<tool_response>", "<tool_result", "<output>", "The last command <command>")),
    ("skill", ("Base directory for this skill:",)),
    ("summary", ("This session is being continued from a previous",)),
    ("harness", ("[ebbtide]", "Stop hook feedback:")),
)
_RESULT_HEADER = re.compile(r"\[(?!ask_followup|attempt_completion|plan_mode)\w+(?: [^\n]{0,300})?] Result:")
"""Cline's. The tools that are left out give the user's reply."""
_ACTS = re.compile(r"```|^Action\b|<function|<execute", re.MULTILINE)
_INSTRUCTIONS_HEADER = re.compile(r"^(?:# claudeMd$|Contents of \S*(?:CLAUDE|AGENTS)[\w.]*\.md\b)", re.MULTILINE)
_COMMAND = re.compile(r"<command-name>([^<]{1,100})<")


def voices(text: str, reply: str | None = None) -> list[tuple[Voice, str]]:
    """The text in stretches, each with its speaker. `reply` is what the model wrote before it, if that is known."""
    opening = text[:400].lstrip()
    for voice, starts in _WHOLE:
        if opening.startswith(starts):
            return [(voice, text)]
    observes = opening.startswith(("Observation:", "OBSERVATION:")) and (reply is None or _ACTS.search(reply))
    if observes or _RESULT_HEADER.match(opening):
        return [("tool", text)]
    found: list[tuple[Voice, str]] = []
    position = searched = 0
    unclosed: set[str] = set()
    while match := _OPENER.search(text, searched):
        tag, end = match[1] or match[2], match.end()
        if tag:
            if tag in unclosed or not (closed := _end_of(tag, text, end)):
                unclosed.add(tag)
                searched = end
                continue
            end = closed
        found += ("human", text[position : match.start()]), _wrapped(tag, text[match.start() : end], opening)
        position = searched = end
    found.append(("human", text[position:]))
    return [(voice, stretch.strip()) for voice, stretch in found if stretch.strip()]


def heads_output(text: str) -> bool:
    """Whether this text only announces a tool's output, which is the next block."""
    return _RESULT_HEADER.fullmatch(text[:400].strip()) is not None


def _end_of(tag: str, text: str, start: int) -> int:
    """Where a wrapper ends, or 0. A closing tag that it only quotes does not end it."""
    quotes, depth, end = re.fullmatch(_QUOTING, tag), 1, 0
    for match in re.compile(rf"<(/?){re.escape(tag)}{_ATTRIBUTES}>").finditer(text, start):
        if match[1]:
            depth, end = max(0, depth - 1), match.end()
        elif depth or quotes:
            depth += 1
        else:
            break
    return end


def _wrapped(tag: str | None, text: str, opening: str) -> tuple[Voice, str]:
    if tag == "command-args" and (arguments := text.partition(">")[2].rpartition("<")[0].strip()):
        return "human", f"{name[1]} {arguments}" if (name := _COMMAND.search(opening)) else arguments
    if tag == "skill":
        return "skill", text
    standing = tag in REMINDER_TAGS and _INSTRUCTIONS_HEADER.search(text[:1_000])
    return "instructions" if standing or tag in ("INSTRUCTIONS", "user_instructions") else "harness", text
