"""A plan in the making. Levels stage their edits here, and nothing counts until the engine files it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from msgspec import structs

from ebbtide.core import archive, notices
from ebbtide.core.conversation import Address, History, Part, as_text
from ebbtide.core.effects import Overflow
from ebbtide.core.events import Event, Level
from ebbtide.core.meter import Meter
from ebbtide.core.plan import Edit, Piece, Plan
from ebbtide.core.situation import Situation
from ebbtide.core.tally import Tally

REPEAT_CHARS = 400
LEAST_WINDOW = 2_048
_SUBSTANCE = ("unthought", "pins", "rewritten_at", "failures", "learned_window", "paths_failed", "unsettled")


class Draft:
    def __init__(
        self, history: History, plan: Plan, situation: Situation, meter: Meter, handle: str, ref: Callable[[str], str]
    ) -> None:
        self.history, self.situation, self.policy, self.meter = history, situation, situation.policy, meter
        self.base = plan
        self.texts: dict[str, str] = {}
        """What must be stored before the plan is used."""
        self.events: list[Event] = []
        self._ref = ref
        self._tally: Tally | None = None
        self._pieces = {piece.ref: piece for piece in plan.pieces}
        self._edits = {(edit.index, edit.position): edit for edit in plan.edits}
        self._staged: list[Edit] = []
        self.opening_weight = Tally(history, plan).weight
        # What counts is the density of a view that fits, and not of an oversized input that is about to go.
        fitting = meter.weight + max(0.0, situation.model.window * 0.7 - meter.tokens) / meter.ratio
        weight = min(situation.envelope.weight + self.opening_weight, fitting)
        self.plan = structs.replace(
            plan,
            handle=handle,
            parent=plan.handle,
            length=len(history),
            revision=plan.revision + 1 if plan.handle and plan.length == len(history) else 0,
            basis=situation.basis(plan),
            meter=meter,
            density=max(0.25, meter.expect(weight) / max(1.0, weight)),
            unsettled=False,
        )
        if plan.basis.model != situation.envelope.model:
            self.plan = structs.replace(self.plan, failures=0, learned_window=0, counts_output=False)
        self.budgets = situation.budgets(self.plan)

    def change(self, **fields: Any) -> None:
        self.plan, self._tally = structs.replace(self.plan, **fields), None
        if "edits" in fields:
            self._edits = {(edit.index, edit.position): edit for edit in self.plan.edits}
        if "widened" in fields:
            self.budgets = self.situation.budgets(self.plan)

    def changes_nothing(self) -> bool:
        base, plan = self.base, self.plan
        same = all(getattr(base, name) == getattr(plan, name) for name in _SUBSTANCE)
        return same and not self.events and (not base.pieces or base.basis.way == plan.basis.way)

    def finished(self) -> Plan:
        """The plan to file. It stops short of closing reminders that it leaves alone, so that it outlasts them."""
        plan, base = self.plan, self.base
        length = max(base.length, self.history.sure(plan.length))
        touched = [plan.cut - 1, *(gap.end for gap in plan.gaps)]
        touched += [edit.index for edit in plan.edits] + [pin.index for pin in plan.pins]
        if length == plan.length or max(touched) >= length:
            return plan
        return structs.replace(
            plan,
            length=length,
            revision=base.revision + 1 if base.handle and base.length == length else 0,
            unthought=tuple((start, min(end, length)) for start, end in plan.unthought if start < length),
            rewritten_at=min(plan.rewritten_at, length),
        )

    def overflowed(self, overflow: Overflow, weight: float, expected: int) -> None:
        """Take in what the provider said on refusing a view of this weight."""
        model = self.situation.model
        counts_output = model.counts_output or overflow.counts_output
        counted = self.situation.envelope.max_output if counts_output else 0
        # With no figure, all that is known is that this much did not fit.
        window = overflow.window or max(min(model.window, LEAST_WINDOW), min(model.window, expected + counted))
        if not self.situation.assumed:
            window = min(window, model.window)
        self.meter = self.meter.overflowed(
            weight, max(overflow.tokens, expected * (not overflow.tokens), window - counted)
        )
        model = structs.replace(model, window=window, counts_output=counts_output)
        self.situation = structs.replace(self.situation, model=model, assumed=False)
        self.change(
            meter=self.meter, density=self.meter.tokens / weight, learned_window=window, counts_output=counts_output
        )
        self.change(basis=self.situation.basis(self.plan))
        self.budgets = self.situation.budgets(self.plan)

    def folding_level(self) -> Level | None:
        """The level in whose name a span is folded when there is no summary. None if all are off."""
        policy = self.policy
        if policy.snip and policy.drop_oldest:
            return "snip"
        return (
            "collapse" if policy.collapse else "autocompact" if policy.autocompact else "snip" if policy.snip else None
        )

    def redirect(self) -> None:
        """Report that the notices now name another way back, or none."""
        plan = self.plan
        if plan.fold or plan.edits or any(gap.refs for gap in plan.gaps):
            level = (self.folding_level() if plan.fold else plan.edits[0].level if plan.edits else None) or "snip"
            before = self.meter.expect(self.situation.envelope.weight + self.opening_weight)
            refs, reason = self.rewrite_from(0), "the way back has changed, and the notices with it"
            self.events.append(Event(level, reason, before, self.tokens, refs, (0, len(self.history)), plan.handle))

    def strip_thinking(self) -> None:
        before, refs = self.tokens, self.rewrite_from(0, force=True)
        reason = "the provider refused thinking that is bound to another prefix"
        self.events.append(Event("snip", reason, before, self.tokens, refs, (0, len(self.history)), self.plan.handle))

    @property
    def tally(self) -> Tally:
        if self._tally is None:
            self._tally = Tally(self.history, self.plan)
        return self._tally

    @property
    def tokens(self) -> int:
        return self.meter.expect(self.situation.envelope.weight + self.tally.weight)

    def edit_at(self, address: Address) -> Edit | None:
        return self._edits.get(address)

    def in_view(self, start: int) -> Iterator[tuple[Address, Part]]:
        """The parts from message `start` on that no fold or gap hides."""
        plan = self.plan
        for address, part in self.history.parts(max(start, plan.cut)):
            if not (plan.gaps and plan.hides(address[0])):
                yield address, part

    def has_orphan(self) -> bool:
        """Whether a result in view answers a call that is not."""
        plan = self.plan
        for (index, _), (called, _) in reversed(self.history.calls.items()):
            if index < plan.cut:
                break
            if (called < plan.cut or plan.gaps) and plan.hides(called) and not plan.hides(index):
                return True
        return False

    def editable(self, start: int) -> Iterator[tuple[Address, Part]]:
        """The results, user-role texts and attachments in view from `start` on that a level may replace."""
        messages, pins = self.history.messages, self.plan.pins
        for address, part in self.in_view(start):
            if messages[address[0]].role == "user" and not part.fixed:
                if not (pins and any(pin.index == address[0] or pin.text in part.text for pin in pins)):
                    yield address, part

    def keep(self, text: str, kind: Literal["span", "part", "other"], label: str, start: int, end: int) -> str:
        """Stage a text for the store, and return its ref."""
        ref = self._ref(text)
        if ref not in self._pieces:
            self._pieces[ref] = Piece(ref, kind, label, start, end)
            self.texts[ref] = text
        return ref

    def adopt(self, pieces: Iterable[Piece]) -> None:
        """List pieces that are in the store already."""
        for piece in pieces:
            self._pieces.setdefault(piece.ref, piece)

    def keep_part(self, address: Address, part: Part) -> tuple[str, ...]:
        index = address[0]
        label = f"#{index} {archive.title(self.history, address, part)}"
        refs = [self.keep(part.text, "part", label, index, index + 1)] if part.text else []
        if part.attached is not None:
            refs.append(self.keep(as_text(part.attached), "other", f"{label}, as JSON", index, index + 1))
        return tuple(refs)

    def keep_span(self, start: int, end: int, history: History | None = None) -> str:
        """Stage messages as one text. What is stored already, or stands earlier in it, is pointed to."""
        source = history or self.history
        first: dict[str, int] = {}

        def show(address: Address, part: Part) -> str:
            if source is self.history and (edit := self._edits.get(address)):
                whole = f"{part.text}\n" if part.text == edit.before and not archive.has_header(part.text) else ""
                return f"{whole}(kept apart: {self._places(edit.refs)})"
            index, text = address[0], archive.body(part)
            if archive.has_header(text):
                ref = self.keep(text, "other", f"#{index} {archive.title(source, address, part)}", index, index + 1)
                text = f"(kept apart: {self._places((ref,))})"
            elif len(text) > REPEAT_CHARS and (earlier := first.setdefault(text, index)) != index:
                text = f"(the same as in #{earlier} above)"
            if part.attached is not None:
                ref = self.keep(as_text(part.attached), "other", f"#{index} attachment, as JSON", index, index + 1)
                text += f"\n(attachment kept apart: {self._places((ref,))})"
            return text

        text = "".join(archive.entries(source, start, end, show))
        label = f"messages #{start}-#{end - 1}"
        if source is self.history:
            return self.keep(text, "span", label, start, end)
        return self.keep(text, "other", f"{label} of a branch that was left", start, end)

    def _places(self, refs: tuple[str, ...]) -> str:
        return ", ".join(f"ref {ref}, file {ref}.txt" if self.situation.folder else f"ref {ref}" for ref in refs)

    def replace(
        self,
        address: Address,
        part: Part,
        level: Level,
        notice: str,
        before: str = "",
        after: str = "",
        refs: tuple[str, ...] = (),
    ) -> None:
        """Stage a stand-in for one part, which is stored unless `refs` point elsewhere. `book` applies it."""
        edit = Edit(*address, level, notice, refs or self.keep_part(address, part), self.plan.handle, before, after)
        self._edits[address] = edit
        self._staged.append(edit)

    def shown(self, address: Address, part: Part) -> str:
        edit = self._edits.get(address)
        return notices.edit_text(self.plan, edit) if edit else part.text

    def book(self, level: Level, reason: str) -> None:
        """Apply the staged stand-ins and report what they freed."""
        staged, self._staged = self._staged, []
        if staged:
            indexes = [edit.index for edit in staged]
            refs = tuple(dict.fromkeys(ref for edit in staged for ref in edit.refs))
            span = min(indexes), max(indexes) + 1
            self.commit(level, reason, span, refs, edits=tuple(self._edits[key] for key in sorted(self._edits)))

    def commit(
        self,
        level: Level,
        reason: str,
        span: tuple[int, int],
        refs: tuple[str, ...],
        outcome: Literal["done", "degraded", "failed"] = "done",
        **fields: Any,
    ) -> None:
        """Change the plan from message `span[0]` on, and report it."""
        before = self.tokens
        self.change(**fields)
        if outcome != "failed" and (span[0] < self.history.unsent() or "fold" in fields):
            refs += self.rewrite_from(0 if "fold" in fields else span[0])
        self.change(pieces=tuple(self._pieces.values()))
        self.events.append(Event(level, reason, before, self.tokens, refs, span, self.plan.handle, outcome))

    def rewrite_from(self, start: int, force: bool = False) -> tuple[str, ...]:
        """Note that what was sent has changed from here on, and drop the thinking that this invalidates."""
        length, ranges = len(self.history), self.plan.unthought
        self.change(rewritten_at=length)
        if not (force or self.situation.envelope.binds_thinking):
            return ()
        thoughts = [
            f"=== #{index} assistant thinking ===\n{part.text}\n"
            for (index, _), part in (self.in_view(start) if self.history.thoughts else ())
            if part.kind == "thinking" and part.text and not self.plan.drops_thinking(index)
        ]
        refs = (self.keep("".join(thoughts), "other", "dropped thinking", start, length),) if thoughts else ()
        earlier = tuple((a, min(b, start)) for a, b in ranges if a < start and b > self.plan.cut)
        self.change(unthought=(*earlier, (start, length)), pieces=tuple(self._pieces.values()))
        return refs
