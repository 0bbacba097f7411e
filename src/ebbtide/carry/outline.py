"""An outline of what was seen and dropped: files by folder, and what each defines."""

import re
from collections.abc import Iterator
from posixpath import commonpath

from ebbtide.carry import sightings
from ebbtide.carry.files import File
from ebbtide.carry.ledger import Step
from ebbtide.carry.scene import Scene
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence
from ebbtide.core.toolbox import command_of

_DEFINITION = re.compile(
    r"[ \t]{0,4}(?:(?:export|default|pub(?:\(crate\))?|public|private|protected|static|async|abstract|final) )*"
    r"(?:(def|defp|defmodule|defmacro|class|function|func|fn|interface|type|struct|enum|trait|impl|module)"
    r" (?:\([^)]{0,60}\) )?([A-Za-z_$][\w$.?!]*)"
    r"|(?!(?:if|for|while|switch|catch|return|super|with|constructor)\b)"
    r"([a-z]\w+)\([^()]{0,200}\)(?:: [^=;{]{1,80})? \{$)"
    r"|(?:export )?(const|let|var) ([A-Za-z_$][\w$]*)|([A-Z][A-Z_0-9]{3,}) *[:=]"
)
_HEADING = re.compile(r"#{1,3} .{1,60}")
_PATH = re.compile(r"(?<![\w/.@~\[\]()-])((?:/?[\w.@~\[\]()-]+/)*)([\w-][\w.-]*\.[a-z][a-z0-9]{0,5})(?![\w(./-])")
_LISTS = re.compile(r"\b(?:ls|find|tree|fd|git (?:status|ls-files|diff|show|add|commit)|wc|rg|grep)\b")
_LS = re.compile(r"\bls(?: -\w+)* ?([^\s|;&*]*)")
_NOISE = re.compile(r"node_modules|__pycache__|\.git/|\.venv|site-packages")
MAX_LISTED = 60
"""Paths taken from one result."""


def file_tree(scene: Scene, files: list[tuple[float, File]], budget: float) -> str:
    """Files read and changed, cumulative; then, as far as the budget goes, files that were only listed."""
    folders: dict[str, dict[str, str]] = {}
    names: set[str] = set()
    roots = [file.path for _, file in files[:200] if file.path.startswith("/")]
    root = _root(roots)
    for path, mark in _paths(scene, files):
        folder, _, name = (path.removeprefix(root) if root else path).removeprefix("./").rpartition("/")
        if name in folders.get(folder, ()) or (not mark and name in names):
            continue
        budget -= weigh(name) + 1 + len(mark) / 2 + (0 if folder in folders else weigh(folder) * 0.6 + 2)
        if budget < 30:
            break
        folders.setdefault(folder, {})[name] = mark
        names.add(name)
    if not folders:
        return ""
    lines, above = [], [""]
    for folder in sorted(folders, key=lambda name: name.split("/")):
        while len(above) > 1 and not folder.startswith(f"{above[-1]}/"):
            above.pop()
        label = folder[len(above[-1]) + 1 :] if len(above) > 1 else folder or "."
        lines.append(
            f"{' ' * (len(above) - 1)}{label}/: {' '.join(n + m.strip() for n, m in sorted(folders[folder].items()))}"
        )
        if folder:
            above.append(folder)
    return fence("files", "\n".join(lines), under=root, marks="* changed, + read, (deleted); others were only listed")


def _root(paths: list[str]) -> str:
    """The deepest folder that holds most of these paths."""
    paths = sorted(path.rpartition("/")[0] or "/" for path in paths)
    span = len(paths) * 2 // 3
    common = [commonpath([paths[start], paths[start + span]]) for start in range(len(paths) - span)]
    root = max(common, key=len, default="/")
    return "" if root == "/" else f"{root}/"


def _paths(scene: Scene, files: list[tuple[float, File]]) -> Iterator[tuple[str, str]]:
    for _, file in files:
        if file.deleted or file.changed or file.read:
            yield file.path, "(deleted)" if file.deleted else "*" if file.changed else "+"
    for step in reversed(scene.ledger.steps):
        if not scene.visible(step.result_at[0]):
            yield from ((path, "") for path in _listed(step))


def _listed(step: Step) -> list[str]:
    if step.listed is None:
        command = command_of(step.call.arguments) if step.kind == "shell" else ""
        if step.files:
            step.listed = [file.path for file in step.files[:MAX_LISTED]]
        elif step.kind in ("glob", "grep", "agent") or _LISTS.search(command[:500]):
            listed = _LS.search(command[:500])
            inside = f"{listed[1].rstrip('/')}/" if listed and listed[1] and "." not in listed[1][-5:] else ""
            found = _PATH.findall(sightings.output_of(step.result)[:8_000])
            paths = ((folder or inside) + name for folder, name in found if folder or listed or step.kind != "shell")
            step.listed = [path for path in dict.fromkeys(paths) if not _NOISE.search(path)][:MAX_LISTED]
        else:
            step.listed = []
    return step.listed


def definitions(scene: Scene, files: list[tuple[float, File]], shown: dict[File, set[int]], budget: float) -> str:
    """What each file defines in the lines that are not in view, with line numbers to read them by."""
    lines, misses = [], 0
    for _, file in files:
        if budget < 40 or misses > 20:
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
        if file.path.endswith((".md", ".mdx")):
            matches = ((n, _HEADING.fullmatch(line)) for n, line in enumerate(file.lines) if line and line[0] == "#")
            file.outline = [(number, match[0]) for number, match in matches if match]
        else:
            matches = (
                (n, _DEFINITION.match(line))
                for n, line in enumerate(file.lines)
                if (line and line[4:5] != " ") or (line and line[0] != " ")
            )
            named = {_label(match): number for number, match in matches if match}
            file.outline = [(number, name) for name, number in named.items()]
    return file.outline


def _label(match: re.Match[str]) -> str:
    keyword, name, method = match[1], match[2], match[3]
    if method or keyword in ("def", "defp", "function", "func", "fn"):
        return f"{method or name}()"
    return f"{keyword} {name}" if keyword else match[5] or match[6]
