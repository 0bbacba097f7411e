"""The trail: what was run, what failed, and what the agent concluded."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from ebbtide.carry.ledger import Speech, Step
from ebbtide.carry.reports import flat
from ebbtide.carry.scene import Scene
from ebbtide.core.conversation import as_text
from ebbtide.core.estimate import weigh
from ebbtide.core.text import fence, one_line
from ebbtide.core.toolbox import PATH, argument, command_of

_FOLDERS = re.compile(r"/(?<![\w:/.]/)(?:[\w.@-]+/){2,}([\w.@-]+/[\w.@-]+)")
_ERROR = re.compile(r"error|fail|exception|fatal|denied|not found", re.IGNORECASE)
_PROGRAM = re.compile(r"; ([a-z][\w.-]* [a-z][a-z-]*\b(?![./]))")
_OPTION = re.compile(r"--[a-z][a-z-]+")
_CD = re.compile(r"\Acd (\S+)")
_VERDICT = re.compile(r"pass|fail|success|\bok\b|\d (?:error|warning|issue|problem|test)")
_TOKEN, _DIGIT = re.compile(r"\w[\w.@-]*"), re.compile(r"[\d@]")
_VERBS = {"read": "read", "write": "wrote", "edit": "edited", "patch": "patched"}
_WORTH = {"shell": 1.0, "agent": 2.0, "web": 0.7, "grep": 0.5, "glob": 0.3, "memory": 2.0, "skill": 0.5}
NOVELTY = 2
LOOKBACK = 200
"""Rounds before the cut. Only binding steps are carried from further back."""
HALF_LIFE = 25
Line = tuple[Step | Speech, str]


def trail(scene: Scene, budget: float, binding_budget: float) -> str:
    """Steps that must not be repeated have a budget of their own, so that neither kind crowds out the other."""
    ledger, cut = scene.ledger, scene.cut
    rounds = bisect_left(scene.history.rounds, cut)
    start = scene.history.rounds[rounds - LOOKBACK] if rounds > LOOKBACK else 0
    items: list[tuple[float, Step | Speech]] = []
    shapes: set[str] = set()
    for step in reversed(ledger.steps[bisect_left(ledger.steps, start, key=Step.end) :]):
        if step.end() < cut and not step.binding and (worth := _worth(step)):
            items.append((worth * (1 if (shape := _shape(step)) <= shapes else NOVELTY), step))
            shapes |= shape
    remarks = ledger.remarks[bisect_left(ledger.remarks, start, key=lambda remark: remark.index) :]
    items += ((_remark_worth(scene, remark), remark) for remark in remarks if remark.index < cut)
    items.sort(key=lambda item: -item[0] / (HALF_LIFE + scene.age(item[1].index)))
    binding = _binding(scene, binding_budget - 30)
    lines = [*binding, *_within(_distinct(scene, [item for _, item in items]), budget)]
    lines.sort(key=lambda line: (line[0].index, line[0].result_at if isinstance(line[0], Step) else ()))
    body = "\n".join([*_left_out(scene, binding), *(f"#{item.index} {line}" for item, line in lines)])
    return fence("trail", body, note="already done; abridged") if body else ""


def _binding(scene: Scene, budget: float) -> list[Line]:
    """All of them in brief comes before some of them in full."""
    folded = (step for step in reversed(scene.ledger.binding) if step.end() < scene.cut)
    steps = list(islice(folded, max(0, int(budget / 10))))
    lines = list(_within(((step, _binding_line(step, scene.age(step.index) > HALF_LIFE)) for step in steps), budget))
    return lines if len(lines) == len(steps) else list(_within(((step, _bare_line(step)) for step in steps), budget))


def _left_out(scene: Scene, shown: list[Line]) -> list[str]:
    binding = scene.ledger.binding
    if len(shown) == (folded := bisect_left(binding, scene.cut, key=Step.end)):
        return []
    listed = {id(step) for step, _ in shown}
    others = [step for step in binding[:folded] if id(step) not in listed]
    tools = ", ".join(f"{one_line(tool, 60)} ({n})" for tool, n in Counter(s.call.tool for s in others).most_common(4))
    span = f"#{others[0].index}-#{others[-1].index}"
    return [f"{span} {len(others)} more calls that may have had side effects are not listed: {tools}"]


def _bare_line(step: Step) -> str:
    if step.kind != "other" or step.relayed:
        return _step_line(step)
    figures = _figures(as_text(step.call.arguments)[:4_000])
    outcome = "FAILED" if step.outcome.failed else "done"
    made = [id for id in _figures(step.result.text[:100]) if id not in figures][:1]
    return f"{step.call.tool}({one_line(', '.join(figures), 400)}) → {' '.join([outcome, *made])}"


def _figures(text: str) -> list[str]:
    """Ids, amounts, dates and addresses."""
    return [token for token in dict.fromkeys(_TOKEN.findall(text)) if _DIGIT.search(token)]


def _last_folder(cd: re.Match[str]) -> str:
    folders = cd[1].rstrip("/").split("/")
    return cd[0] if len(folders) < 3 else f"cd …/{folders[-1]}"


def _shape(step: Step) -> frozenset[str]:
    """The programs and long options of a command. The last use of each shows how things are run here."""
    if step.shape is None:
        command = command_of(step.call.arguments)[:500] if step.kind == "shell" else ""
        step.shape = frozenset(_PROGRAM.findall(f"; {command.replace('&& ', '; ')}") + _OPTION.findall(command))
    return step.shape


def _within(lines: Iterable[Line], budget: float) -> Iterator[Line]:
    misses = 0
    for item, line in lines:
        if (weight := weigh(line) + 4) <= budget:
            budget -= weight
            yield item, line
        elif (misses := misses + 1) > 8:
            return


def _distinct(scene: Scene, items: list[Step | Speech]) -> Iterator[Line]:
    written = set()
    for item in items:
        line = _step_line(item) if isinstance(item, Step) else _remark_line(scene, item)
        if line not in written:
            written.add(line)
            yield item, line


def _remark_worth(scene: Scene, remark: Speech) -> float:
    """What the agent says on ending its turn is its conclusion."""
    following = scene.history.messages[remark.index + 1 : remark.index + 2]
    ends_turn = following and following[0].parts and following[0].role == "user"
    return 2.5 if ends_turn and not _answers(scene, remark.index + 1) else 0.7


def _binding_line(step: Step, old: bool) -> str:
    """With age, prose in the arguments is cut short. Ids, amounts and lists are kept."""
    if step.kind != "other" or step.relayed:
        return _step_line(step)
    prose, outcome = (60, 120) if old else (300, 240)
    values = (
        f"{key}={one_line(value, prose) if isinstance(value, str) and value.count(' ') > 12 else flat(as_text(value))}"
        for key, value in step.call.arguments.items()
    )
    result = flat(step.result.text[:4_000])
    result = one_line(result, outcome if result[:1] in ("{", "[") or len(result) < 240 else prose)
    return f"{step.call.tool}({one_line(', '.join(values), 700)}) → {'FAILED: ' * step.outcome.failed}{result}"


def _answers(scene: Scene, index: int) -> bool:
    return (index, 0) in scene.history.calls or scene.history.messages[index].parts[0].text.startswith("<returncode>")


def _worth(step: Step) -> float:
    if step.kind in _VERBS:
        return 0.8 if not step.files else 0.2 if step.kind == "read" else 0.5
    if step.viewed and len(step.result.text) > 1_000:
        return 0.3
    return _WORTH.get(step.kind, 1.0 if step.kind == "other" else 0)


def _remark_line(scene: Scene, remark: Speech) -> str:
    recent = scene.age(remark.index) <= 2 * scene.policy.tail_rounds + HALF_LIFE
    return "said: " + one_line(remark.text.partition("```bash")[0], 400 if recent else 200)


def _step_line(step: Step) -> str:
    if not step.line:
        step.line = _FOLDERS.sub(r"…/\1", _describe(step)) if step.kind != "other" else _describe(step)
        if step.relayed:
            step.line += f' [the harness reported that the user said: "{one_line(step.relayed, 1_500)}"]'
    return step.line


def _describe(step: Step) -> str:
    call, result = step.call, step.outcome
    if step.relayed and step.result.failed:
        subject = command_of(call.arguments) or argument(call.arguments, PATH) or ""
        return f"{call.tool}({one_line(subject, 200)}) → REFUSED"
    failure = "FAILED: " if step.outcome.failed else ""
    if step.kind in _VERBS:
        paths = [file.path for file in step.files] or [argument(call.arguments, PATH) or ""]
        names = ", ".join(path.rpartition("/")[2] for path in paths)
        return one_line(f"{_VERBS[step.kind]} {names}" + (f" → {failure}{result.text[:400]}" if failure else ""), 160)
    if step.kind == "shell" and (command := command_of(call.arguments)):
        command = _CD.sub(_last_folder, command.strip()[:1_000])
        return f"$ {one_line(command, 240)} → {failure}{_outcome(step, bool(failure))}"
    arguments = ", ".join(f"{key}={flat(as_text(value))}" for key, value in call.arguments.items())
    if step.kind == "snip":
        return f"noted: {one_line(as_text(call.arguments.get('note', '')), 1_500)}"
    if step.kind == "answer":
        asked = "" if "?" in result.text else one_line(arguments, 400)
        return f"{call.tool}({asked}) → {one_line(result.text, 1_000)}"
    return f"{call.tool}({one_line(arguments, 160)}) → {failure}{_outcome(step, bool(failure))}"


def _outcome(step: Step, failed: bool) -> str:
    output = step.outcome.text.strip()
    if len(output) <= 120:
        return one_line(output, 120) or "no output"
    if step.files or step.kind != "shell":
        return f"{output.count(chr(10)) + 1} lines"
    lines = output[-3_000:].splitlines()
    if failed:
        return one_line(next((line for line in reversed(lines) if _ERROR.search(line)), lines[-1]), 200)
    return "… " + one_line(
        next((line for line in reversed(lines[-6:]) if _VERDICT.search(line[:200].lower())), lines[-1]), 100
    )
