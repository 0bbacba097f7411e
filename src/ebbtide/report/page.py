"""The report as one HTML page that loads nothing."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

import msgspec
from jinja2 import Environment

from ebbtide.core.text import encodable
from ebbtide.report.story import Json, Story, joined, run_figures
from ebbtide.runtime.filling import CARRY, RESULTS

MOST_TOOLS = 5
_LAYERS = ("system and tools", "system", "tools", CARRY, "user", "assistant")


def page(stories: Sequence[Story], failures: Sequence[str] = (), *, live: bool = False) -> str:
    data = {"live": live, "stories": list(map(_story, stories)), "totals": _totals(stories), "failures": failures}
    style = _asset("uplot/uPlot.min.css") + _asset("page.css")
    script = f"/*\n{_asset('uplot/LICENSE')}*/\n" + "\n".join(
        map(_asset, ("uplot/uPlot.iife.min.js", "charts.js", "page.js"))
    )
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'"
    environment = Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    template = environment.from_string(_asset("page.html"))
    return encodable(template.render(policy=policy, style=style, script=script, data=data))


def _asset(name: str) -> str:
    return files(__package__).joinpath(f"assets/{name}").read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _story(story: Story) -> Json:
    runs, entries = story.runs, [line.entry for line in story.lines]
    return {
        "name": story.name,
        "about": story.about,
        "calls": len(entries),
        "runs": [
            {**figures, "tokens": [charge.tokens for charge in run.charges]}
            for run, figures in zip(runs, run_figures(runs), strict=True)
        ],
        "thresholds": {
            "window": [entry.window for entry in entries],
            "ceiling": [entry.ceiling for entry in entries],
            "limit": [entry.limit for entry in entries],
        },
        "fill": _fill(story),
        "edits": msgspec.to_builtins(story.edits),
        "terms": story.terms,
        "notes": story.notes,
    }


def _fill(story: Story) -> list[tuple[str, list[int]]]:
    """The layers from the bottom up. The results of the smaller tools are one layer."""
    fills = [story.fill(line) for line in story.lines]
    totals: Counter[str] = Counter()
    for fill in fills:
        totals.update(fill)
    tools = [kind for kind, _ in totals.most_common() if kind.startswith(RESULTS)]
    kinds = [kind for kind in _LAYERS if totals[kind]] + tools[:MOST_TOOLS]
    layers = [(kind, [fill.get(kind, 0) for fill in fills]) for kind in kinds]
    if rest := tools[MOST_TOOLS:]:
        layers.append(("other results", [sum(fill.get(kind, 0) for kind in rest) for fill in fills]))
    return layers


def _totals(stories: Sequence[Story]) -> list[Json]:
    """Money and tokens cannot be added, so conversations with no known price have a sum of their own."""
    groups: dict[str, list[Story]] = {}
    for story in stories:
        priced = all(line.ours.rate is not None for line in story.lines)
        groups.setdefault("All with a price" if priced else "All with no price", []).append(story)
    return [
        {
            "name": name if len(groups) > 1 else "All",
            "calls": sum(len(story.lines) for story in group),
            "runs": run_figures(joined(group)),
        }
        for name, group in groups.items()
    ]
