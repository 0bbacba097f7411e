"""The trail: what was run, what failed, and what the agent concluded."""

import re

from ebbtide.carry import sightings
from ebbtide.carry.ledger import Speech, Step
from ebbtide.carry.reports import flat
from ebbtide.carry.scene import Scene
from ebbtide.core.conversation import as_text
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line
from ebbtide.core.toolbox import PATH, argument, command_of

_FOLDERS = re.compile(r"(?<![\w:/.])/(?:[\w.@-]+/){2,}([\w.@-]+/[\w.@-]+)")
_ERROR = re.compile(r"error|fail|exception|fatal|denied|not found", re.IGNORECASE)
_LOOKS = re.compile(
    r"(?:^|_|\b)(?:get|list|search|find|read|query|lookup|fetch|view|show|think|calculate)(?:_|[A-Z]|$)"
)
_VERBS = {"read": "read", "write": "wrote", "edit": "edited", "patch": "patched"}
_WORTH = {"shell": 1.0, "agent": 2.0, "web": 0.7, "grep": 0.5, "glob": 0.3, "memory": 2.0, "skill": 0.5}
BINDING = 1e6
"""The worth of a step that must not be repeated or forgotten."""
HALF_LIFE = 25


def trail(scene: Scene, budget: float, most: float) -> str:
    """Binding steps may take up to `most`; the others share what they leave of `budget`."""
    items: list[tuple[float, int, Step | Speech]] = []
    for step in scene.folded_steps():
        if worth := _worth(step):
            items.append((worth / (HALF_LIFE + scene.age(step.index)), step.index, step))
    messages = scene.history.messages
    for remark in scene.ledger.remarks:
        if remark.index < scene.cut:
            closing = remark.index + 1 < len(messages) and messages[remark.index + 1].parts[:1] != ()
            closing = closing and messages[remark.index + 1].role == "user" and not _answers(scene, remark.index + 1)
            items.append(((1.5 if closing else 0.4) / (HALF_LIFE + scene.age(remark.index)), remark.index, remark))
    items.sort(key=lambda item: -item[0])
    lines: dict[str, tuple[int, bool]] = {}
    spent, misses = 0.0, 0
    for _, index, item in items:
        binding = isinstance(item, Step) and _worth(item) == BINDING
        line = _step_line(item) if isinstance(item, Step) else _remark_line(scene, item)
        if binding:
            line += " " * sum(known.rstrip() == line for known in lines)
        if line in lines:
            continue
        if spent + (weight := weigh(line) + 4) > (most if binding else budget):
            misses += 1
            if misses > 8 and not binding:
                break
            continue
        spent += weight
        lines[line] = index, isinstance(item, Step)
    ordered = sorted(lines, key=lines.__getitem__)
    body = "\n".join(f"#{lines[line][0]} {line.rstrip()}" for line in ordered)
    return fence("trail", body, note="already done; abridged") if body else ""


def _answers(scene: Scene, index: int) -> bool:
    return (index, 0) in scene.history.calls or scene.history.messages[index].parts[0].text.startswith("<returncode>")


def _worth(step: Step) -> float:
    if step.kind in ("answer", "snip") or (step.kind == "other" and not _LOOKS.search(step.call.tool)):
        return BINDING
    if step.kind in _VERBS:
        return 0.8 if not step.files else 0.2 if step.kind == "read" else 0.5
    if step.kind == "shell" and step.files and step.files[0].read and len(step.result.text) > 1_000:
        return 0.3
    return _WORTH.get(step.kind, 1.0 if step.kind == "other" else 0)


def _remark_line(scene: Scene, remark: Speech) -> str:
    recent = scene.age(remark.index) <= 2 * scene.policy.tail_rounds + HALF_LIFE
    return "said: " + one_line(remark.text.partition("```bash")[0], 400 if recent else 200)


def _step_line(step: Step) -> str:
    if not step.line:
        step.line = _FOLDERS.sub(r"…/\1", _describe(step)) if step.kind != "other" else _describe(step)
    return step.line


def _describe(step: Step) -> str:
    call, result = step.call, step.result
    failure = "FAILED: " if sightings.failed(result) else ""
    if step.kind in _VERBS:
        paths = [file.path for file in step.files] or [argument(call.arguments, PATH) or ""]
        names = ", ".join(path.rpartition("/")[2] for path in paths)
        return one_line(f"{_VERBS[step.kind]} {names}" + (f" → {failure}{result.text[:400]}" if failure else ""), 160)
    if step.kind == "shell" and (command := command_of(call.arguments)):
        return f"$ {one_line(sightings.without_cd(command), 240)} → {failure}{_outcome(step, bool(failure))}"
    arguments = ", ".join(f"{key}={flat(as_text(value))}" for key, value in call.arguments.items())
    if step.kind == "snip":
        return f"noted: {one_line(as_text(call.arguments.get('note', '')), 1_500)}"
    if step.kind == "answer":
        return f"{call.tool} → {one_line(result.text, 1_000)}"
    if _worth(step) == BINDING:
        return f"{call.tool}({one_line(arguments, 700)}) → {failure}{one_line(flat(result.text[:4_000]), 240)}"
    return f"{call.tool}({one_line(arguments, 160)}) → {failure}{_outcome(step, bool(failure))}"


def _outcome(step: Step, failed: bool) -> str:
    output = sightings.output_of(step.result).strip()
    if len(output) <= 120:
        return one_line(output, 120) or "no output"
    if step.files or step.kind != "shell":
        return f"{output.count(chr(10)) + 1} lines"
    lines = output[-3_000:].splitlines()
    if failed:
        return one_line(next((line for line in reversed(lines) if _ERROR.search(line)), lines[-1]), 200)
    return "… " + one_line(lines[-1], 100)
