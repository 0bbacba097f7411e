"""An outline of what was seen and dropped: files by folder, and what each defines."""

import re
from collections.abc import Iterator
from math import sqrt

from ebbtide.carry import paths
from ebbtide.carry.files import File
from ebbtide.carry.ledger import Step
from ebbtide.carry.scene import Scene
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence
from ebbtide.core.toolbox import command_of

_DEFINITION = re.compile(
    r"\n(?:[ \t]{0,4}+(?=[a-z])"
    r"(?:(?:export|default|pub(?:\(crate\))?|public|private|protected|static|async|abstract|final) )*+"
    r"(?:(def|defp|defmodule|defmacro|class|function|func|fn|interface|type|struct|enum|trait|impl|module)"
    r" (?:\([^)\n]{0,60}\) )?([A-Za-z_$][\w$.?!]*)"
    r"|(?!(?:if|for|while|switch|catch|return|super|with|constructor)\b)"
    r"([a-z]\w++)\([^()\n]{0,200}+\)(?:: [^=;{\n]{1,80})? \{(?=\n))"
    r"|(?:export )?(const|let|var) ([A-Za-z_$][\w$]*)|([A-Z][A-Z_0-9]{3,}) *[:=])"
)
_HEADING = re.compile(r"\n(?:(#{1,3} .{1,60})(?=\n)|```.*(?:\n(?!```).*)*+\n?.*)")
"""A heading, or a block of code to step over."""
_PROSE = (".md", ".mdx", ".rst", ".txt")
_LS = re.compile(r"\bls(?: -\w+)* ?([^\s|;&*]*)")
NAME_ROUNDS = 15
"""A name is as likely to be needed after this many rounds as a line of the newest file, token for token."""
BREVITY = 5
"""Token for token, how much likelier a file's definitions are to be needed than its text."""
MAX_OUTLINED = 300
MAX_LISTED = 200
"""Paths taken from one result."""


def file_tree(scene: Scene, files: list[tuple[float, File]], budget: float, least: float) -> str:
    """Files read and changed, cumulative; then those that were only named, as far back as is worth the room."""
    root = paths.common_root(file.path for _, file in files[:200])
    body = paths.tree(_paths(scene, files, NAME_ROUNDS / max(least, 0.01)), budget - 30, root)
    return body and fence("files", body, under=root, marks="* changed, + read, (deleted); others were only named")


def _paths(scene: Scene, files: list[tuple[float, File]], horizon: float) -> Iterator[tuple[str, str]]:
    for _, file in files:
        if file.deleted or file.changed or file.read:
            yield file.path, "(deleted)" if file.deleted else "*" if file.changed else "+"
    offers = []
    for step in reversed(scene.ledger.steps):
        if (age := scene.age(step.index)) > horizon:
            break
        if not scene.visible(step.end()) and (listed := _listed(step)):
            # Each name in a long listing is less likely to be wanted.
            offers.append(((age + 10) * sqrt((len(listed) + 10) / 36), listed))
    for distance, listed in sorted(offers, key=lambda offer: offer[0]):
        if distance < horizon:
            yield from ((path, "") for path in listed)


def _listed(step: Step) -> list[str]:
    if step.listed is None:
        command = command_of(step.call.arguments)[:2_000] if step.kind == "shell" else ""
        is_code = step.files and not (step.viewed and step.files[0].path.endswith(_PROSE))
        is_code = is_code and (step.viewed or step.kind == "grep" or command.startswith(("grep", "rg")))
        text = "" if is_code or step.kind in ("edit", "write", "web") else step.outcome.text
        named = [file.path for file in step.files] + paths.nested_paths(command) + paths.nested_paths(text)
        if (listed := _LS.search(command)) or step.kind == "glob":
            inside = f"{listed[1].rstrip('/')}/" if listed and listed[1] and "." not in listed[1][-5:] else ""
            named += (inside + name for name in paths.bare_names(text))
        step.listed = named[:MAX_LISTED]
    return step.listed


def definitions(
    scene: Scene, files: list[tuple[float, File]], shown: dict[File, set[int]], budget: float, least: float
) -> str:
    """What each file defines in the lines that are not in view, with line numbers to read them by."""
    lines, misses = [], 0
    for score, file in files[:MAX_OUTLINED]:
        if budget < 40 or misses > 20 or score * BREVITY < least:
            break
        in_view = shown.get(file, ())
        found = [
            f"{name}:{number + 1}"
            for number, name in _defined(file.settle())
            if number not in in_view and not scene.visible(file.seen[number])
        ]
        line = f"{'/'.join(file.path.split('/')[-2:])}: {', '.join(found[: max(12, int(budget / 20))])}"
        if found and (weight := weigh(line)) < budget - 20:
            lines.append(line)
            budget -= weight
        else:
            misses += bool(found)
    return fence("definitions", "\n".join(lines), form="name:line") if lines else ""


def _defined(file: File) -> list[tuple[int, str]]:
    if file.outline is None:
        is_markdown = file.path.endswith((".md", ".mdx"))
        text = "\n".join(["", *[line or "" for line in file.lines], ""])
        named, number, at = {}, -1, -1
        for match in (_HEADING if is_markdown else _DEFINITION).finditer(text):
            number, at = number + text.count("\n", at + 1, match.start() + 1), match.start()
            if not is_markdown:
                named[_label(match)] = number
            elif match[1]:
                named[match[1]] = number
        file.outline = [(number, name) for name, number in named.items()]
    return file.outline


def _label(match: re.Match[str]) -> str:
    keyword, name, method = match[1], match[2], match[3]
    if method or keyword in ("def", "defp", "function", "func", "fn"):
        return f"{method or name}()"
    return f"{keyword} {name}" if keyword else match[5] or match[6]
