"""Autocompact: a model's summary of the conversation."""

from collections.abc import Generator

from ebbtide.core import archive
from ebbtide.core.conversation import Address, History, Part
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Failure, Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.text import ends, shorten
from ebbtide.levels import summary_text

Asking = Generator[Summarise, Reply | Failure, str | Failure]

INSTRUCTION_WEIGHT = 450
RESULT_CHARS = 2_000
"""What is left of each result once the conversation must go as a transcript."""
MAX_SHRINKS = 3


def summarise(draft: Draft, cut: int, extra: str, automatic: bool) -> Asking:
    """Ask for a summary: by a fork of the conversation, which reads the cache, or else chunk by chunk."""
    instructions = " ".join(filter(None, (extra, summary_text.NO_QUESTIONS if automatic else "")))
    policy, budgets, fold = draft.policy, draft.budgets, draft.plan.fold
    output = int(min(policy.summary_tokens, draft.situation.model.max_output or 1e9, max(256, budgets.room * 0.25)))
    window = budgets.window
    summary: str | Failure = Failure("")
    spare = window - draft.tokens - INSTRUCTION_WEIGHT * draft.plan.density
    forks = policy.summary_model is None and policy.summary_result_chars is None and spare >= output / 2
    if forks:
        limit = int(min(output, spare))
        answer = yield Summarise(summary_text.instruction(limit, instructions), limit, draft.plan)
        summary = summary_text.accept(answer) if isinstance(answer, Reply) else answer
    if not forks or (isinstance(summary, Failure) and summary.overflow):
        if isinstance(summary, Failure) and summary.overflow:
            window = min(window, summary.overflow.window or draft.tokens // 2)
        start = fold.summarised if fold else 0
        end = len(draft.history) if policy.tail_rounds == 1 else max(cut, start + 1)
        entries = _transcript(draft, draft.history, start, end)
        summary = yield from _chunked(
            entries, fold.summary if fold else "", window / draft.plan.density, output, instructions
        )
    if isinstance(summary, Failure):
        return summary
    if weigh(summary) >= draft.history.sums[cut]:
        return Failure("the summary is no shorter than what it replaces")
    return summary_text.without_user_messages(summary) if "words" in policy.carry else summary


def summarise_span(draft: Draft, history: History, start: int, end: int, extra: str, output: int) -> Asking:
    """Ask for a summary of part of another history."""
    window = draft.budgets.window / draft.plan.density
    summary = yield from _chunked(_transcript(draft, history, start, end), "", window, max(256, output * 2), extra)
    return summary_text.without_user_messages(summary) if isinstance(summary, str) else summary


def note(draft: Draft, cut: int) -> Asking:
    """Ask for a short note on the span that is about to be folded, from the originals."""
    transcript = shorten("".join(_transcript(draft, draft.history, draft.plan.cut, cut)), draft.budgets.room * 0.7)
    answer = yield Summarise(summary_text.note_instruction(transcript), int(min(1_000, draft.budgets.room * 0.2)))
    return summary_text.accept(answer, sectioned=False) if isinstance(answer, Reply) else answer


def _transcript(draft: Draft, history: History, start: int, end: int) -> list[str]:
    chars = draft.policy.summary_result_chars or RESULT_CHARS

    def show(_: Address, part: Part) -> str:
        text = archive.body(part)
        if part.kind == "text" or len(text) <= chars:
            return text
        return "\n[…]\n".join(ends(text, chars * 3 // 4, chars // 4 - 5))

    return list(archive.entries(history, start, end, show, thinking=False))


def _chunked(entries: list[str], summary: str, window: float, output: int, instructions: str) -> Asking:
    """Each request holds the summary so far and as much of the transcript as fits."""
    position = shrinks = 0
    while position < len(entries):
        output = int(min(output, max(256, window / 5)))
        summary = shorten(summary, output)
        room = max(100.0, window * 0.8 - output - INSTRUCTION_WEIGHT - weigh(summary))
        chunk, left = [shorten(entries[position], room)], room
        left -= weigh(chunk[0])
        for entry in entries[position + 1 : position + int(room)]:
            if (left := left - weigh(entry)) < 0:
                break
            chunk.append(entry)
        answer = yield Summarise(summary_text.instruction(output, instructions, "".join(chunk), summary), output)
        if isinstance(answer, Failure) and answer.overflow and shrinks < MAX_SHRINKS:
            sent = sum(map(weigh, chunk)) + output + INSTRUCTION_WEIGHT + weigh(summary)
            window, shrinks = min(sent * 0.7, answer.overflow.window or sent), shrinks + 1
            continue
        accepted = summary_text.accept(answer) if isinstance(answer, Reply) else answer
        if isinstance(accepted, Failure):
            return accepted
        summary, position = accepted, position + len(chunk)
    return summary or Failure("there was nothing to summarise")
