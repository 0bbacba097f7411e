"""What a shell command shows of files, and does to them."""

import re
from collections.abc import Iterator
from posixpath import basename, join

from msgspec import structs

from ebbtide.carry.paths import quoted_paths
from ebbtide.carry.sightings.base import EVERY_FILE, Sighting
from ebbtide.carry.sightings.commands import Command, pipelines
from ebbtide.carry.sightings.outputs import MAX_MATCH_CHARS, Outcome, matches
from ebbtide.carry.sightings.patches import patch

_RANGE = re.compile(r"(\d{1,9}),(\d{1,9})p")
_SWEEPING = re.compile(
    r"git (?:stash(?! list| show)|pull|merge(?!-)|rebase|switch(?! -c)|apply|am|revert|cherry-pick)\b|patch\b|"
    r"(?:\S+ ){0,3}(?:black|isort|gofmt|rustfmt|autopep8|clang-format|pre-commit|fmt|format|lint:fix)(?: |$)|"
    r".* --(?:fix|write|in-place)\b"
)
_ONLY_CHECKS = ("--check", "--check-formatted", "--diff", "--dry-run")
_LOOKERS = {"cat", "echo", "find", "grep", "head", "ls", "nl", "printf", "rg", "tail", "wc"}
_INTERPRETERS = ("python", "node", "ruby", "perl", "bun", "php")
_WRITES = re.compile(r"""write|['"][wa]b?\+?['"]|dump\(|rename|unlink|inplace""", re.IGNORECASE)


def shell(command: str, result: Outcome, folder: str) -> Iterator[Sighting]:
    """`folder` is where the command starts, if that is known."""
    if "*** Begin Patch" in command:
        opening = pipelines(command.partition("*** Begin Patch")[0])
        folder = join(folder, *(first.words[-1] for first, *_ in opening if first.words[0] == "cd"))
        yield from () if result.failed else (placed(found, folder) for found in patch(command))
        return
    work = []
    for pipeline in pipelines(command):
        if pipeline[0].words[0] == "cd":
            folder = join(folder, (pipeline[0].words[1:] or ["~"])[-1])
        else:
            work.append((pipeline, folder))
    if not result.failed:
        yield from _looks(work, result.text)
    for pipeline, folder in work:
        for stage in pipeline:
            yield from (placed(found, folder) for found in _changes(stage, result.failed))


def placed(found: Sighting, folder: str) -> Sighting:
    if found.path != EVERY_FILE and any(mark in found.path for mark in "*?$`{"):
        return Sighting("doubted", EVERY_FILE)
    if not folder or found.path == EVERY_FILE:
        return found
    old = _inside(folder, found.old) if found.kind == "copied" else found.old
    return structs.replace(found, path=_inside(folder, found.path), old=old)


def _inside(folder: str, path: str) -> str:
    return path if path.startswith("~") else join(folder, path)


def _looks(work: list[tuple[list[Command], str]], output: str) -> Iterator[Sighting]:
    """Output is shared among several reads only if each is of a known length."""
    views = [(asked, folder) for pipeline, folder in work if (asked := _view(pipeline))]
    if len(work) == 1 and not views:
        yield from (placed(found, work[0][1]) for found in _search(work[0][0], output))
    lines = output.removesuffix("\n").split("\n") if len(views) == len(work) > 1 else []
    counts = [count for (_, count), _ in views]
    divisible = bool(lines) and all(counts) and sum(counts) == len(lines)
    start = 0
    for (view, count), folder in views:
        text = output if len(work) == 1 else "\n".join(lines[start : start + count]) if divisible else ""
        start += count
        yield placed(structs.replace(view, text=text), folder)


def _view(pipeline: list[Command]) -> tuple[Sighting, int] | None:
    """The read that a pipeline makes, and how many lines it asks for; 0 if that is unknown."""
    first, last = pipeline[0], pipeline[-1]
    program, *arguments = first.words
    if program not in ("cat", "nl", "sed", "head") or len(pipeline) > 2 or not (arguments and last.words):
        return None
    path, options = arguments[-1], " ".join(arguments[:-1])
    if last.writes or first.writes or path.startswith("-") or any(mark in path for mark in "*?$`{<"):
        return None
    numbered = (program, options) in (("cat", "-n"), ("nl", "-ba"))
    if numbered or (program, options) == ("cat", ""):
        if first is last:
            return Sighting("shown", path, whole=True, numbered=numbered), 0
        program, *limits = last.words
    elif first is last:
        limits = arguments[:-1]
    else:
        return None
    if program == "sed" and len(limits) == 2 and limits[0] == "-n" and (span := _RANGE.fullmatch(limits[1])):
        line = max(1, int(span[1]))
        return Sighting("shown", path, line=line, numbered=numbered), max(0, int(span[2]) - line + 1)
    if program == "head" and "".join(limits).lstrip("-n").isdecimal() == bool(limits):
        return Sighting("shown", path, numbered=numbered), 0
    return None


def _search(pipeline: list[Command], output: str) -> Iterator[Sighting]:
    words = pipeline[0].words[pipeline[0].words[0] == "git" :]
    filtered = any(stage.words[:1] not in (["head"], ["tail"], ["grep"], ["sort"]) for stage in pipeline[1:])
    if words[:1] not in (["grep"], ["rg"]) or filtered:
        return
    flags = set("".join(word for word in words if word[:1] == "-" and word[1:2] != "-"))
    searched = words[-1] if "." in words[-1][1:] and len(words) > 2 and "*" not in words[-1] else None
    if "o" in flags:
        return
    if "n" in flags:
        yield from matches(output, searched)
    elif searched and flags & set("ABC") and not flags & set("rR"):
        yield Sighting("glimpsed", searched, output[:MAX_MATCH_CHARS])


def _changes(command: Command, failed: bool) -> Iterator[Sighting]:
    words = command.words
    program = basename(words[0]) if words else ""
    writes = [*command.writes, *(_operands(words[1:]) if program == "tee" else ())]
    exact = words == ["cat"] and command.literal and not (command.appends or failed)
    for path in writes:
        if not any(mark in path for mark in "$`"):
            yield Sighting("written", path, command.body) if exact and command.body else Sighting("altered", path)
    if program == "find" and "-exec" in words:
        program, words = "xargs", words[words.index("-exec") :]
    if program in _LOOKERS:
        return
    in_place = any(word[:1] == "-" and "i" in word[:4] for word in words)
    if program == "xargs":
        if in_place or "rm" in words or "mv" in words:
            yield Sighting("doubted", EVERY_FILE)
    elif program in ("sed", "perl") and in_place:
        yield from (Sighting("altered", path) for path in _operands(words[1:])[1:] if " " not in path)
    elif program in ("rm", "mv", "cp"):
        yield from _file_operation(program, words[1:], failed)
    elif program == "git" and words[1:2] in (["rm"], ["mv"]):
        yield from () if "--cached" in words else _file_operation(words[1], words[2:], failed)
    elif program == "git" and words[1:2] in (["commit"], ["reset"], ["checkout"], ["restore"]):
        yield from _git(words[1], words[2:], failed)
    elif _SWEEPING.match(" ".join(words[:12])[:300]):
        yield from () if any(word in _ONLY_CHECKS for word in words) else (Sighting("doubted", EVERY_FILE),)
    elif program.startswith(_INTERPRETERS) and _WRITES.search(script := command.body or " ".join(words[2:])):
        yield from (Sighting("doubted", path) for path in quoted_paths(script))


def _operands(words: list[str]) -> list[str]:
    return [word for word in words if word and not word.startswith("-")]


def _file_operation(verb: str, words: list[str], failed: bool) -> Iterator[Sighting]:
    paths = _operands(words)
    if failed:
        yield from (Sighting("doubted", path) for path in paths)
    elif verb == "rm":
        yield from (Sighting("deleted", path) for path in paths)
    else:
        for source in paths[:-1]:
            target = paths[-1]
            if (
                len(paths) > 2
                or target.endswith(("/", "."))
                or ("." in basename(source) and "." not in basename(target))
            ):
                target = join(target, basename(source))
            yield Sighting("copied", target, old=source)
            if verb == "mv":
                yield Sighting("deleted", source)


def _git(verb: str, words: list[str], failed: bool) -> Iterator[Sighting]:
    paths = _operands(words)
    if verb == "commit":
        yield from () if failed else (Sighting("committed", EVERY_FILE),)
    elif verb == "reset":
        if "--hard" in words:
            yield Sighting("doubted" if failed else "restored", EVERY_FILE, old="".join(paths[:1]))
    elif "--staged" in words or "-b" in words:
        return
    elif failed or (verb == "checkout" and "--" not in words and not all("." in path for path in paths)):
        yield Sighting("doubted", EVERY_FILE)
    else:
        revision = paths.pop(0) if words[1:2] == ["--"] and paths else ""
        yield from (Sighting("restored", EVERY_FILE if path == "." else path, old=revision) for path in paths)
