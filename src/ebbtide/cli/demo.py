"""`ebbtide demo`: the real engine under a scripted agent."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from ebbtide.cli import demo_script as script
from ebbtide.compactor import Compactor
from ebbtide.core.events import Event
from ebbtide.levels.summary_text import SECTIONS
from ebbtide.policy import Policy
from ebbtide.runtime.view import View

WINDOW = 32_000


def command(
    log: Annotated[Path | None, typer.Option(help="Also save the conversation here, for `ebbtide replay`.")] = None,
) -> None:
    """Watch the five levels act on a scripted agent. Needs no key and no network."""
    print(
        f"This agent and its summary are scripted: no model is called. The engine is real. Window: {WINDOW:,} tokens.\n"
    )
    messages: list[dict[str, Any]] = [{"role": "user", "content": script.TASK}]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "edit", "bash")]
    request = {"model": "scripted", "max_tokens": 2_000, "system": script.SYSTEM, "tools": tools, "messages": messages}
    request["cache_control"] = {"type": "ephemeral"}
    events: list[Event] = []

    def report(view: View) -> None:
        events.extend(view.events)
        for event in view.events:
            level = typer.style(f"{event.level:<12}", fg="cyan", bold=True)
            sizes = f"{event.tokens_before:>6,} -> {event.tokens_after:>6,}"
            typer.echo(f"call {len(messages) // 2 + 1:>2}  {level} {sizes}  {event.reason}")

    # A whole Policy overrides the user's settings, which could switch off a level that the demo is there to show.
    with tempfile.TemporaryDirectory() as store, Compactor(window=WINDOW, store=store, policy=Policy()) as compactor:
        sent = whole = 0
        for number, step in enumerate(script.rounds()):
            report(view := compactor.prepare(request))
            sent, whole = sent + view.tokens, whole + view.full_tokens
            messages += _messages(f"toolu_{number:03}", step)
        view = compactor.compact(request, summarizer=lambda _: script.summary([title for title, _ in SECTIONS]))
        report(view)
        shown = json.dumps(view.request)
        print(f"\nThe history is {view.full_tokens:,} tokens, and the view {view.tokens:,}.")
        print(f"Over all calls {sent:,} tokens were sent, against {whole:,} with no compaction.")
        print(f"The user's first rule is {_presence(script.RULE, shown)}: {script.RULE}")
        ref = next(event.refs[0] for event in events if event.level == "spill")
        print(f"\nOne line of the first test run is {_presence(script.LOST_LINE, shown)}. Recalling it:")
        print(f'  compactor.recall("{ref}", pattern="reconciled")')
        print(f"  {compactor.recall(ref, pattern='reconciled').strip()}")
    if log:
        log.expanduser().write_text(json.dumps(request), encoding="utf-8")


def _presence(text: str, view: str) -> str:
    return "still in view" if text in view else "no longer in view"


def _messages(id: str, step: script.Round) -> list[dict[str, Any]]:
    if not step.tool:
        return [{"role": "assistant", "content": step.says}, {"role": "user", "content": step.answer}]
    call = {"type": "tool_use", "id": id, "name": step.tool, "input": step.arguments}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": step.says}, call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": step.answer}]},
    ]
