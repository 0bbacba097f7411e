"""Live state: the host's standing instructions, the todo list, the plan, skills and background tasks."""

import re

from ebbtide.carry.ledger import Step
from ebbtide.carry.scene import Scene
from ebbtide.core.conversation import as_text
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line, shorten
from ebbtide.core.toolbox import argument, command_of

_DONE = ("completed", "done", "cancelled")
_PLAN_FILE = re.compile(r"(?:^|/)plans?(?:/[^/]+|[\w-]*)\.md$", re.IGNORECASE)


def instructions(scene: Scene, budget: float) -> str:
    """Project instructions that the host sent as user-role text."""
    texts = dict.fromkeys(speech.text for speech in scene.ledger.heard["instructions"] if speech.index < scene.cut)
    return fence("host-instructions", shorten("\n".join(texts), budget)) if texts else ""


def inherited(scene: Scene, budget: float) -> str:
    """The client's own last summary, which may be all that is left of what came before it."""
    texts = [speech.text for speech in scene.ledger.heard["summary"] if speech.index < scene.cut]
    return fence("summary", shorten(texts[-1], budget), by="a model, for the client") if texts else ""


def live_state(scene: Scene, budget: float) -> str:
    sections = []
    for build in _todos, _background, _plan, _skills:
        if budget > 40 and (section := build(scene, budget - 20)):
            sections.append(section)
            budget -= weigh(section)
    return "\n".join(sections)


def _latest(scene: Scene, kind: str) -> Step | None:
    """The last step of a kind, unless it is still in view."""
    steps = scene.ledger.by_kind[kind]
    return steps[-1] if steps and steps[-1].index < scene.cut else None


def _todos(scene: Scene, budget: float) -> str:
    if (step := _latest(scene, "todo")) is None:
        return ""
    items = next((value for value in step.call.arguments.values() if isinstance(value, list)), None)
    if items is None or not all(isinstance(item, dict) for item in items):
        return fence("todos", shorten(as_text(step.call.arguments), budget))
    if all(item.get("status") in _DONE for item in items):
        return ""
    lines = []
    for item in items:
        text = argument(item, ("content", "step", "title", "description", "task", "text")) or as_text(item)
        lines.append(f"[{item.get('status', 'pending')}] " + (f"{item['id']}: {text}" if "id" in item else text))
    return fence("todos", shorten("\n".join(lines), budget), as_of=f"#{step.index}")


def _plan(scene: Scene, budget: float) -> str:
    files = [
        file
        for file in scene.ledger.files.latest()
        if file.changed and not file.deleted and _PLAN_FILE.search(file.path)
    ]
    path = max(files, key=lambda file: file.touches[-1][0]).path if files else ""
    if (step := _latest(scene, "plan")) is None:
        return f"[ebbtide] The plan file is {one_line(path, 300)}" if path else ""
    text = argument(step.call.arguments, ("plan",)) or ""
    path = argument(step.call.arguments, ("planFilePath", "path", "file_path")) or path
    body = f"{shorten(text, budget / 2)}\nThe answer to it: {one_line(step.result.text, 160)}"
    return fence("plan", body, path=path, proposed=f"#{step.index}")


def _skills(scene: Scene, budget: float) -> str:
    loaded = [(s.index, s.text) for s in scene.ledger.heard["skill"]]
    # After "Launching skill" the text itself comes next, in the user's role.
    results = ((step.index, step.result.text) for step in scene.ledger.by_kind["skill"])
    loaded += ((index, text) for index, text in results if not text.startswith("Launching skill"))
    newest = {text: index for index, text in sorted(loaded)}
    blocks, budget = [], min(budget, scene.policy.skill_tokens)
    for text, index in sorted(newest.items(), key=lambda item: -item[1]):
        if index < scene.cut and budget > 60:
            blocks.append(fence("skill", shorten(text, min(budget - 20, 5_000)), loaded=f"#{index}"))
            budget -= weigh(blocks[-1])
    return "\n".join(reversed(blocks))


def _background(scene: Scene, budget: float) -> str:
    lines = [
        f"{id}: {one_line(command_of(call.arguments) or as_text(call.arguments), 160)} (started at #{index})"
        for id, (index, call) in scene.ledger.tasks.running.items()
        if index < scene.cut
    ]
    return fence("background-tasks", shorten("\n".join(lines), budget / 2), status="not seen to end") if lines else ""
