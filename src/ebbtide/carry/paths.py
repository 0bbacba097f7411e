"""Finds the paths that a text names, and writes paths as a tree that shares their folders."""

import re
from collections.abc import Iterable
from posixpath import commonpath

from ebbtide.core.estimate import weigh

_FILE_NAME = r"[\w-][\w.-]{0,80}\.[a-z][a-z0-9]{0,5}(?![\w/-]|\.\w)"
_NAME = re.compile(rf"(?:^|(?<=\d )|(?<=  )){_FILE_NAME}(?=\*?$|  )", re.MULTILINE)
_FROM_SLASH = re.compile(rf"/(?:[\w.@~\[\]()-]{{0,80}}+/){{0,20}}+{_FILE_NAME}")
_QUOTED = re.compile(r"""['"]([\w./~-]{1,300}\.\w{1,6})['"]""")
_FOLDER = re.compile(r"[\w.@~-]*")
_NOISE = re.compile(r"//|node_modules|__pycache__|\.git/|\.venv|site-packages|\.(?:beam|class|o|pyc)$")
MAX_SCANNED = 50_000


def nested_paths(text: str) -> list[str]:
    """The paths that have a folder, each once."""
    # A pattern that opens with a literal is found many times faster, so the first folder is matched apart, backwards.
    paths = []
    for rest, at in {match[0]: match.start() for match in _FROM_SLASH.finditer(text, 0, MAX_SCANNED)}.items():
        folder = _FOLDER.match(text[max(0, at - 60) : at][::-1])
        path = rest[1:] if folder and folder[0] in ("a", "b", "...") else (folder[0][::-1] if folder else "") + rest
        if not _NOISE.search(path):
            paths.append(path)
    return paths


def bare_names(listing: str) -> list[str]:
    return _NAME.findall(listing, 0, 8_000)


def quoted_paths(script: str) -> list[str]:
    """The quoted paths in a program's text."""
    return list(dict.fromkeys(_QUOTED.findall(script, 0, MAX_SCANNED)))


def common_root(paths: Iterable[str]) -> str:
    """The deepest folder that holds most of the absolute paths."""
    folders = sorted(path.rpartition("/")[0] or "/" for path in paths if path[:1] == "/" and path[:5] != "/tmp/")
    span = len(folders) * 2 // 3
    common = map(commonpath, dict.fromkeys(zip(folders, folders[span:], strict=False)))
    root = max(common, key=len, default="/")
    return "" if root == "/" else f"{root}/"


def tree(marked: Iterable[tuple[str, str]], budget: float, root: str = "") -> str:
    """Paths with their marks, in this order until the budget is spent. An unmarked namesake is left out."""
    folders: dict[str, dict[str, str]] = {}
    names: set[str] = set()
    for path, mark in marked:
        folder, _, name = path.removeprefix(root).removeprefix("./").rpartition("/")
        if name in folders.get(folder, ()) or (not mark and name in names):
            continue
        budget -= weigh(name) + 1 + len(mark) / 2 + (0 if folder in folders else weigh(folder) * 0.6 + 2)
        if budget < 0:
            break
        folders.setdefault(folder, {})[name] = mark
        names.add(name)
    lines, above = [], [""]
    for folder in sorted(folders, key=lambda name: name.split("/")):
        while len(above) > 1 and not folder.startswith(f"{above[-1]}/"):
            above.pop()
        label = folder[len(above[-1]) + 1 :] if len(above) > 1 else folder or "."
        lines.append(f"{' ' * (len(above) - 1)}{label}/: {' '.join(map(''.join, sorted(folders[folder].items())))}")
        if folder:
            above.append(folder)
    return "\n".join(lines)
