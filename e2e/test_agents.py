"""The real agents through `ebbtide run`, against a scripted model that enforces a small window."""

import re

import pytest

from e2e.agents import Codex, CodexInCodeMode, Mini, Opencode, Pi
from e2e.sandbox import EBBTIDE
from tests.fakes import FakeProvider, FakeServer, Reply

RUN = (EBBTIDE, "run", "--")
RULE = "Never touch the folder named vault"
PASSWORD = "The password is heron4417"
STORED_FILE = re.compile(r"/[\w./-]+/[a-z2-7]{16}\.txt")
AGENTS = {
    "pi-chat": Pi(),
    "pi-anthropic": Pi("anthropic-messages"),
    "pi-responses": Pi("openai-responses"),
    "codex": Codex(),
    "codex-code-mode": CodexInCodeMode(),
    "opencode-chat": Opencode(),
    "opencode-anthropic": Opencode("@ai-sdk/anthropic"),
    "mini-chat": Mini(),
    "mini-anthropic": Mini("anthropic/m"),
}


def lines(label, count):
    return [f"{label}, line {number}: nothing is amiss in this part of it" for number in range(count)]


class LongTask:
    """Prints a log too large to show, finds its password in the stored copy, then works through so many windows."""

    def __init__(self, agent, project, windows):
        self.agent, self.wanted_tokens = agent, windows * agent.window
        self.tokens, self.steps, self.read_back, self.finished = 0, 0, None, False
        log = lines("The log", min(700, agent.window // 48))
        log[149] = PASSWORD
        (project / "big.log").write_text("\n".join(log))
        (project / "step.log").write_text("\n".join(lines("STEP", agent.window // 160)))

    def __call__(self, turn):
        if not (turn.tools or "additional_tools" in turn.request.get("input", [{}])[0].values()) or self.finished:
            return Reply("The work so far: a log was read, and many steps were run. Nothing is pending.")
        self.steps += 1
        self.tokens += len(turn.last) // 4
        if self.steps == 1:
            return Reply("First the log.", [self.agent.shell("cat big.log")])
        if self.steps == 2:
            self.preview = turn.last
            stored = STORED_FILE.search(turn.last)
            return Reply("Reading it back.", [self.agent.read(stored[0] if stored else "no-path-was-given")])
        self.read_back = self.read_back or turn.last
        if self.tokens < self.wanted_tokens:
            return Reply("Next.", [self.agent.shell(f"sed 's/STEP/Step {self.steps}/' step.log")])
        self.finished = True
        return self.agent.finish("All done.")


def outgrow(agent, sandbox, server, windows):
    task = server.provider.agent = LongTask(agent, sandbox.project, windows)
    agent.configure(sandbox, server.url)
    window = ["--window", str(agent.window)] if isinstance(agent, Mini) else []  # the others tell us theirs
    result = sandbox.run(EBBTIDE, "run", *window, "--", *agent.start(f"{RULE}. Go through the steps."))
    assert (result.returncode, task.finished) == (0, True), result.stderr[-2_000:]
    return task, result


@pytest.mark.parametrize("name", AGENTS)
def test_finishes_a_task_of_five_windows_and_reads_a_spilled_result(name, sandbox):
    agent = AGENTS[name]
    provider = FakeProvider(window=agent.window)
    with FakeServer(provider) as server:
        task, result = outgrow(agent, sandbox, server, windows=5)

    assert provider.rejected == []
    assert PASSWORD not in task.preview
    assert PASSWORD in task.read_back
    assert len(provider.calls) == task.steps, "the agent compacted by itself"
    assert all(RULE in call.prompt.text for call in provider.calls)
    assert len(provider.rewrites) < task.steps / 3
    assert not any("ebbtide" in header for call in provider.calls for header in call.headers)
    assert sandbox.changed_files == []
    assert f"{task.steps} calls" in result.stderr


@pytest.mark.parametrize("name", ["pi-chat", "codex", "opencode-chat"])
def test_an_outgrown_conversation_is_stuck_without_us_until_it_is_compacted_through_us(name, sandbox):
    agent = AGENTS[name]
    provider = FakeProvider(window=agent.window)
    with FakeServer(provider) as server:
        _, result = outgrow(agent, sandbox, server, windows=8)
        assert "/compact" in result.stderr
        before = provider.calls[-1]

        assert sandbox.run(*RUN, *agent.resume("Anything else?")).returncode == 0
        assert "Anything else?" in provider.calls[-1].prompt.last
        assert provider.calls[-1].prompt.extends(before.prompt)

        answered = len(provider.calls)
        sandbox.run(*agent.resume("And on your own?"))
        assert (len(provider.calls), {error.kind for error in provider.rejected}) == (answered, {"overflow"})

        rejected = len(provider.rejected)
        agent.compact(sandbox, RUN)
        assert sandbox.run(*agent.resume("And now?")).returncode == 0

    assert "And now?" in provider.calls[-1].prompt.last
    assert len(provider.rejected) == rejected
