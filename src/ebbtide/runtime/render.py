"""Lays a plan over the caller's messages."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ebbtide.core import notices
from ebbtide.core.conversation import Envelope, History
from ebbtide.core.plan import Gap, Plan
from ebbtide.core.tally import survivors
from ebbtide.core.watch import Watch
from ebbtide.dialects import Dialect
from ebbtide.runtime.tracks import Track

Layout = list[slice | list[Any]]
"""A view as stretches of the caller's own messages, between messages of ours. The last stretch is open-ended."""


def request_for(track: Track, watch: Watch, request: Mapping[str, Any], lead: list[Any], messages: list[Any]) -> Any:
    """The request to send: the caller's own object if nothing in it changes."""
    plan, situation, dialect = watch.plan, watch.situation, track.dialect
    labelled = situation.labelled
    if not (plan.handle or labelled):
        return dialect.adorn(dict(request), situation.policy) if track.adorned else request
    markers = marking(track.history, plan, situation.envelope) if plan.fold else (None, None)
    if track.layout and track.layout[0] == markers and plan is track.plan:
        layout = track.layout[1]
    else:
        layout, lasting = lay_out(dialect, track.history, plan, messages, markers, labelled)
        track.layout = (markers, layout) if lasting and plan is track.plan else None
    if not (track.adorned or plan.fold) and not any(run for run in layout if type(run) is list):
        return request
    rendered = dialect.join(request, assemble(layout, lead, messages))
    return dialect.adorn(rendered, situation.policy) if track.adorned else rendered


def assemble(layout: Layout, lead: list[Any], messages: list[Any]) -> list[Any]:
    view = lead.copy()
    for run in layout:
        view += messages[run] if isinstance(run, slice) else map(_unshared, run)
    return view


def _unshared(message: Any) -> Any:
    """A copy down to its blocks, since the layout is kept and a host may add to what it is given."""
    if type(message) is not dict:
        return message
    copy = message.copy()
    for key, value in message.items():
        if type(value) is list:
            copy[key] = [block.copy() if type(block) is dict else block for block in value]
    return copy


def marking(history: History, plan: Plan, envelope: Envelope) -> tuple[Any, Any]:
    """The markers for the end of the preface's stable part, and for its very end. Either may be None."""
    if not history.marked:
        return envelope.marker if envelope.marker_slots > 0 else None, None
    removed: list[Any] = []
    kept: list[Any] = []
    for index in sorted(history.marked):
        if index < plan.cut:
            removed += history.marked[index]
        else:
            kept += history.marked[index]
    moved = removed[-1] if removed else None
    spare = envelope.marker_slots - len(kept) - bool(moved)
    # Longer lifetimes must come first, so ours is that of the marker after it.
    return (moved or kept[0]) if spare > 0 else None, moved


def lay_out(
    dialect: Dialect, history: History, plan: Plan, messages: list[Any], markers: tuple[Any, Any], labelled: bool
) -> tuple[Layout, bool]:
    """The layout, and whether it stays right as the history grows."""
    layout: Layout = []
    waiting: list[Any] = []
    """Protocol state from removed spans. It goes back in just before a reply, where it is always legal."""

    def add(index: int) -> None:
        if layout and isinstance(last := layout[-1], slice) and last.stop == index:
            layout[-1] = slice(last.start, index + 1)
        else:
            layout.append(slice(index, index + 1))

    def remove(start: int, end: int) -> None:
        for index in survivors(history, start, end):
            if history.messages[index].lasting == "checkpoint":
                layout.append(dialect.remnant(messages[index]))
            else:
                waiting.extend(dialect.remnant(messages[index]))

    if plan.fold:
        remove(0, plan.cut)
        layout.append([_preface(dialect, history, plan, markers)])
    texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for edit in plan.edits:
        texts[edit.index][edit.position] = notices.edit_text(plan, edit)
    gaps = [gap for gap in reversed(plan.gaps) if gap.start >= plan.cut]
    index, length = plan.cut, len(messages)
    while True:
        while gaps and _place(history, gaps[-1]) <= index:
            gap = gaps.pop()
            moved = [mark for at in range(gap.start, gap.end) for mark in history.marked.get(at, ())]
            layout.append([dialect.say([(notices.gap_text(plan, gap), moved[-1] if moved else None)])])
            remove(gap.start, gap.end)
            if gap.start < gap.end:
                index = max(index, gap.end)
        if index >= length or (index >= plan.length and not (waiting or labelled)):
            break
        message = history.messages[index]
        if waiting and message.role != "user":
            layout.append(waiting)
            waiting = []
        if labelled and message.role == "user":
            _label(history, index, texts[index])
        unthought = message.role == "assistant" and plan.drops_thinking(index)
        unthought = unthought and any(part.kind == "thinking" for part in message.parts)
        if unthought or texts.get(index):
            layout.append([dialect.edit(messages[index], texts[index], unthought)])
        else:
            add(index)
        index += 1
    return [*layout, waiting, slice(index, None)], not (waiting or labelled)


def _place(history: History, gap: Gap) -> int:
    """Where a gap's text goes. A note goes before system messages, which only a reply may follow."""
    index = gap.start
    while gap.start == gap.end and index and history.messages[index - 1].role == "system":
        index -= 1
    return index


def _preface(dialect: Dialect, history: History, plan: Plan, markers: tuple[Any, Any]) -> Any:
    stable, changing = notices.preface(plan)
    blocks: list[tuple[str, Any]] = [(block.text, None) for block in (*stable, *changing)]
    for position, marker in zip((len(stable) - 1, -1), markers, strict=True):
        if marker:
            blocks[position] = blocks[position][0], marker
    media = plan.fold.media if plan.fold else ()
    return dialect.say(blocks, [history.messages[index].parts[position].attached for index, position in media])


def _label(history: History, index: int, texts: dict[int, str]) -> None:
    """Give a message the id by which the `snip` tool names it."""
    for position, part in reversed(list(enumerate(history.messages[index].parts))):
        if part.kind in ("text", "result") and not part.fixed and (part.attached is None or position in texts):
            texts[position] = f"{texts.get(position, part.text)}\n[#{index}]"
            return
