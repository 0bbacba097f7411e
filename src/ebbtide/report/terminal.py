"""The reports, for a terminal. Whatever a conversation supplies is printed as plain text."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ebbtide.core.events import LEVELS
from ebbtide.replay.accuracy import p95
from ebbtide.replay.billing import Run
from ebbtide.report.context import Context
from ebbtide.report.stats import Stats, Total
from ebbtide.report.story import Story, count, joined, saving

HEIGHT, MOST_WIDTH, MOST_ROWS, BAR = 10, 100, 8, 20
_MARKS = dict(zip(LEVELS, ("^", "+", "m", "v", "A"), strict=True))
_PARTS = {"cache_reads": "Reads", "cache_writes": "Writes", "uncached": "Uncached", "summaries": "Summary"}
_PARTS |= {"rereads": "Re-read", "output": "Output"}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(out: Console, text: str, style: str = "") -> Text:
    """Text that cannot steer the terminal, and that its encoding can show."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("·", "·" if _rich(out) else "|"))
    return Text(shown.encode(out.encoding, "backslashreplace").decode(out.encoding), style)


def _rich(out: Console) -> bool:
    return not out.options.ascii_only


def short(number: float) -> str:
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "K"):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{round(number)}"


def _money(dollars: float, scale: float | None = None) -> str:
    digits = 4 if 0 < abs(dollars if scale is None else scale) < 0.1 else 2
    return f"{'-' if round(dollars, digits) < 0 else ''}${abs(dollars):,.{digits}f}"


def _percent(share: float) -> Text:
    percent = round(share * 100)
    return Text(f"{percent}%", "green" if percent > 0 else "red" if percent < 0 else "")


def _table(first: str, *rest: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold", collapse_padding=True, padding=(0, 1, 0, 2))
    table.add_column(first, overflow="fold")
    for name in rest:
        table.add_column(name, justify="right", overflow="fold")
    return table


def show_file(out: Console, stories: Sequence[Story]) -> None:
    """The main conversation in full, then a line for each of the others."""
    story = stories[0]
    out.print(plain(out, story.name, "bold"), plain(out, story.about), "", sep="\n")
    out.print(*_waterline(out, story), "", sep="\n")
    out.print(_bill(story.runs, out.width), "")
    error = p95(story.errors)
    accuracy = [] if error is None else [f"95% of predicted prompt sizes were within {error:.1%} of the log's."]
    for note in story.terms, *story.notes, *accuracy:
        for number, line in enumerate(plain(out, note).wrap(out, max(20, min(out.width, MOST_WIDTH) - 2))):
            out.print(f"{' ' if number else '-'} {line.plain.rstrip()}", style="dim")
    if len(stories) > 1:
        out.print()
        show_overview(out, stories, MOST_ROWS)


def show_overview(out: Console, stories: Sequence[Story], most: int = 0) -> None:
    """The sum of these conversations, after a line for each, or for the largest if there are too many."""
    if len(stories) > most > 0:
        stories = sorted(stories, key=lambda story: -story.runs[-1].bill.total)
    table = _table("Conversation", "Calls", "No compaction", "ebbtide", "Saving")

    def add(name: str, some: Sequence[Story], style: str = "") -> None:
        runs = joined(some)
        bills = [
            _money(run.dollars.total) if run.dollars else f"{short(run.bill.total)} tokens"
            for run in (runs[-1], runs[0])
        ]
        calls = f"{sum(len(story.lines) for story in some):,}"
        table.add_row(plain(out, name), calls, *bills, _percent(saving(runs[0], runs[-1])), style=style)

    for story in stories[:most]:
        add(story.name, [story])
    if most and stories[most:]:
        add(f"{len(stories) - most:,} more", stories[most:])
    add(f"All {len(stories):,}", stories, "bold")
    out.print(table)


def _waterline(out: Console, story: Story) -> Iterable[Text]:
    """Each column shows the largest prompt among its calls."""
    lines, entry = story.lines, story.lines[-1].entry
    room = max(10, min(out.width, MOST_WIDTH) - 16)
    width = room if len(lines) >= room / 2 else len(lines) * min(4, room // len(lines))
    edges = [len(lines) * column // width for column in range(width + 1)]
    columns = [lines[start : max(end, start + 1)] for start, end in pairwise(edges)]
    ours = [max(line.ours.tokens or 0 for line in column) for column in columns]
    whole = [max(line.uncompacted.tokens or 0 for line in column) for column in columns]
    top = max(*ours, min(max(whole), entry.window), 1)
    blocks, shade, rule = (" ▁▂▃▄▅▆▇█", "░", "╌") if _rich(out) else (" ____####", ".", "-")
    for row in reversed(range(HEIGHT)):
        floor, step = top * row / HEIGHT, top / HEIGHT
        at_limit = floor < entry.limit <= floor + step
        text = Text.assemble((f"{short(floor + step) if row in (HEIGHT - 1, HEIGHT // 2 - 1) else '':>6} ", "dim"))
        for own, full in zip(ours, whole, strict=True):
            eighths = min(8, max(round((own - floor) / step * 8), row == 0))
            submerged = full > floor + step and row > 0
            if eighths >= (4 if submerged else 1):
                text.append(blocks[8 if submerged else eighths], "cyan")
            else:
                text.append(shade if full > floor + step / 2 else rule if at_limit else " ", "dim")
        yield text.append(" limit" if at_limit else "", "dim")
    marks = [" "] * width
    levels = [(n, e.level) for n, line in enumerate(lines) for e in line.entry.events if e.outcome != "failed"]
    for number, level in sorted(levels, key=lambda found: LEVELS.index(found[1])):
        marks[min(width - 1, -(-number * width // len(lines)))] = _MARKS[level]
    if levels:
        yield Text(f"{'':7}{''.join(marks)}".rstrip(), "magenta")
    yield Text(f"{'call':>6} 1" + (f"{len(lines):>{width - 1},}" if len(lines) > 1 else ""), "dim")
    key = Text.assemble(f"{'':7}", (blocks[8], "cyan"), " ebbtide  ", (shade, "dim"), " no compaction")
    yield key.append(f" (up to {short(max(whole))})" if max(whole) > top else "")
    fired = [level for _, level in levels]
    if fired:
        named = (
            Text.assemble((_MARKS[each], "magenta"), f" {each} x{fired.count(each)}")
            for each in LEVELS
            if each in fired
        )
        yield Text(f"{'':7}").append(Text("  ").join(named))


def _bill(runs: Sequence[Run], width: int) -> Table:
    dollars = runs[0].dollars
    bills = [run.dollars or run.bill if dollars else run.bill for run in runs]
    parts = [part for part in _PARTS if width >= 80 and any(getattr(bill, part) for bill in bills)]
    if width < 100 and len(parts) > 4:
        parts.remove("output")
    table = _table("" if dollars else "In input tokens", "Peak", "Bill", "Saving", *(_PARTS[part] for part in parts))
    for run, bill in zip(runs, bills, strict=True):
        amounts = [bill.total, *(getattr(bill, part) for part in parts)]
        total, *cells = (_money(amount, dollars.total) if dollars else short(amount) for amount in amounts)
        share = "" if run is runs[-1] else _percent(saving(run, runs[-1]))
        table.add_row(run.name, short(run.peak_tokens), total, share, *cells, style="bold" if run is runs[0] else "")
    return table


def show_context(out: Console, context: Context) -> None:
    about = f"{context.model} · call {context.calls:,} · window {context.window:,}"
    out.print(plain(out, context.name, "bold"), plain(out, about), "", sep="\n")
    given = context.as_given
    table = _table("", *(["As given"] if given else []), "With ebbtide", "Share")
    table.add_column()
    for kind in dict.fromkeys([*context.breakdown, *(given.breakdown if given else ())]):
        tokens = context.breakdown.get(kind, 0)
        share = tokens / (context.tokens or 1)
        before = [f"{given.breakdown.get(kind, 0):,}"] if given else []
        bar = Text(("█" if _rich(out) else "#") * round(share * BAR), "cyan")
        table.add_row(plain(out, kind), *before, f"{tokens:,}", f"{share:.0%}", bar)
    table.add_row("all", *([f"{given.tokens:,}"] if given else []), f"{context.tokens:,}", style="bold")
    out.print(table, "")
    out.print(f"The view fills {context.tokens / context.window:.0%} of the window.", end=" ")
    out.print(f"With no compaction it would hold {context.full_tokens:,} tokens.")
    if context.until_rewrite < context.until_limit:
        out.print(f"The next rewrite pays in about {context.until_rewrite:,} tokens, or sooner if the cache goes cold.")
        out.print(f"The limit ({context.limit:,}) is {context.until_limit:,} tokens away.")
    else:
        out.print(f"The next rewrite comes at the limit ({context.limit:,}), {context.until_limit:,} tokens away.")


def show_stats(out: Console, stats: Stats, period: str) -> None:
    total = stats.total
    out.print(
        plain(out, f"{count(total.calls, 'call')} in {count(stats.conversations, 'conversation')}{period}", "bold")
    )
    if not total.calls:
        return
    models = _table("Model", "Calls", "No compaction", "ebbtide", "Net saving", "")
    for model, each in stats.by_model.items():
        models.add_row(plain(out, model), *_total_cells(each))
    if len(stats.by_model) > 1:
        models.add_row("all", *_total_cells(total), style="bold")
    out.print("", models)
    levels = _table("Level", "Edits", "Tokens freed", "Net saving")
    for name, level in stats.by_level.items():
        levels.add_row(
            name, f"{level.edits:,}", f"{level.freed_tokens:,}", _amount(level.saved_dollars, level.saved_tokens)
        )
    out.print()
    out.print(levels if stats.by_level else "No edit was made.")
    out.print("\nSavings are net of cache rewrites, summaries and re-reads.", style="dim")
    if total.dollars is None:
        out.print("Where a model has no known price, amounts are in uncached input tokens.", style="dim")
    if total.shadow_calls:
        out.print(f"{count(total.shadow_calls, 'call')} ran in shadow: that saving was not made.", style="dim")


def _total_cells(total: Total) -> list[str | Text]:
    return [
        f"{total.calls:,}",
        _amount(total.uncompacted_dollars, total.uncompacted_bill),
        _amount(total.dollars, total.bill),
        _amount(total.saved_dollars, total.saved_tokens),
        _percent(total.saving),
    ]


def _amount(dollars: float | None, tokens: int) -> str:
    return f"{short(tokens)} tokens" if dollars is None else _money(dollars)
