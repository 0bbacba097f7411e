"""One live copy of each file, rebuilt from every read, write and edit of it in the history."""

import re
from collections.abc import Iterator
from posixpath import normpath

from ebbtide.carry.sightings import Sighting

MAX_LINES = 200_000

_NUMBER = r" *(\d{1,7})(?:→|\t|: |\| ?)"
_NUMBERED = re.compile(rf"^{_NUMBER}", re.MULTILINE)
_NUMBERED_LINE = re.compile(rf"^{_NUMBER}(.*)", re.MULTILINE)
_GREP_LINE = re.compile(r"^(\d{1,7})[:-](.*)", re.MULTILINE)
_CUT_SHORT = re.compile(
    r"(?:…\d+ \w+ truncated…|\n+\[(?:Showing lines|\d+ more lines|\.\.\.|Output truncated)|<response clipped>)"
)
_CHANGES = ("written", "replaced", "altered", "copied")
_CLUES = ("truncated", "[Showing", "more lines", "clipped>", "[...")


class File:
    """Sightings are applied only when the text is asked for: most files never make it into a carry-over."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.touches: list[tuple[int, str]] = []
        self.changed = self.deleted = self.read = False
        self._pending: list[tuple[int, Sighting]] = []
        self.lines: list[str | None] = []
        """None where a line was never seen."""
        self.seen: list[int] = []
        """For each line, the last message that showed it."""
        self.focus: list[int] = []
        """For each line, the last message that edited it or looked at it closely."""
        self.loose: list[tuple[int, str]] = []
        """Text whose place in the file is unknown."""
        self.complete = False
        self.outline: list[tuple[int, str]] | None = None
        """Its definitions by line, once they have been looked for."""
        self.doubted = 0
        """Lines seen before this message may be out of date."""
        self._first: list[str | None] | None = None
        self._committed: list[str | None] | None = None
        """Its lines before the first change, and before the first change since a commit."""
        self.repeats: list[tuple[int, int, int]] = []
        """Reads that showed known text again: the message, the one that had shown it last, and its characters."""

    def add(self, index: int, sighting: Sighting) -> None:
        kind = sighting.kind
        if not self.touches or self.touches[-1][0] != index:
            self.touches.append((index, kind))
        self.changed |= kind in _CHANGES
        self.read |= kind == "shown"
        self.deleted = kind == "deleted" or (self.deleted and kind == "altered")
        self._pending.append((index, sighting))

    def undergo(self, index: int, sighting: Sighting) -> None:
        """Note what happened to every file, which says nothing of the agent's interest in this one."""
        self._pending.append((index, sighting))

    def copy(self, index: int, source: "File") -> None:
        source.settle()
        self.add(index, Sighting("copied", self.path))
        self.settle()
        self.lines, self.seen, self.focus = list(source.lines), list(source.seen), list(source.focus)
        self.loose, self.complete, self.doubted = list(source.loose), source.complete, source.doubted

    def settle(self) -> "File":
        for index, sighting in self._pending:
            self.outline = None
            if sighting.kind in _CHANGES and self._committed is None:
                self._committed = list(self.lines)
                self._first = self._committed if self._first is None else self._first
            match sighting.kind:
                case "committed":
                    self._committed = None
                case "restored":
                    self._restored(index, self._committed if sighting.old in ("", "HEAD") else self._first)
                case "glimpsed":
                    self._glimpsed(index, sighting.text)
                case "shown":
                    self._shown(index, sighting)
                case "matched":
                    self._matched(index, sighting.text)
                case "written":
                    self.reset(index, sighting.text.removesuffix("\n").split("\n"))
                case "replaced":
                    self._replaced(index, sighting)
                case "altered":
                    self.doubted = index
                case "deleted":
                    self.reset(index, [])
        self._pending.clear()
        return self

    def reset(self, index: int, lines: list[str]) -> None:
        focus = self.focus[: len(lines)]
        self.lines, self.seen, self.focus = list(lines), [index] * len(lines), focus + [0] * (len(lines) - len(focus))
        self.loose, self.complete, self.doubted = [], bool(lines), 0

    def _restored(self, index: int, lines: list[str | None] | None) -> None:
        """Git's copy was never seen. The text from before the agent's changes is the likeliest, and is doubted."""
        self.doubted = index
        if lines and lines != self.lines:
            kept = set(self.lines)
            self.lines, self.seen, self.loose = list(lines), [int(line is not None) for line in lines], []
            self.focus = [0 if line in kept else index for line in lines]
            self.complete = self.complete and None not in lines

    def _glimpsed(self, index: int, text: str) -> None:
        known = "\n".join([line or "" for line in self.lines])
        for stretch in text.strip("\n").split("\n--\n"):
            if (at := known.find(stretch)) >= 0:
                start, count = known.count("\n", 0, at), stretch.count("\n") + 1
                self.seen[start : start + count] = self.focus[start : start + count] = [index] * count
            elif stretch.count("\n") > 1:
                self.loose = [*((at, old) for at, old in self.loose if old not in stretch), (index, stretch)]

    def _shown(self, index: int, sighting: Sighting) -> None:
        text, whole = sighting.text, sighting.whole
        if any(clue in text for clue in _CLUES) and (mark := _CUT_SHORT.search(text)):
            text, whole = text[: mark.start() + 1].rpartition("\n")[0], False
        runs = list(_runs(text, sighting.line))
        for start, lines in runs:
            if start + len(lines) > MAX_LINES:
                return
            known = self.lines[start : start + len(lines)]
            if known == lines and self.doubted <= (last := min(self.seen[start : start + len(lines)])):
                self.repeats.append((index, last, sum(map(len, lines))))
            if whole and start == 0 and len(runs) == 1 and len(lines) != 2_000:
                self.reset(index, lines)
                return
            if known != lines and any(old not in (None, new) for old, new in zip(known, lines, strict=False)):
                self._realign(index, start, lines)
            self._put(index, start, lines, closely=len(lines) <= 120)

    def _realign(self, index: int, start: int, lines: list[str]) -> None:
        """The file is not as we knew it. Follow a plain shift, and doubt the rest."""
        self.doubted = index
        for offset, line in enumerate(lines[:20]):
            if len(line) > 20 and self.lines.count(line) == 1:
                was, now = self.lines.index(line) - offset, start
                if 0 <= was < now:
                    self._splice(was, was, [None] * (now - was), 0)
                elif was > now:
                    self._splice(now, was, [], 0)
                return

    def _matched(self, index: int, text: str) -> None:
        for number, line in _GREP_LINE.findall(text):
            at = int(number) - 1
            if not 0 <= at < MAX_LINES:
                continue
            if at < len(self.lines) and self.lines[at] is not None:
                if self.lines[at] == line:
                    self.focus[at] = index
            elif not self.complete:
                self._put(index, at, [line], closely=True)

    def _put(self, index: int, start: int, lines: list[str], closely: bool) -> None:
        end = start + len(lines)
        if (missing := end - len(self.lines)) > 0:
            self._splice(len(self.lines), len(self.lines), [None] * missing, 0)
        self.lines[start:end], self.seen[start:end] = lines, [index] * len(lines)
        if closely:
            self.focus[start:end] = [index] * len(lines)
        if self.loose:
            shown = "\n".join(lines)
            self.loose = [(at, text) for at, text in self.loose if text not in shown]

    def _splice(self, start: int, end: int, lines: list[str] | list[None], index: int) -> None:
        self.lines[start:end] = lines
        self.seen[start:end] = self.focus[start:end] = [index] * len(lines)

    def _replaced(self, index: int, edit: Sighting) -> None:
        text = "\n".join(["\0" if line is None else line for line in self.lines])
        places: list[int] = []
        while (at := text.find(edit.old, places[-1] + len(edit.old) if places else 0)) >= 0:
            places.append(at)
            if not edit.whole:
                break
        if len(places) > 200:
            self.doubted = index
            return
        for at in reversed(places):
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at + len(edit.old))
            end = len(text) if end < 0 else end
            first = text.count("\n", 0, start)
            new = text[start:at] + edit.text + text[at + len(edit.old) : end]
            last = first + text.count("\n", start, end) + 1
            self._splice(first, last, new.split("\n"), index)
            for number in range(first, first + new.count("\n") + 1):
                if self.lines[number] == "\0":
                    self.lines[number] = None
            text = text[:start] + new + text[end:]
        if not places:
            self._replaced_elsewhere(index, edit)

    def _replaced_elsewhere(self, index: int, edit: Sighting) -> None:
        for position, (_, text) in enumerate(self.loose):
            if edit.old in text:
                self.loose[position] = index, text.replace(edit.old, edit.text, -1 if edit.whole else 1)
                return
        gone = {line for line in edit.old.split("\n") if len(line.strip()) > 8}
        overlapping = not gone.isdisjoint(self.lines)
        if overlapping:
            self.lines = [None if line in gone else line for line in self.lines]
        if self.complete or overlapping:
            self.doubted, self.complete = index, False
        self.loose = [(at, text) for at, text in self.loose if gone.isdisjoint(text.split("\n"))]
        if edit.text.strip():
            self.loose.append((index, edit.text))


def _runs(text: str, line: int) -> Iterator[tuple[int, list[str]]]:
    """Stretches of consecutive lines in a read's output, each with the index of its first."""
    first = _NUMBERED.search(text, 0, 700)
    if first is None or (first.start() == 0 and int(first[1]) != line) or text.count("\n", 0, first.start()) > 4:
        if text.strip() and "`cat -n`" not in text[:600]:
            yield line - 1, text.removesuffix("\n").split("\n")
        return
    found = _NUMBERED_LINE.findall(text)
    start = int(found[0][0])
    if len(found) * 2 < text.count("\n") - 12:
        yield line - 1, text.removesuffix("\n").split("\n")
    elif int(found[-1][0]) - start == len(found) - 1:
        yield max(0, start - 1), [content for _, content in found]
    else:
        yield from ((int(number) - 1, [content]) for number, content in found if int(number))


class Files:
    """Files by path. A relative path and an absolute one that ends with it are the same file."""

    def __init__(self) -> None:
        self.all: list[File] = []
        self._by_name: dict[str, list[File]] = {}
        self._by_path: dict[str, File] = {}

    def see(self, index: int, sighting: Sighting) -> File | None:
        if sighting.path == "*":
            for known in self.all:
                known.undergo(index, sighting)
            return None
        source = self._find(normpath(sighting.old)) if sighting.kind == "copied" else None
        if sighting.kind == "copied" and source is None:
            sighting = Sighting("altered", sighting.path)
        file = self._by_path.get(sighting.path) or self._find(path := normpath(sighting.path))
        if file is None:
            if sighting.kind == "deleted":
                for inside in self.all:
                    if f"/{path.lstrip('/')}/" in f"/{inside.path}":
                        inside.add(index, sighting)
            if sighting.kind in ("deleted", "altered", "restored"):
                return None
            file = File(path)
            self.all.append(file)
            self._by_name.setdefault(path.rpartition("/")[2], []).append(file)
            self._by_path[sighting.path] = file
        if source:
            file.copy(index, source)
        else:
            file.add(index, sighting)
        return file

    def _find(self, path: str) -> File | None:
        namesakes = self._by_name.get(path.rpartition("/")[2], ())
        same = [file for file in namesakes if file.path == path] or [
            file for file in namesakes if file.path.endswith(f"/{path}") or path.endswith(f"/{file.path}")
        ]
        if len(same) != 1 or ("/" not in same[0].path and path != same[0].path and not path.startswith("/")):
            return None
        return same[0]
