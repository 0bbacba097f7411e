"""Background tasks that were seen to start and not to end."""

import re

from ebbtide.core.conversation import Part

_STARTED = re.compile(r"(?:background|running)[^\n]{0,30}?\b(?:id|pid)\b[:=]? *([\w-]+)", re.IGNORECASE)
_ENDED = re.compile(r"\b(?:completed|exited|killed|failed|stopped|finished)\b", re.IGNORECASE)


class Tasks:
    def __init__(self) -> None:
        self.running: dict[str, tuple[int, Part]] = {}
        """By id, the message that started each, and its call."""

    def note(self, index: int, kind: str, call: Part, result: Part) -> None:
        head = result.text[:300]
        if self.running:
            named = {str(value) for value in call.arguments.values() if isinstance(value, str | int)}
            if (named := named & self.running.keys()) and ("kill" in call.tool.lower() or _ENDED.search(head)):
                for id in named:
                    del self.running[id]
        if kind in ("shell", "agent") and ("ackground" in head or "unning" in head):
            if started := _STARTED.search(head):
                self.running.setdefault(started[1], (index, call))

    def hear(self, notice: str) -> None:
        """Take in what the harness has announced."""
        if self.running and _ENDED.search(notice[:600]):
            self.running = {id: task for id, task in self.running.items() if id not in notice}
