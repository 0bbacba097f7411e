"""Reads a tool's result: whether it failed, and which of it is a file's text and not the harness's."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from ebbtide.carry.sightings.base import Sighting
from ebbtide.core.conversation import Part
from ebbtide.core.reminders import without_reminders
from ebbtide.core.text import holds

MAX_MATCH_CHARS = 50_000

_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>|(?:Error|ERROR|error)\b[^\n:]{0,80}:|Failed to |\{\s*\"error\"\s*:\s*[\"{]|\[Errno |"
    r"E(?:NOENT|ISDIR|ACCES|PERM)\b|Permission denied|Could not find|No replacement|Found \d+ occurrences|"
    r"File (?:does not exist|not found|unchanged)|The user doesn't want|apply_patch verification failed|"
    r"(?:cat|sed|head|nl|(?:/bin/)?(?:ba|z)?sh)(?::\d+)?: )"
)
_EXIT = re.compile(r"(?:exit(?:ed with)? code:?|<returncode>) *(-?\d+)", re.IGNORECASE)
_HEADER = re.compile(r"(?:Chunk ID|Exit code|Wall time)[^\n]*\n(?:[^\n]*\n){0,5}?Output:\n(?:Total output.*\n\n)?")
_CUT_SHORT = re.compile(
    r"…\d+ \w+ truncated…|<response clipped>(?=<NOTE>|$)|"
    r"^(?:\.\.\. ?|… ?)?[\[(<][^\n]{0,60}?(?:truncated|more lines|Showing lines|elided|persisted-output)",
    re.MULTILINE,
)
_CLUES = ("Showing lines", "more lines", "elided", "<persisted-")
_NUMBERED_LINE = re.compile(r"^ *+(\d{1,7}+)(?:[→\t]|: |\| ?)(.*)", re.MULTILINE)
_INTRODUCTIONS = ("<", "Here's the result of", "The file ")
_MATCHES = re.compile(r"\n([^\s:]++(?=:\d+:)|[^\s:]{1,300}?\.\w{1,10}(?=-\d+-))[:-](.*+(?:\n\1[:-]\d.*+)*+)")
"""A file's path, and the run of lines from it."""


class Outcome(Struct, frozen=True, gc=False):
    text: str
    """Without the harness's wrapping."""
    failed: bool


def outcome(result: Part) -> Outcome:
    text = result.text
    if text.endswith((">", ">\n")) and len(bare := without_reminders(text)) < len(text.rstrip()):
        text = bare
    status = _EXIT.search(text, 0, 120)
    failed = result.failed or (status is not None and status[1] != "0")
    if header := _HEADER.match(text, 0, 400):
        text = text[header.end() :]
    elif text.startswith("<returncode>"):
        output, closed, _ = text.partition("<output>\n")[2].rpartition("</output>")
        text = output if closed else f"[truncated]\n{text}"
    elif text.startswith('{"output":') and '"exit_code"' in text[-200:]:
        try:
            fields = json.loads(text)
            text, failed = str(fields["output"]), result.failed or fields["metadata"]["exit_code"] != 0
        except (ValueError, LookupError, TypeError, RecursionError):
            failed = True
    return Outcome(text, failed or _REFUSED.match(text, 0, 200) is not None)


def runs(shown: Sighting) -> tuple[list[tuple[int, list[str]]], bool]:
    """The stretches of consecutive lines in a read, each with the index of its first, and whether they are all."""
    text, whole = shown.text, shown.whole
    ends = text[:100] + text[-600:]
    if (holds(text, "truncated") or holds(text, "clipped>") or any(clue in ends for clue in _CLUES)) and (
        mark := _CUT_SHORT.search(text)
    ):
        text, whole = text[: mark.start()].rpartition("\n")[0].rstrip("\n"), False
    if not text.strip():
        return [], False
    first = None if shown.numbered is False else _NUMBERED_LINE.search(text, 0, 1_000)
    if first and (shown.numbered or _opens_numbering(shown, text, first)):
        found = _NUMBERED_LINE.findall(text)
        start = int(found[0][0])
        if int(found[-1][0]) - start == len(found) - 1 and len(found) + 12 > text.count("\n"):
            # Read tools stop at 2,000 lines without saying so.
            return [(max(0, start - 1), [line for _, line in found])], whole and start <= 1 and len(found) != 2_000
        if shown.numbered or len(found) * 2 > text.count("\n"):
            return [(int(number) - 1, [line]) for number, line in found if int(number)], False
    if shown.numbered or text.startswith(_INTRODUCTIONS[1:]):
        return [], False
    lines = text.removesuffix("\n").split("\n")
    return [(shown.line - 1, lines)], whole and len(lines) != 2_000


def _opens_numbering(shown: Sighting, text: str, first: re.Match[str]) -> bool:
    """Data may start with numbers too, so these must be where a read tool would put them."""
    if first.start() and not text.startswith(_INTRODUCTIONS):
        return False
    is_table = shown.path.endswith((".tsv", ".tab")) and first[0][0] != " " and first[0][len(first[1])] == "\t"
    return 0 <= int(first[1]) - shown.line <= 1 and not is_table


def matches(output: str, searched: str | None) -> Iterator[Sighting]:
    """From grep's numbered output. `searched` is the file, for output that names none."""
    output = output[:MAX_MATCH_CHARS].rpartition("\n")[0] if len(output) > MAX_MATCH_CHARS else output
    if output[:1].isdigit() and output.lstrip("0123456789")[:1] in (":", "-"):
        if searched:
            yield Sighting("matched", searched, output)
        return
    for path, lines in _MATCHES.findall(f"\n{output}"):
        if "." in path:
            yield Sighting("matched", path, lines.replace(f"\n{path}:", "\n").replace(f"\n{path}-", "\n"))
