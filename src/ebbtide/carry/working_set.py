"""The working set: the latest known text of the files in play, where it is likeliest to be needed again."""

from itertools import groupby

from ebbtide.carry.files import File
from ebbtide.carry.scene import Scene
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence

CHUNK = 8
"""Lines are chosen in runs of this many."""
MAX_FILES = 24
MAX_LINE_CHARS = 1_000
_PULL = {"replaced": 1.0, "written": 0.8, "shown": 0.5, "altered": 0.3, "matched": 0.15, "deleted": 0.0}


def fading(age: int) -> float:
    """How likely something is to be used again, by the rounds since it last was. The tail of this is long."""
    return 10 / (10 + age)


def ranked(scene: Scene) -> list[tuple[float, File]]:
    """Files by how likely they are to be worked on next."""
    scores = [
        (sum(_PULL[kind] * fading(scene.age(index)) ** 1.5 for index, kind in file.touches[-12:]), file)
        for file in scene.ledger.files.all
    ]
    return sorted(scores, key=lambda scored: -scored[0])


def working_set(scene: Scene, files: list[tuple[float, File]], budget: float) -> tuple[str, dict[File, set[int]]]:
    """The text, and which lines of each file it shows."""
    policy = scene.policy
    in_play = [(score, file) for score, file in files if not file.deleted and (file.read or file.changed)]
    offers: list[tuple[float, File, int]] = []
    for score, file in in_play[: MAX_FILES if policy.carry_files is None else policy.carry_files]:
        file = _fresh(scene, file.settle())
        offers += ((score * chance, file, start) for chance, start in _chances(scene, file))
    offers.sort(key=lambda offer: -offer[0])
    chosen: dict[File, set[int]] = {}
    spent: dict[File, float] = {}
    for _, file, start in offers:
        if budget < 30:
            break
        if start < 0:
            numbers, text = [start], file.loose[start][1]
        else:
            numbers = [n for n in range(start, min(start + CHUNK, len(file.lines))) if _wanted(scene, file, n)]
            text = "\n".join([file.lines[number] or "" for number in numbers])
        shown = chosen.get(file)
        if not text.strip() and not (shown and numbers):
            continue
        joins = shown is not None and (start - 1 in shown or start + CHUNK in shown)
        cost = weigh(text) + 1 + (0 if joins else 8) + (0 if shown else weigh(file.path) + 24)
        if cost <= budget and spent.get(file, 0) + cost <= (policy.file_tokens or budget + spent.get(file, 0)):
            budget -= cost
            spent[file] = spent.get(file, 0) + cost
            chosen.setdefault(file, set()).update(numbers)
    return "\n".join(_show(scene, file, numbers) for file, numbers in chosen.items()), chosen


def _fresh(scene: Scene, file: File) -> File:
    if scene.reader is None or (text := scene.reader(file.path)) is None:
        return file
    copy = File(file.path)
    copy.focus = file.focus
    copy.reset(0, text.removesuffix("\n").split("\n"))
    return copy


def _wanted(scene: Scene, file: File, number: int) -> bool:
    line = file.lines[number]
    return line is not None and len(line) <= MAX_LINE_CHARS and not scene.visible(file.seen[number])


def _chances(scene: Scene, file: File) -> list[tuple[float, int]]:
    """For each run of lines, its share of the file's next use. Work returns to where it was, and near it."""
    starts = range(0, len(file.lines), CHUNK)
    newest = [max(file.focus[start : start + CHUNK]) for start in starts]
    heat = [0.0, 0.0, *(fading(scene.age(index)) if index else 0.0 for index in newest), 0.0, 0.0]
    hot = sum(heat) + 1
    spread = CHUNK / (len(file.lines) + 100)
    chances = [
        (spread + max(heat[n + 2], 0.6 * max(heat[n + 1], heat[n + 3]), 0.3 * max(heat[n], heat[n + 4])) / hot, start)
        for n, start in enumerate(starts)
        if any(file.seen[start : start + CHUNK]) or file.complete
    ]
    if chances and chances[0][1] == 0:  # imports change with most other edits
        chances[0] = chances[0][0] + 2 * spread, 0
    for position, (index, _) in enumerate(file.loose, -len(file.loose)):
        if not scene.visible(index):
            chances.append((spread + fading(scene.age(index)) / hot, position))
    return chances


def _show(scene: Scene, file: File, numbers: set[int]) -> str:
    placed = sorted(number for number in numbers if number >= 0)
    whole = file.complete and len(placed) == len(file.lines)
    parts = []
    for _, group in groupby(enumerate(placed), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        header = [] if whole else [f"@@ lines {run[0] + 1}-{run[-1] + 1}"]
        parts += header + [file.lines[number] or "" for number in run]
    parts += (f"@@ edited in, line unknown\n{file.loose[number][1]}" for number in sorted(numbers) if number < 0)
    stale = any(file.seen[number] < file.doubted for number in placed)
    return fence(
        "file",
        "\n".join(parts),
        path=file.path,
        shown="whole" if whole else "excerpts",
        state=f"may be out of date since #{file.doubted}; read it again before editing"
        if stale
        else "edits applied"
        if file.changed
        else "",
    )
