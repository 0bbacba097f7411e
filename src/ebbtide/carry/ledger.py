"""What happened in a conversation, read once from the originals and kept up as it grows."""

import re
from collections import defaultdict
from functools import lru_cache

from msgspec import Struct

from ebbtide.carry import sightings
from ebbtide.carry.files import File, Files
from ebbtide.carry.tasks import Tasks
from ebbtide.core.conversation import Address, History, Part
from ebbtide.core.toolbox import Toolbox
from ebbtide.core.voices import Voice, voices

_FENCED_COMMAND = re.compile(r"```(?:\w*bash\w*|sh|shell)\n(.*?)\n```", re.DOTALL)
_TEXT_OUTPUT = re.compile(r"<output>\n?(.*?)</output>", re.DOTALL)
_CAMEL, _NAME_WORD = re.compile(r"(?<=[a-z])([A-Z])"), re.compile(r"[a-z]+")
_LOOKING = {"get", "list", "search", "find", "read", "query", "lookup", "fetch", "view", "show", "think", "calculate"}
_SIGNING_OFF = {"task_done", "attempt_completion", "finish", "final_answer"}
_CHANGING = {
    "add", "book", "cancel", "create", "delete", "execute", "mark", "modify", "pay", "post", "refund", "remove",
    "replace", "run", "send", "set", "update", "write",
}  # fmt: skip


class Speech(Struct, frozen=True, gc=False):
    index: int
    text: str


class Step(Struct, gc=False):
    """A tool call with its result."""

    index: int
    result_at: Address
    kind: str
    call: Part
    result: Part
    files: tuple[File, ...]
    viewed: bool
    """Its result is a file's text."""
    binding: bool
    """It must be neither repeated nor forgotten: a person's answer, a note, or a tool that may have side effects."""
    shape: frozenset[str] | None = None
    line: str = ""
    """Its line in the trail, once one has been written."""
    listed: list[str] | None = None
    """The paths that its result names, once they have been looked for."""


class Ledger:
    def __init__(self, toolbox: Toolbox, folder: str) -> None:
        self.toolbox, self._folder = toolbox, folder
        self.heard: dict[Voice, list[Speech]] = {"human": [], "harness": [], "instructions": [], "skill": []}
        self.remarks: list[Speech] = []
        """What the agent wrote."""
        self.steps: list[Step] = []
        self.by_kind: defaultdict[str, list[Step]] = defaultdict(list)
        self.binding: list[Step] = []
        self.tasks = Tasks()
        self.files = Files()
        self._length = 0

    def advance(self, history: History, start: int = 0) -> "Ledger":
        for address, part in history.parts(max(start, self._length)):
            index = address[0]
            if part.kind == "result" and (called := history.calls.get(address)):
                self._step(called[0], address, called[1], part)
            elif part.kind == "text" and part.text.strip():
                role = history.messages[index].role
                if role == "assistant":
                    self.remarks.append(Speech(index, part.text))
                elif role == "user":
                    self._user_text(address, part.text)
        self._length = len(history)
        return self

    def _user_text(self, address: Address, text: str) -> None:
        for voice, stretch in voices(text):
            if voice != "tool":
                self.heard[voice].append(Speech(address[0], stretch))
                if voice == "harness":
                    self.tasks.hear(stretch)
            elif self.remarks and (command := _FENCED_COMMAND.search(self.remarks[-1].text)):
                # An agent without tool calls writes a command, and gets its output as user text.
                output = _TEXT_OUTPUT.search(stretch)
                failed = sightings.failed(Part("result", 0, stretch))
                call = Part("call", 0, tool="bash", arguments={"command": command[1]})
                result = Part("result", 0, output[1] if output else stretch, failed=failed)
                self._step(self.remarks[-1].index, address, call, result, "shell")

    def _step(self, index: int, address: Address, call: Part, result: Part, kind: str = "") -> None:
        kind = kind or self.toolbox.own.get(call.tool) or self.toolbox.kind(call)
        if self.toolbox.goes_back(call, self._folder):
            kind = "recall"
        files: dict[File | None, None] = {}
        viewed = False
        if kind in ("read", "write", "edit", "patch", "shell", "grep"):
            for sighting in sightings.sightings(kind, call, result):
                shown_at = address[0] if sighting.kind in ("shown", "matched", "glimpsed") else index
                viewed |= sighting.kind in ("shown", "glimpsed")
                files[self.files.see(shown_at, sighting)] = None
        binding = kind in ("answer", "snip") or (kind == "other" and not _is_harmless(call.tool))
        step = Step(index, address, kind, call, result, tuple(filter(None, files)), viewed, binding)
        self.steps.append(step)
        self.by_kind[kind].append(step)
        if binding:
            self.binding.append(step)
        self.tasks.note(index, kind, call, result)


@lru_cache(maxsize=1_024)
def _is_harmless(tool: str) -> bool:
    """By its name. A name that also holds a verb of change, as get_and_cancel does, is not trusted."""
    words = set(_NAME_WORD.findall(_CAMEL.sub(r"_\1", tool).lower()))
    return tool in _SIGNING_OFF or (not words.isdisjoint(_LOOKING) and words.isdisjoint(_CHANGING))
