"""The files of a conversation, and which of them a path means."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from posixpath import normpath

from ebbtide.carry.files import File, Noted
from ebbtide.carry.sightings.base import EVERY_FILE, Sighting

MAX_PATH_CHARS = 1_000
MAX_LATEST = 600
MAX_NAMESAKES = 50


class Workspace:
    """A relative path and a longer one that ends with it are one file, if no other could be meant."""

    def __init__(self) -> None:
        self.all: dict[File, None] = {}
        """In the order of their last use."""
        self.roots: set[str] = set()
        """Folders that commands are known to have run in. Only there does a bare name mean a known file."""
        self._by_path: dict[str, File] = {}
        self._by_suffix: defaultdict[str, list[File]] = defaultdict(list)
        self._by_folder: defaultdict[str, list[File]] = defaultdict(list)
        self._to_all: list[Noted] = []
        self._order = count()

    def see(self, index: int, sighting: Sighting) -> File | None:
        noted = next(self._order), index, sighting
        if sighting.path == EVERY_FILE:
            self._to_all.append(noted)
            return None
        if len(sighting.path) > MAX_PATH_CHARS:
            return None
        kind = sighting.kind
        path = sighting.path if sighting.path in self._by_path else _normal(sighting.path)
        file = self._find(path)
        source = self._find(_normal(sighting.old[:MAX_PATH_CHARS])) if kind == "copied" else None
        if kind == "copied" and source is None:
            noted, kind = (noted[0], index, Sighting("altered", path)), "altered"
        if kind not in ("shown", "matched", "glimpsed"):
            for other in self._namesakes(path):
                if other is not file:
                    other.note((noted[0], index, Sighting("doubted", path)))
        if file is None and kind == "deleted":
            for inside in self._by_folder.get(path.rpartition("/")[2], ()):
                if not inside.deleted and f"/{path.lstrip('/')}/" in f"/{inside.path}":
                    inside.touch(noted)
        if kind == "doubted" or (file is None and kind in ("deleted", "altered", "restored")):
            if file:
                file.note(noted)
            return None
        if file is None:
            file = File(path, self._to_all)
            self._name(file, path)
        elif len(path) > len(file.path):
            del self._by_path[file.path]
            self._name(file, path)
        file.touch(noted)
        self.all.pop(file, None)
        self.all[file] = None
        if source and source is not file:
            file.take_text(source)
        return file

    def latest(self) -> list[File]:
        """The newest first. No budget reaches further back than these."""
        return list(islice(reversed(self.all), MAX_LATEST))

    def _name(self, file: File, path: str) -> None:
        known = len(file.path) if file.path != path else 0
        file.path, self._by_path[path] = path, file
        for suffix in _suffixes(path):
            if len(suffix) >= known:
                self._by_suffix[suffix].append(file)
        for folder in path.split("/")[:-1]:
            self._by_folder[folder].append(file)

    def _namesakes(self, path: str) -> list[File]:
        shorter = [file for suffix in _suffixes(path) if (file := self._by_path.get(suffix))]
        return shorter + self._by_suffix.get(path, [])[-MAX_NAMESAKES:]

    def _find(self, path: str) -> File | None:
        if file := self._by_path.get(path):
            return file
        namesakes = self._namesakes(path)
        rooted = [file for file in namesakes if _root(file.path, path) in self.roots]
        if len(rooted) == 1:
            return rooted[0]
        if len(namesakes) != 1 or "/" not in min(namesakes[0].path, path, key=len):
            return None
        self.roots.add(_root(namesakes[0].path, path))
        return namesakes[0]


def _root(one: str, other: str) -> str:
    """Of two paths of which one ends with the other, the folder that makes them the same."""
    return max(one, other, key=len)[: abs(len(one) - len(other)) - 1]


def _normal(path: str) -> str:
    return normpath(path.replace("\\", "/"))


def _suffixes(path: str) -> Iterator[str]:
    while path := path.partition("/")[2]:
        yield path
