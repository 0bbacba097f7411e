"""What a tool call and its result tell of files. Only the conversation is read, never the disk."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ebbtide.carry.sightings.base import Sighting
from ebbtide.carry.sightings.outputs import Outcome, matches
from ebbtide.carry.sightings.patches import patch
from ebbtide.carry.sightings.shell import shell
from ebbtide.core.toolbox import PATH, argument, command_of

_OLD = ("old_string", "oldText", "old_str", "oldString", "old_text", "old")
_NEW = ("new_string", "newText", "new_str", "newString", "new_text", "new")
_CONTENT = ("content", "file_text", "contents", "text")
_PLAIN_READ = {*PATH, "command", "description", "explanation", "encoding"}
_MODIFIED = re.compile(r"Note: (\S[^\n]{0,500}?) was modified")


def sightings(kind: str, arguments: Mapping[str, Any], result: Outcome) -> Iterator[Sighting]:
    if kind == "shell":
        yield from shell(command_of(arguments), result, working_folder(arguments))
    elif result.failed or arguments.get("dryRun") or arguments.get("dry_run"):
        return
    elif kind == "patch":
        yield from patch(_patch_text(arguments))
    elif kind == "grep":
        yield from matches(result.text, argument(arguments, PATH))
    elif path := argument(arguments, PATH):
        if kind == "read":
            yield _read(path, arguments, result.text)
        elif arguments.get("append") or arguments.get("mode") == "append":
            yield Sighting("altered", path)
        elif kind == "write" and (content := argument(arguments, _CONTENT)) is not None:
            yield Sighting("written", path, content)
        elif kind in ("edit", "write"):
            edits = arguments.get("edits")
            for edit in edits if isinstance(edits, list) else [arguments]:
                yield _edit(path, edit if isinstance(edit, dict) else {})
            if "`cat -n`" in result.text[:600]:
                yield Sighting("shown", path, result.text, numbered=True)


def working_folder(arguments: Mapping[str, Any]) -> str:
    return argument(arguments, ("workdir", "cwd", "working_directory")) or ""


def announced(notice: str) -> Iterator[Sighting]:
    """Changes that the harness reports, made by a person or a linter."""
    return (Sighting("doubted", path) for path in _MODIFIED.findall(notice))


def _read(path: str, arguments: Mapping[str, Any], text: str) -> Sighting:
    span = arguments.get("view_range")
    line = span[0] if isinstance(span, list) and span else arguments.get("offset", arguments.get("start_line", 1))
    others = [key for key, value in arguments.items() if value and key not in _PLAIN_READ]
    if arguments.get("tail") or (line and not (isinstance(line, int) and line > 0)):
        return Sighting("glimpsed", path, text)
    return Sighting("shown", path, text, line=line or 1, whole=not others)


def _edit(path: str, edit: Mapping[str, Any]) -> Sighting:
    if not (old := argument(edit, _OLD)):
        return Sighting("altered", path)
    everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
    return Sighting("replaced", path, argument(edit, _NEW) or "", old, whole=everywhere)


def _patch_text(arguments: Mapping[str, Any]) -> str:
    operation = arguments.get("operation")
    if isinstance(operation, dict):
        verb = {"create_file": "Add", "delete_file": "Delete"}.get(str(operation.get("type")), "Update")
        return f"*** {verb} File: {operation.get('path')}\n{operation.get('diff', '')}"
    return argument(arguments, ("input", "patch", "patchText", *_CONTENT)) or ""
