"""What a tool call and its result tell of files. Only the conversation is read, never the disk."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from posixpath import basename, join
from typing import Any, Literal

from msgspec import Struct

from ebbtide.core.conversation import Part
from ebbtide.core.toolbox import PATH, argument, command_of


class Sighting(Struct, frozen=True, gc=False):
    """`shown` text starts at `line` unless it is numbered; `matched` text is grep's numbered lines; `glimpsed` text is
    from an unknown place in the file. A file is `copied` from the path `old`, and `restored` by git to the revision
    `old` or else the last commit. The path * is every file."""

    kind: Literal[
        "shown", "matched", "glimpsed", "written", "replaced", "altered", "deleted", "copied", "restored", "committed"
    ]
    path: str
    text: str = ""
    old: str = ""
    line: int = 1
    whole: bool = False
    """All of the file was asked for, or every occurrence replaced."""


_OLD = ("old_string", "oldText", "old_str", "oldString", "old_text", "old")
_NEW = ("new_string", "newText", "new_str", "newString", "new_text", "new")
_CONTENT = ("content", "file_text", "contents", "text")
_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>|Error\b|error:|ENOENT|EISDIR|Could not find|No replacement|Found \d+ occurrences|"
    r"File (?:does not exist|not found|unchanged)|The user doesn't want|apply_patch verification failed|"
    r"(?:cat|sed|head|nl): )"
)
_EXIT = re.compile(r"(?:exit(?:ed with)? code:?|<returncode>) *(-?\d+)", re.IGNORECASE)
_WRAPPED = re.compile(r"\A(?:Chunk ID|Exit code|Wall time)[^\n]*\n(?:[^\n]*\n){0,5}?Output:\n(?:Total output.*\n\n)?")

_FILE = r"""['"]?(?P<path>[^\s'"|;&<>*$`-][^\s'"|;&<>*$`]*)['"]?"""
_RANGE = r"""sed -n ['"]?(?P<line>\d+),\d+p['"]?"""
_VIEWS = [
    re.compile(rf"{pattern}(?: 2>\S+)?")
    for pattern in (
        rf"(?P<whole>cat(?: -n)?|nl -ba) {_FILE}",
        rf"(?:cat(?: -n)?|nl -ba) {_FILE} \| (?:{_RANGE}|head(?: -n ?\d+| -\d+)?)",
        rf"(?:{_RANGE}|head(?: -n ?\d+| -\d+)?) {_FILE}",
    )
]
_CD = re.compile(r"\A(?:cd \S+ *(?:&&|;|\n) *)+")
_GREP = re.compile(r"""(?:git )?(?:grep|rg) (?:"(?:[^"\\]|\\.)*"|'[^']*'|[^|;&\n"'])*""")
_MATCH = re.compile(r"\n([^\s:]++(?=:\d+:)|[^\s:]+?\.\w{1,10}(?=-\d+-))[:-](.*)")
_HEREDOC = re.compile(r"""cat *(?:> *(\S+) *<< *['"]?(\w+)['"]?|<< *['"]?(\w+)['"]? *> *([^\s>]+)) *\n""")
_STATEMENT = re.compile(
    r"(?:^|&&|;|\|\|) *((?:git )?(?:rm|mv)|cp|sed -i|perl -p?i|git (?:checkout|restore|reset --hard|commit))\b(?=(.*))",
    re.MULTILINE,
)
_REDIRECT = re.compile(r"(?:\s>>?|\btee(?: -a)? ) *([\w./~-]+\.\w+)")
_WORD = re.compile(r"""'[^']*'|"[^"]*"|&&|[;|]|[^\s;|&]+""")
_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_SWEEPING = re.compile(
    r"git (?:stash|pull|merge|rebase|switch|apply|checkout (?!-b|-- |\S+ -- ))|\bpatch -p|--fix\b|--write\b"
)
MAX_MATCH_CHARS = 50_000


def failed(result: Part) -> bool:
    if result.failed or _REFUSED.match(result.text, 0, 200):
        return True
    status = _EXIT.search(result.text, 0, 120)
    return status is not None and status[1] != "0"


def output_of(result: Part) -> str:
    """A shell's output without the harness's header."""
    header = _WRAPPED.match(result.text, 0, 400)
    return result.text[header.end() :] if header else result.text


def without_cd(command: str) -> str:
    return _CD.sub("", command.strip())


def sightings(kind: str, call: Part, result: Part) -> Iterator[Sighting]:
    arguments = call.arguments
    if kind == "shell":
        yield from _shell(command_of(arguments), result)
    elif failed(result):
        return
    elif kind == "patch":
        yield from _patch_call(arguments)
    elif kind == "grep":
        yield from _matches(result.text, argument(arguments, PATH))
    elif path := argument(arguments, PATH):
        if kind == "read":
            span = arguments.get("view_range")
            line = span[0] if isinstance(span, list) and span else arguments.get("offset", arguments.get("start_line"))
            line = line if isinstance(line, int) and line > 0 else 1
            partial = any(arguments.get(key) for key in ("view_range", "offset", "limit", "start_line", "end_line"))
            yield Sighting("shown", path, result.text if result.attached is None else "", "", line, not partial)
        elif kind == "write" and (content := argument(arguments, _CONTENT)) is not None:
            yield Sighting("written", path, content)
        elif kind in ("edit", "write"):
            edits = arguments.get("edits")
            for edit in edits if isinstance(edits, list) else [arguments]:
                yield _edit(path, edit if isinstance(edit, dict) else {})
            if "`cat -n`" in result.text[:600]:
                yield Sighting("shown", path, result.text)


def _edit(path: str, edit: Mapping[str, Any]) -> Sighting:
    if not (old := argument(edit, _OLD)):
        return Sighting("altered", path)
    everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
    return Sighting("replaced", path, argument(edit, _NEW) or "", old, whole=everywhere)


def _shell(command: str, result: Part) -> Iterator[Sighting]:
    command = without_cd(command)
    if "*** Begin Patch" in command:
        yield from () if failed(result) else _patch(command)
        return
    if len(command) < 500:
        for pattern in _VIEWS:
            if view := pattern.fullmatch(command):
                found = view.groupdict()
                if not failed(result):
                    line = int(found.get("line") or 1)
                    yield Sighting("shown", view["path"], output_of(result), "", max(1, line), "whole" in found)
                return
    if (grep := _GREP.match(command[:2_000])) and "&&" not in command[grep.end() :]:
        words = _WORD.findall(grep[0])
        flags = "".join(word for word in words if word[:1] == "-" and word[1:2] != "-")
        searched = next((word.strip("'\"") for word in words[:1:-1] if "." in word), None)
        if "n" in flags:
            yield from _matches(output_of(result), searched)
        elif searched and not failed(result) and set(flags) & set("ABC") and not set(flags) & set("rR"):
            yield Sighting("glimpsed", searched, output_of(result)[:MAX_MATCH_CHARS])
        return
    if (heredoc := _HEREDOC.search(command)) and (
        end := command.find(f"\n{heredoc[2] or heredoc[3]}", heredoc.end())
    ) > 0:
        yield Sighting("written", (heredoc[1] or heredoc[4]).strip("'\""), command[heredoc.end() : end + 1])
        command = command[: heredoc.start()] + command[end:]
    command = command[:4_000]
    for statement in _STATEMENT.finditer(command):
        yield from _statement(statement[1], statement[2], failed(result))
    if ">" in command or "tee" in command:
        yield from (Sighting("altered", path) for path in _REDIRECT.findall(command))
    if _SWEEPING.search(command):
        yield Sighting("altered", "*")


def _statement(verb: str, rest: str, failed: bool) -> Iterator[Sighting]:
    words = list(takewhile(lambda word: word not in ("&&", ";", "|"), _WORD.findall(rest)))
    paths = [word.strip("'\"") for word in words if not word.startswith(("-", "2>")) and " " not in word]
    if verb == "git commit":
        yield from () if failed else (Sighting("committed", "*"),)
    elif verb == "git reset --hard":
        yield Sighting("altered" if failed else "restored", "*", old="".join(paths[:1]))
    elif failed or verb.endswith("i"):
        yield from (Sighting("altered", path) for path in paths)
    elif verb.endswith("rm"):
        yield from (Sighting("deleted", path) for path in paths)
    elif verb.endswith(("mv", "cp")):
        for source in paths[:-1]:
            into_folder = len(paths) > 2 or paths[-1].endswith(("/", "."))
            yield Sighting("copied", join(paths[-1], basename(source)) if into_folder else paths[-1], old=source)
            if verb != "cp":
                yield Sighting("deleted", source)
    elif "--staged" not in words:
        revision = paths.pop(0) if words[1:2] == ["--"] and paths else ""
        yield from (Sighting("restored", "*" if path == "." else path, old=revision) for path in paths)


def _matches(output: str, searched: str | None) -> Iterator[Sighting]:
    output = output[:MAX_MATCH_CHARS].rpartition("\n")[0] if len(output) > MAX_MATCH_CHARS else output
    if output[:1].isdigit():
        if searched:
            yield Sighting("matched", searched, output)
        return
    by_path: dict[str, list[str]] = {}
    for path, line in _MATCH.findall(f"\n{output}"):
        by_path.setdefault(path, []).append(line)
    yield from (Sighting("matched", path, "\n".join(lines)) for path, lines in by_path.items() if "." in path)


def _patch_call(arguments: Mapping[str, Any]) -> Iterator[Sighting]:
    operation = arguments.get("operation")
    if isinstance(operation, dict):
        verb = {"create_file": "Add", "delete_file": "Delete"}.get(str(operation.get("type")), "Update")
        yield from _patch(f"*** {verb} File: {operation.get('path')}\n{operation.get('diff', '')}")
    else:
        yield from _patch(argument(arguments, ("input", "patch", "patchText", *_CONTENT)) or "")


def _patch(patch: str) -> Iterator[Sighting]:
    _, *sections = _PATCH_FILE.split(patch.partition("*** End Patch")[0])
    for verb, path, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        path = path.strip()
        if verb == "Delete" or body.startswith("*** Move to:"):
            yield Sighting("deleted", path)
        elif verb == "Add":
            yield Sighting("written", path, "".join(line[1:] for line in body.splitlines(keepends=True)))
        else:
            for hunk in filter(str.strip, re.split(r"(?m)^@@.*\n", body)):
                lines = [line for line in hunk.splitlines() if not line.startswith("***")]
                old = "\n".join(line[1:] for line in lines if line[:1] != "+")
                new = "\n".join(line[1:] for line in lines if line[:1] != "-")
                yield Sighting("replaced", path, new, old) if old.strip() else Sighting("altered", path)
