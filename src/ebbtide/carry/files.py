"""One live copy of each file, rebuilt from every read, write and edit of it in the history."""

import re
from bisect import bisect_left
from heapq import merge

from ebbtide.carry.sightings.base import Sighting
from ebbtide.carry.sightings.outputs import runs

MAX_GAP = 3_000
"""Text that begins this many lines past all that is known is kept without its place."""
MAX_LOOSE = 50

Noted = tuple[int, int, Sighting]
"""Its order among all sightings, its message, and the sighting."""

_GREP_LINE = re.compile(r"\n(\d{1,7}+)[:-](.*+)")
_CHANGES = ("written", "replaced", "patched", "altered", "copied")


class File:
    """Sightings are applied only when the text is asked for: most files never make it into a carry-over."""

    def __init__(self, path: str, to_all: list[Noted]) -> None:
        self.path = path
        self._to_all, self._settled = to_all, -1
        """What has happened to every file, and the order of the last sighting that was applied."""
        self.touches: list[tuple[int, str]] = []
        self.changed = self.deleted = self.read = False
        self._pending: list[Noted] = []
        self._patched = 0, 0
        """The message of the last hunk, and the line after it."""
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

    def touch(self, noted: Noted) -> None:
        """Note that the agent has used this file."""
        order, index, sighting = noted
        kind = "replaced" if sighting.kind == "patched" else sighting.kind
        if not self.touches:
            self._settled = order - 1
        if not self.touches or self.touches[-1][0] != index:
            self.touches.append((index, kind))
        self.changed |= kind in _CHANGES
        self.read |= kind == "shown"
        self.deleted = kind == "deleted" or (self.deleted and kind == "altered")
        self.note(noted)

    def note(self, noted: Noted) -> None:
        self._pending.append(noted)

    def take_text(self, source: "File") -> None:
        source.settle()
        self.settle()
        self.lines, self.seen, self.focus = list(source.lines), list(source.seen), list(source.focus)
        self.loose, self.complete, self.doubted = list(source.loose), source.complete, source.doubted

    def settle(self) -> "File":
        common = self._to_all[bisect_left(self._to_all, (self._settled + 1,)) :]
        for order, index, sighting in merge(self._pending, common) if common else self._pending:
            self._settled, self.outline = order, None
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
                case "patched":
                    self._hunk(index, sighting)
                case "altered" | "doubted":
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
                self._set_aside(index, stretch)

    def _set_aside(self, index: int, text: str) -> None:
        self.loose = [*((at, old) for at, old in self.loose[-MAX_LOOSE:] if old not in text), (index, text)]

    def _shown(self, index: int, sighting: Sighting) -> None:
        stretches, whole = runs(sighting)
        for start, lines in stretches:
            if start > len(self.lines) + MAX_GAP:
                self._set_aside(index, "\n".join(lines))
                continue
            known = self.lines[start : start + len(lines)]
            if known == lines and self.doubted <= (last := min(self.seen[start : start + len(lines)])):
                self.repeats.append((index, last, sum(map(len, lines))))
            if whole:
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
        for number, line in _GREP_LINE.findall(f"\n{text}"):
            at = int(number) - 1
            if not 0 <= at <= len(self.lines) + MAX_GAP:
                continue
            if at < len(self.lines) and self.lines[at] is not None:
                if self.lines[at] == line:
                    self.focus[at] = index
                elif self.seen[at] >= self.doubted and line.strip()[:80] not in (self.lines[at] or ""):
                    self.doubted = index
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

    def _hunk(self, index: int, hunk: Sighting) -> None:
        lines, old = self.lines, hunk.old.split("\n")
        start = self._patched[1] if self._patched[0] == index else 0
        if hunk.anchor:
            start = next((n for n in range(start, len(lines)) if (lines[n] or "").strip() == hunk.anchor), start)
        places = [n for n in range(start, len(lines)) if lines[n] == old[0] and lines[n : n + len(old)] == old]
        if not places:
            self._replaced_elsewhere(index, hunk)
            return
        if len(places) > 1 and not self.complete:
            self.doubted = index
        new = hunk.text.split("\n") if hunk.text else []
        self._splice(places[0], places[0] + len(old), new, index)
        self._patched = index, places[0] + len(new)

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
            self._set_aside(index, edit.text)
