"""What a reader must know to trust a conversation's figures, replayed or live."""

from collections.abc import Iterator, Sequence

from ebbtide.replay.billing import Line
from ebbtide.report.story import count


def notes_on(lines: Sequence[Line]) -> Iterator[str]:
    if unpriced := {line.entry.model: line.entry.prices for line in lines if line.entry.prices.dollars is None}:
        prices = next(iter(unpriced.values()))
        yield (
            f"No price is known for {', '.join(map(repr, unpriced))}, so bills are in uncached input tokens, with "
            f"cache reads at {prices.read:g}, writes at {prices.write:g} and output at {prices.output:g}."
        )
    if over := next((n for n, line in enumerate(lines, 1) if (line.uncompacted.tokens or 0) > line.entry.window), 0):
        yield f"With no compaction, call {over:,} would not have fitted. It is billed as if the window had no end."
    if (last := lines[-1].entry).window_assumed:
        yield f"The model's window is unknown, so {last.window:,} tokens are assumed. Give the real one with --window."
    if not last.way_back:
        yield (
            "The agent has no recall tool and no tool that reads files, so ebbtide removes only what cannot fit. "
            "With the recall tools it folds as soon as that pays."
        )
    if shadow := sum(line.entry.shadow for line in lines):
        yield f"{count(shadow, 'call')} ran in shadow: the whole history was sent, and ebbtide's side is worked out."
    if unreported := sum(line.entry.usage is None for line in lines):
        yield f"The provider reported no usage for {count(unreported, 'call')}; estimates stand in for it."
