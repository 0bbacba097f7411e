"""What happened in a conversation, read once from the originals and kept up as it grows."""

import re
from collections import defaultdict
from functools import lru_cache

from msgspec import Struct

from ebbtide.carry.files import File
from ebbtide.carry.sightings import announced, sightings, working_folder
from ebbtide.carry.sightings.outputs import Outcome, outcome
from ebbtide.carry.tasks import Tasks
from ebbtide.carry.workspace import Workspace
from ebbtide.core.conversation import Address, History, Part
from ebbtide.core.reminders import without_reminders
from ebbtide.core.toolbox import Toolbox, command_of
from ebbtide.core.voices import heads_output, voices

_FENCE = re.compile(r"```(?:\w{0,20}bash\w{0,20}|sh|shell)\n")
_CD = re.compile(r"cd (/[^\s;&]+)")
_FEEDBACK = "the user said:"
_QUEUED = re.compile(r"<system-reminder>\s*The user sent [^\n]{0,80}message[^\n]{0,80}:\n")
_CAMEL, _NAME_WORD = re.compile(r"(?<=[a-z])([A-Z])"), re.compile(r"[a-z]+")
_LOOKING = {"get", "list", "search", "find", "read", "query", "lookup", "fetch", "view", "show", "think", "calculate"}
_POLLING = {"write_stdin", "bashoutput", "local_shell"}
_SIGNING_OFF = {"task_done", "attempt_completion", "finish", "final_answer"}
_CHANGING = {
    "add", "book", "cancel", "create", "delete", "execute", "mark", "modify", "pay", "post", "refund", "remove",
    "replace", "run", "send", "set", "update", "write", "and", "or",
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
    outcome: Outcome
    files: tuple[File, ...]
    viewed: bool
    """Its result is a file's text."""
    binding: bool
    """It must be neither repeated nor forgotten: a person's answer, a note, or a tool that may have side effects."""
    relayed: str
    """What the harness says, inside the result, that the user said."""
    shape: frozenset[str] | None = None
    line: str = ""
    """Its line in the trail, once one has been written."""
    listed: list[str] | None = None
    """The paths that its result names, once they have been looked for."""

    def end(self) -> int:
        return self.result_at[0]


class Ledger:
    def __init__(self, toolbox: Toolbox, folder: str) -> None:
        self.toolbox, self._folder = toolbox, folder
        self.heard: defaultdict[str, list[Speech]] = defaultdict(list)
        """By voice."""
        self.remarks: list[Speech] = []
        """What the agent wrote."""
        self.steps: list[Step] = []
        self.by_kind: defaultdict[str, list[Step]] = defaultdict(list)
        self.binding: list[Step] = []
        self.tasks = Tasks()
        self.files = Workspace()
        self._length = 0
        self._header: Address | None = None

    def advance(self, history: History, start: int = 0) -> "Ledger":
        end = len(history)  # it may grow meanwhile
        for address, part in history.parts(max(start, self._length), end):
            index = address[0]
            if part.kind == "result" and (called := history.calls.get(address)):
                self._step(called[0], address, called[1], part)
            elif part.kind == "text" and part.text.strip():
                role = history.messages[index].role
                if role == "assistant":
                    self.remarks.append(Speech(index, part.text))
                elif role == "user":
                    self._user_text(address, part.text)
        self._length = end
        return self

    def _user_text(self, address: Address, text: str) -> None:
        index, position = address
        announced_output, self._header = self._header == (index, position - 1), address if heads_output(text) else None
        if announced_output:
            return
        for voice, stretch in voices(text, self.remarks[-1].text if self.remarks else ""):
            if voice != "tool":
                self.heard[voice].append(Speech(address[0], stretch))
                if voice == "harness":
                    self._announce(address[0], stretch)
            elif self.remarks and (fence := _FENCE.search(self.remarks[-1].text)):
                # An agent without tool calls writes a command, and gets its output as user text.
                command = self.remarks[-1].text[fence.end() :].partition("\n```")[0]
                call = Part("call", 0, tool="bash", arguments={"command": command})
                self._step(self.remarks[-1].index, address, call, Part("result", 0, stretch), "shell")

    def _announce(self, index: int, notice: str) -> None:
        self.tasks.hear(notice)
        for sighting in announced(notice):
            self.files.see(index, sighting)

    def _step(self, index: int, address: Address, call: Part, result: Part, kind: str = "") -> None:
        kind = kind or self.toolbox.own.get(call.tool) or self.toolbox.kind(call)
        if self.toolbox.goes_back(call, self._folder):
            kind = "recall"
        elif kind == "shell":
            command = command_of(call.arguments)
            self.files.roots.update(
                _CD.findall(command, 0, 500), filter(None, [working_folder(call.arguments).rstrip("/")])
            )
            kind = kind if command or call.tool.lower() in _POLLING else "other"
        files: dict[File | None, None] = {}
        viewed, ended = False, outcome(result)
        if kind in ("read", "write", "edit", "patch", "shell", "grep"):
            told = ended if result.attached is None else Outcome("", ended.failed)
            for sighting in sightings(kind, call.arguments, told):
                shown_at = address[0] if sighting.kind in ("shown", "matched", "glimpsed") else index
                viewed |= sighting.kind in ("shown", "glimpsed")
                files[self.files.see(shown_at, sighting)] = None
        reminders = result.text[len(without_reminders(result.text)) :] if result.text.endswith((">", ">\n")) else ""
        if reminders:
            self._announce(address[0], reminders)
        relayed = _relayed(result, reminders)
        binding = bool(relayed) or kind in ("answer", "snip") or (kind == "other" and not _is_harmless(call.tool))
        step = Step(index, address, kind, call, result, ended, tuple(filter(None, files)), viewed, binding, relayed)
        self.steps.append(step)
        self.by_kind[kind].append(step)
        if binding:
            self.binding.append(step)
        self.tasks.note(index, kind, call, result)


def _relayed(result: Part, reminders: str) -> str:
    if result.failed and result.text.startswith("The user doesn't want"):
        return result.text.partition(_FEEDBACK)[2].strip() or "no"
    queued = _QUEUED.search(reminders)
    words = reminders[queued.end() :].partition("</system-reminder>")[0] if queued else ""
    return words.partition("\n\nPlease address this message")[0].strip()


@lru_cache(maxsize=1_024)
def _is_harmless(tool: str) -> bool:
    """By its name. A name that also holds a verb of change, as get_and_cancel does, is not trusted."""
    words = set(_NAME_WORD.findall(_CAMEL.sub(r"_\1", tool).lower()))
    return tool in _SIGNING_OFF or (not words.isdisjoint(_LOOKING) and words.isdisjoint(_CHANGING))
