"""The working set: the latest known text of the files in play, where it is likeliest to be needed again."""

from itertools import groupby, pairwise

from ebbtide.carry.files import File
from ebbtide.carry.scene import Scene
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence

CHUNK = 8
"""Lines are chosen in runs of this many."""
LINE_WEIGHT = 10
"""Of a usual line."""
MAX_LINE_CHARS = 1_000
FOCUSED = 3
"""How much likelier are lines that were edited or looked at closely."""
MENTIONED = 3
"""A file that the latest words name counts as no further back than this."""
IDLE_ROUNDS = 20
"""So many rounds push a file as far back as work on one other file does."""


def ranked(scene: Scene) -> list[tuple[float, File]]:
    """Files by how likely they are to be worked on next, from 1 down.

    That depends less on the time since a file was used than on how many others have been used since.
    """
    scores, since = [], 0.0
    ledger = scene.ledger
    lately = " ".join(speech.text[:2_000] for speech in (*ledger.heard["human"][-1:], *ledger.remarks[-2:])).lower()
    for file in ledger.files.latest():
        distance = since + scene.age(file.touches[-1][0]) / IDLE_ROUNDS
        stem = file.path.rpartition("/")[2].partition(".")[0].lower()
        if len(stem) > 3 and stem in lately:
            distance = min(distance, MENTIONED)
        scores.append(((1 + distance / 3) ** -1.25 * (1 if file.changed else 0.6 if file.read else 0.2), file))
        since += file.read or file.changed
    return sorted(scores, key=lambda scored: -scored[0])


def reach(scene: Scene) -> float:
    """How far back this agent goes, from 1 up: by how often it has lately edited a file that it had long left alone."""
    since = scene.start_of(100)
    returns = sum(
        kind == "replaced" and index >= since and scene.age(earlier) - scene.age(index) > 10
        for file in scene.ledger.files.latest()
        if file.touches[-1][0] >= since
        for (earlier, _), (index, kind) in pairwise(file.touches[-40:])
    )
    return float((1 + returns) ** 0.35)


def working_set(
    scene: Scene, files: list[tuple[float, File]], budget: float, least: float
) -> tuple[str, dict[File, set[int]]]:
    """The text, and which lines of each file it shows. Lines that are less likely than `least` are left out."""
    policy = scene.policy
    in_play = [(score, file) for score, file in files if not file.deleted and (file.read or file.changed)]
    offers: list[tuple[float, File, int]] = []
    for score, file in in_play[: policy.carry_files]:
        if len(offers) * CHUNK * LINE_WEIGHT > 2 * budget and policy.carry_files is None:
            break
        if score * FOCUSED * _freshness(scene.age(file.touches[-1][0])) >= least:
            file = _fresh(scene, file.settle())
            offers += ((score * chance, file, at) for chance, at in _chances(scene, file) if score * chance >= least)
    offers.sort(key=lambda offer: -offer[0])
    chosen: dict[File, set[int]] = {}
    spent: dict[File, float] = {}
    for _, file, start in offers:
        if budget < 30:
            break
        if start < 0:
            numbers, text = [start], file.loose[start][1]
        else:
            numbers = _wanted(scene, file, start)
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
    copy = File(file.path, [])
    copy.focus = file.focus
    copy.reset(0, text.removesuffix("\n").split("\n"))
    return copy


def _wanted(scene: Scene, file: File, start: int) -> list[int]:
    """The known lines of a run, unless the tail shows them all and a line on either side."""
    lines = file.lines
    if all(map(scene.visible, file.seen[max(0, start - 1) : start + CHUNK + 1])):
        return []
    return [
        n
        for n, line in enumerate(lines[start : start + CHUNK], start)
        if line is not None and len(line) <= MAX_LINE_CHARS
    ]


def _freshness(age: int) -> float:
    return 1 + 12 / (age + 2)


def _chances(scene: Scene, file: File) -> list[tuple[float, int]]:
    """For each run of lines, how likely it is to be needed if the file is. Work returns to where it was."""
    starts = range(0, len(file.lines), CHUNK)
    size = (1 + len(file.lines) / 100) ** -0.65
    focused = [False, *(any(file.focus[start : start + CHUNK]) for start in starts), False]
    freshness = {seen: size * _freshness(scene.age(seen)) for seen in set(file.seen)}
    chances = []
    for n, start in enumerate(starts):
        if (seen := max(file.seen[start : start + CHUNK])) or file.complete:
            # Imports change with most other edits.
            place = FOCUSED if focused[n + 1] else 1.7 if focused[n] or focused[n + 2] or n == 0 else 1
            chances.append((place * freshness[seen], start))
    for position, (index, _) in enumerate(file.loose, -len(file.loose)):
        if not scene.visible(index):
            chances.append((size * FOCUSED * _freshness(scene.age(index)), position))
    return chances


def _show(scene: Scene, file: File, numbers: set[int]) -> str:
    placed = sorted(number for number in numbers if number >= 0)
    whole = file.complete and len(placed) == len(file.lines)
    parts = []
    for _, group in groupby(enumerate(placed), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        header = [] if whole else [f"@@ lines {run[0] + 1}-{run[-1] + 1}"]
        parts += header + [file.lines[number] or "" for number in run]
    parts += (f"@@ line unknown\n{file.loose[number][1]}" for number in sorted(numbers) if number < 0)
    stale = any(file.seen[number] < file.doubted for number in placed)
    return fence(
        "file",
        "\n".join(parts),
        path=file.path,
        shown="whole" if whole else "excerpts",
        as_of=f"#{seen}" if (seen := max((file.seen[number] for number in placed), default=0)) > 1 else "",
        state=f"may be out of date since #{file.doubted}; read it again before editing"
        if stale
        else "edits applied"
        if file.changed
        else "",
    )
