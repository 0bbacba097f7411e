"""Plays a generated conversation through a session, and remembers what was put in."""

import copy
from contextlib import suppress
from dataclasses import dataclass

from ebbtide import RecallError, StoreError
from tests.fakes import Call, Reply, shapes
from tests.fakes.anthropic_rules import BINDING_BETA
from tests.fakes.host import SCHEMA
from tests.invariants.conversations import Text
from tests.invariants.session import WAYS_BACK, Session

MARKER = {"type": "ephemeral"}
REMINDER = f"<system-reminder>{'Keep the todo list up to date. ' * 12}</system-reminder>"


@dataclass
class Moment:
    """One call: what the host passed, what the model was shown, and what was reported meanwhile."""

    request: dict
    exchange: object
    events: list
    newest: list
    amended: bool
    """A person, or the provider's own compaction, changed the view since the call before."""


class Player:
    def __init__(self, store, dialect, conversation, fake=(), **options):
        self.conversation, self.dialect = conversation, dialect
        host = {"thinking": conversation.thinking, "x_unknown_field": {"kept": [1, None]}}
        if dialect == "anthropic" and conversation.markers == "automatic":
            host["cache_control"] = MARKER
        if dialect == "anthropic" and conversation.thinking == "dropped by the server":
            host["betas"] = [BINDING_BETA]
        fake = {"window": conversation.window, "bytes_per_token": conversation.bytes_per_token, **dict(fake)}
        window = conversation.window if conversation.window_is_known else None
        self.session = Session(
            store, dialect, window=window, way_back=conversation.way_back, host=host, fake=fake, **options
        )
        self.history = self.session.host.history
        self.moments = []
        self.written = []
        self.lasting = []
        self.checkpointed = self.prompt_changed = False
        self._newest = []
        self._amended = False
        self._recalls = True
        self._reported = 0
        self._running = []
        self._labels = iter(range(10**9))
        self._user(conversation.opening, "string")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.session.close()

    def play(self, steps=None):
        for step in self.conversation.steps if steps is None else steps:
            self._step(step)
        return self

    def finish(self):
        self._call(Reply("Done."))
        return self

    @property
    def request(self):
        return marked(self.dialect, self.session.host.request, self.conversation.markers)

    def _call(self, reply):
        session, request = self.session, self.request
        untouched = copy.deepcopy(request)
        response = session.call(reply, request)
        assert request == untouched, "the caller's request was changed"
        events = session.events[self._reported :]
        self.moments.append(Moment(untouched, session.provider.calls[-1], events, self._newest, self._amended))
        self._newest, self._amended, self._reported = [], False, len(session.events)
        return response

    def _write(self, text, is_input=False):
        self.written.append(text.written(next(self._labels)))
        if is_input:
            self._newest.append(self.written[-1])
        return self.written[-1]

    def _step(self, step):
        wire = self.session.host.wire
        self.session.now += step.idle
        self._intervene(step.act)
        calls = [self._tool_call(use, step.act if use is step.uses[0] else "") for use in step.uses]
        says = self._write(step.says) if step.says else "" if calls else "Anything else?"
        response = self._call(Reply(says, calls, searches=step.searches))
        said = wire.said(response)
        answers = [
            (id, name, self._output(use), use.shape)
            for (id, name, _), use in zip(wire.calls(response), step.uses, strict=True)
        ]
        results = shapes.results(self.dialect, answers) if answers else []
        shapes.specialise(self.dialect, said, results, {answer[0] for answer in answers if answer[3] == "special"})
        if self.dialect == "anthropic":
            self._anthropic_extras(step.act, said[0], results)
        self.history += said + results
        if step.interrupts or not calls:
            self._user(step.user, step.user_shape)
        if step.lasting and (message := shapes.lasting_message(self.dialect, f"state_{next(self._labels)}")):
            self.lasting.append(message)
            self.history.append(message)

    def _intervene(self, act):
        session = self.session
        if act == "restart":
            session.restart()
        elif act == "retry":
            self._call(Reply("This reply is lost."))
        elif act == "new prompt":
            prompt = session.host.wire.opening(f"You are agent {next(self._labels)}.", (), False)
            self.history[: len(prompt.get("messages", ()))] = prompt.pop("messages", ())
            session.host.fields |= prompt
            self._amended = self.prompt_changed = True
        elif act == "new tools" and self.conversation.way_back == "tools":
            self._recalls = not self._recalls
            tools = [(name, SCHEMA) for name in WAYS_BACK["tools" if self._recalls else "files"]]
            session.host.fields["tools"] = session.host.wire.opening("", tools, False)["tools"]
            self._amended = self.prompt_changed = True
        elif act == "manual":
            session.compactor.compact(self.request, summarizer=session.provider.send)
        elif act == "pin":
            session.compactor.pin(self.request, f"Pinned fact {next(self._labels)}.")
            self._amended = True
        elif act == "undo" and session.done("collapse", "autocompact") and self.conversation.way_back != "none":
            with suppress(RecallError, StoreError):
                session.compactor.undo(session.events[-1].handle)
            self._amended = True

    def _anthropic_extras(self, act, reply, results):
        """A call that stays open for a later result, and the provider's own compaction."""
        if results and self._running:
            late = self._write(Text("log", 300))
            results[0]["content"].insert(
                0, {"type": "tool_result", "tool_use_id": self._running.pop(), "content": late}
            )
        if act == "background" and results and not results[0]["content"][-1].get("is_error"):
            results[0]["content"][-1]["status"] = "running"
            self._running.append(results[0]["content"][-1]["tool_use_id"])
        elif act == "checkpoint" and not self.conversation.thinking:
            reply["content"].insert(0, {"type": "compaction", "content": f"Summary {next(self._labels)}."})
            self._amended = self.checkpointed = True

    def _tool_call(self, use, act):
        tools = WAYS_BACK[self.conversation.way_back]
        if f"ebbtide_{act}" in tools:
            last = len(self.history) - 2 * use.file
            return Call(f"ebbtide_{act}", {"first": max(0, last - 9), "last": last, "note": "Finished."})
        tool, path = use.tool if use.tool in tools else "grep", f"/repo/module_{use.file}.py"
        if tool == "read":
            return Call(tool, {"file_path": path})
        text = self._write(use.argument)
        arguments = {
            "edit": {"file_path": path, "old_string": "tide", "new_string": text},
            "write": {"file_path": path, "content": text},
            "todowrite": {"todos": [{"content": "Mend the sea wall", "status": "pending"}], "why": text},
        }
        return Call(tool, arguments.get(tool, {"command": text}))

    def _output(self, use):
        if use.shape == "empty":
            return ""
        if use.shape == "same":
            self.written.append("The same output as ever.\n" * 30)
            return self.written[-1]
        return self._write(use.result, is_input=True)

    def _user(self, text, shape):
        dialect, words = self.dialect, self._write(text, is_input=True)
        extra = {
            "image": [shapes.image_block(dialect, shapes.png(padding=words[:12].encode()))],
            "pdf": [shapes.pdf_block(dialect)],
            "unknown": [shapes.unknown_block(dialect, words[:8])],
            "reminder": [shapes.text_block(dialect, REMINDER)],
        }
        blocks = shapes.user_blocks(dialect, *extra.get(shape, []), shapes.text_block(dialect, words))
        self.history.append(self.session.host.wire.user(words) if shape == "string" else blocks)


def marked(dialect, request, style):
    """The request with cache markers where such a client puts them: on its last user message, and on early ones."""
    if dialect == "gemini" or style not in ("last", "many"):
        return request
    field = "input" if dialect == "responses" else "messages"
    messages = list(request[field])
    users = [index for index, message in enumerate(messages) if message.get("role") == "user"]
    lifetimes = dict.fromkeys(users[-1:] if style == "last" else users[-2:], "5m")
    if style == "many":
        lifetimes |= dict.fromkeys(users[:2], "1h")
    for index, ttl in lifetimes.items():
        content = messages[index]["content"]
        *rest, last = [shapes.text_block(dialect, content)] if isinstance(content, str) else content
        marker = {"cache_control": MARKER | {"ttl": ttl}}
        marker = marker if dialect == "anthropic" else {"prompt_cache_breakpoint": {"mode": "explicit"}}
        messages[index] = {**messages[index], "content": [*rest, last | marker]}
    return {**request, field: messages}
