"""Shares a budget among the parts of the carry-over."""

from ebbtide.carry import outline, state, words
from ebbtide.carry.reports import reports
from ebbtide.carry.scene import Scene
from ebbtide.carry.trail import trail
from ebbtide.carry.working_set import ranked, reach, working_set
from ebbtide.core.budgets import Budgets
from ebbtide.core.estimate import weigh
from ebbtide.core.plan import Block, Fold
from ebbtide.core.text import encodable

TRAIL, TREE, DEFINITIONS, REPORTS = 0.09, 0.15, 0.1, 0.08
"""The most that each takes of the budget. The working set may have the rest."""
BINDING = 0.3
"""The same for steps with side effects. Where no files are in play, they come before all else."""
LEAST_BINDING = 4_000


def records(scene: Scene, earlier: Fold | None, budgets: Budgets, allowance: float) -> tuple[Block, ...]:
    """The stable part. It extends the earlier fold's while that is within its budget."""
    parts = scene.policy.carry
    budget = min(budgets.words, allowance * 0.45)
    standing = state.instructions(scene, min(budgets.words / 2, allowance * 0.15)) if "state" in parts else ""
    inherited = state.inherited(scene, min(budgets.words / 2, allowance * 0.2)) if "words" in parts else ""
    head = tuple(Block.of(encodable(text)) for text in (standing, inherited) if text)
    if "words" not in parts:
        return head
    if earlier and earlier.records and earlier.records[: len(head)] == head:
        added = words.record(scene, earlier.end, 1e9, budgets.words)
        grown = (*earlier.records, Block.of(encodable(added))) if added else earlier.records
        if sum(block.weight for block in grown[len(head) :]) <= budget:
            return grown
    said = words.record(scene, 0, budget * 0.9, budgets.words)
    return (*head, Block.of(encodable(said))) if said else head


def current(scene: Scene, stable: str, budgets: Budgets, allowance: float) -> tuple[str, str, tuple[str, ...]]:
    """The part that every fold rebuilds, the line that marks the live request, and the files that it holds whole."""
    parts = scene.policy.carry
    live = words.live_request(scene, stable, max(allowance * 0.4, min(allowance * 0.8, 300)))
    allowance -= weigh(live)
    status = state.live_state(scene, allowance * 0.5) if "state" in parts else ""
    budget = left = min(budgets.carry, allowance - weigh(status))
    files = ranked(scene)

    def spend(text: str) -> str:
        nonlocal left
        left -= weigh(text)
        return text

    binding = budget * BINDING if files else min(allowance - weigh(status), max(budget * 0.8, LEAST_BINDING))
    steps = spend(trail(scene, budget * TRAIL, binding) if "trail" in parts else "")
    tree = spend(
        outline.file_tree(scene, files, min(left, max(budget * TREE, 400)), budgets.least) if "outline" in parts else ""
    )
    share = min(left, budget * REPORTS) if files else left
    results = spend(reports(scene, share, 60 if files else 1e9) if "reports" in parts else "")
    reserved = budget * DEFINITIONS if "outline" in parts else 0
    texts, shown = (
        working_set(scene, files, left - reserved, budgets.least / reach(scene)) if "files" in parts else ("", {})
    )
    spend(texts)
    defined = outline.definitions(scene, files, shown, left, budgets.least) if "outline" in parts else ""
    whole = tuple(file.path for file, lines in shown.items() if len(lines) >= len(file.lines))
    return "\n".join(filter(None, (steps, results, tree, defined, texts, status))), live, whole
