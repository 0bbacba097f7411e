import gzip
import json

import pytest

from ebbtide.errors import InvalidRequestError
from ebbtide.replay.logs import read
from ebbtide.replay.logs.forms import NO_RESULT
from tests.replay.samples import (
    MODEL,
    START,
    TRANSCRIPTS,
    ClaudeLog,
    codex_call,
    codex_count,
    codex_item,
    codex_output,
    codex_says,
    codex_user,
    needs_transcripts,
    pi_entry,
    result,
    text,
    use,
    write_lines,
)


@pytest.fixture
def load(tmp_path):
    return lambda records: read(write_lines(tmp_path / "log.jsonl", records))


def texts(messages):
    return [block["text"] for message in messages for block in message["content"] if "text" in block]


def short_log():
    log = ClaudeLog()
    log.user("你好 \ud83d")
    log.assistant(text("Looking."), id="a", output=1)
    log.assistant(use("t"), id="a", output=40)
    log.user([result("t")])
    log.assistant(text("Done."), prompt=160)
    return log


def test_claude_code_merges_the_lines_of_one_response(load):
    (recording,) = load(short_log().records)
    first, second = recording.calls
    assert (first.time, first.model, first.usage.prompt, first.usage.output) == (START + 5, MODEL, 100, 40)
    assert recording.request(second)["messages"] == [
        {"role": "user", "content": [text("你好 \ud83d")]},
        {"role": "assistant", "content": [text("Looking."), use("t")]},
        {"role": "user", "content": [result("t")]},
    ]
    assert [tool["name"] for tool in recording.head["tools"]] == ["Bash", "Read"]


def test_claude_code_follows_the_branch_that_ends_the_log(load):
    log = ClaudeLog()
    log.user("start")
    fork = log.assistant(text("ready"))
    log.user("wrong turn")
    log.assistant(text("wrong answer"))
    log.user("right turn", parent=fork)
    log.assistant(text("right answer"))
    (recording,) = load(log.records)
    assert texts(recording.history) == ["start", "ready", "right turn", "right answer"]
    assert any(note.endswith("left out: 1.") for note in recording.notes)


def test_claude_code_keeps_parallel_results_on_false_forks(load):
    log = ClaudeLog()
    log.user("start")
    one = log.assistant(use("one"), id="a")
    two = log.assistant(use("two"), id="a")
    log.user([result("two", "second")], parent=two)
    log.add("progress", parent=one)
    log.user([result("one", "first")])
    log.assistant(text("done"), parent="lost")
    assert load(log.records)[0].history[2]["content"] == [result("one", "first"), result("two", "second")]


def test_claude_code_keeps_interleaved_sub_agents_apart(load):
    log = ClaudeLog()
    log.user("start")
    task = log.assistant(use("t", "Task"))
    one = log.user("job one", parent=None, isSidechain=True)
    two = log.user("job two", parent=None, isSidechain=True)
    log.assistant(text("one done"), parent=one, isSidechain=True)
    log.assistant(text("two done"), parent=two, isSidechain=True)
    log.user([result("t")], parent=task)
    log.assistant(text("API error"), model="<synthetic>")
    assert [(r.part, texts(r.history), len(r.calls)) for r in load(log.records)] == [
        ("", ["start"], 1),
        ("sub-agent 1", ["job one", "one done"], 1),
        ("sub-agent 2", ["job two", "two done"], 1),
    ]


def test_a_compaction_shortens_what_was_sent_but_not_the_history(load):
    log = ClaudeLog()
    log.user("start")
    last = log.assistant(text("early"))
    log.add("system", parent=None, logicalParentUuid=last, subtype="compact_boundary")
    log.user("summary", isCompactSummary=True)
    log.user("go on")
    log.assistant(text("later"))
    log.user("more")
    log.assistant(text("last"))
    (recording,) = load(log.records)
    assert [call.follows_compaction for call in recording.calls] == [False, True, False]
    assert texts(recording.history) == ["start", "early", "go on", "later", "more", "last"]
    assert texts(recording.as_sent(recording.calls[2])["messages"]) == ["summary", "go on", "later", "more"]
    assert texts(load(log.records[2:])[0].history)[:2] == ["summary", "go on"]


def test_an_unanswered_call_gets_a_stand_in_result(load):
    log = ClaudeLog()
    log.user("start")
    log.assistant(use("t"))
    log.user([text("stop"), result("never asked")])
    assert load(log.records)[0].history[2]["content"] == [result("t", NO_RESULT), text("stop")]


USAGE_FIRST = [codex_count(0), codex_count(50), codex_call("a"), codex_output("a"), codex_call("b"), codex_output("b")]
USAGE_LAST = [codex_call("a"), codex_call("b"), codex_output("a"), codex_output("b"), codex_count(50)]


@pytest.mark.parametrize(
    "events",
    [
        [*USAGE_FIRST, codex_count(50), codex_count(80), codex_says("done")],
        [*USAGE_LAST, codex_count(50), codex_says("done"), codex_count(80)],
    ],
)
def test_codex_gives_each_response_its_own_usage(load, events):
    context = {"type": "turn_context", "payload": {"model": "gpt-5"}}
    (recording,) = load([context, codex_user("start"), codex_item(type="ghost_snapshot"), *events])
    assert [(c.start, c.end, c.usage.prompt, c.model) for c in recording.calls] == [
        (1, 3, 50, "gpt-5"),
        (5, 6, 80, "gpt-5"),
    ]
    assert recording.window == 272_000


def test_pi_follows_its_tree_and_its_compactions(load):
    (recording,) = load(
        [
            {"type": "session", "id": "s"},
            pi_entry("user", "start", id="1", parentId=None),
            pi_entry("assistant", [text("ready")], id="2", parentId="1"),
            pi_entry("user", "wrong", id="3", parentId="2"),
            {"type": "label", "id": "4", "parentId": "2"},
            pi_entry("user", "kept", id="5", parentId="4"),
            pi_entry("assistant", [{"type": "toolCall", "id": "t", "name": "read"}], id="6", parentId="5"),
            pi_entry("toolResult", [text("file")], id="7", parentId="6", message={"toolCallId": "t"}),
            {"type": "compaction", "id": "8", "parentId": "7", "summary": "summary", "firstKeptEntryId": "5"},
            pi_entry("assistant", [text("done")], id="9", parentId="8"),
        ]
    )
    assert texts(recording.history) == ["start", "ready", "kept", "done"]
    sent = recording.as_sent(recording.calls[-1])["messages"]
    assert texts(sent) == ["summary", "kept"]
    assert sent[-1]["content"] == [result("t", [text("file")])]
    assert recording.calls[0].usage.prompt == 30


ASK = {"role": "user", "content": "hi"}
CHAT = [ASK, {"role": "assistant", "tool_calls": [{"id": "t", "function": {"name": "ls"}}]}, {"role": "tool"}]
ANTHROPIC = [ASK, {"role": "assistant", "content": [use("t")]}, {"role": "user", "content": [result("t")]}]
RESPONSES = [ASK, codex_call("t")["payload"], codex_output("t")["payload"]]


@pytest.mark.parametrize(("form", "history"), [("chat", CHAT), ("anthropic", ANTHROPIC), ("responses", RESPONSES)])
def test_requests_and_message_lists_are_read_as_they_are(load, form, history):
    request = {"model": "m", "input" if form == "responses" else "messages": history, "extra": 1}
    assert load([request])[0].request() == request
    for records in ([request], [history], history):
        (recording,) = load(records)
        assert (recording.form, recording.history, [c.start for c in recording.calls]) == (form, history, [1, 3])


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: gzip.compress(lines.encode()),
        lambda lines: lines.encode("utf-8-sig"),
        lambda lines: lines.encode("utf-16"),
        lambda lines: lines.replace("\n", "\r\n\r\n  \r\n").encode(),
        lambda lines: lines.rstrip().encode(),
        lambda lines: f'{{"type": "novelty", "message": 1}}\n[]\n{lines}'.encode(),
        lambda lines: f'{lines}{{"type": "user", "message": "你'.encode()[:-1],
    ],
)
def test_how_a_log_was_saved_changes_nothing(tmp_path, save):
    clean = write_lines(tmp_path / "clean.jsonl", short_log().records)
    (tmp_path / "saved").write_bytes(save(clean.read_text()))
    assert read(tmp_path / "saved") == read(clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "the file is empty"),
        (b"Dear diary", "line 1, column 1: not JSON"),
        (b'{"name": "package"}', "not a conversation"),
        (b'{"role": "user"}\n\n{"role": \n{"role": "user"}\n', "line 3: not JSON"),
        (b'{}\n{"type": "user", "message": {"content": 3}}', r"line 2: .*\$.message.content"),
        (b'{}\n"caf\xe9"\n{}', "line 2: not UTF-8"),
        (b'{"messages": []}', "no model call"),
        (b"[" * 100_000, "nests too deeply"),
        (gzip.compress(b"{}" * 999)[:-9], "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InvalidRequestError, match=f"bad.json: .*{message}"):
        read(tmp_path / "bad.json")


@needs_transcripts
@pytest.mark.parametrize(
    ("name", "source", "conversations", "calls"),
    [
        ("ccviewer-sidechains", "Claude Code", 6, 9),
        ("spotter-4d5611e5", "Claude Code", 1, 139),
        ("aisessions-pomodoro", "Codex", 1, 21),
        ("duet-codex", "Codex", 1, 57),
        ("pi-large-session", "Pi", 1, 439),
        ("deerflow", "LangGraph", 1, 18),
        ("miniswe", "mini-swe-agent", 1, 92),
        ("taubench", "tau-bench", 200, 15),
        ("isobench", "Trae", 1, 242),
    ],
)
def test_real_logs(name, source, conversations, calls):
    recordings = read(next(TRANSCRIPTS.glob(f"*/{name}*.gz")))
    assert (recordings[0].source, len(recordings), len(recordings[0].calls)) == (source, conversations, calls)
    assert json.dumps(recordings[0].request())
