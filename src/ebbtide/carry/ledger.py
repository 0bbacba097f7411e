"""What happened in a conversation, read once from the originals and kept up as it grows."""

import re

from msgspec import Struct

from ebbtide.carry import sightings
from ebbtide.carry.files import File, Files
from ebbtide.core.conversation import Address, History, Part
from ebbtide.core.toolbox import Toolbox
from ebbtide.core.voices import Voice, voices

_FENCED_COMMAND = re.compile(r"```(?:\w*bash\w*|sh|shell)\n(.*?)\n```", re.DOTALL)
_TEXT_OUTPUT = re.compile(r"<output>\n?(.*?)</output>", re.DOTALL)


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
        if kind in ("read", "write", "edit", "patch", "shell", "grep"):
            for sighting in sightings.sightings(kind, call, result):
                shown_at = address[0] if sighting.kind in ("shown", "matched") else index
                files[self.files.see(shown_at, sighting)] = None
        self.steps.append(Step(index, address, kind, call, result, tuple(filter(None, files))))
