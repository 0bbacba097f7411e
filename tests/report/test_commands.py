import codecs
import gzip
import json
import os
import re
import subprocess
import sys
import time

import pytest

from ebbtide import Compactor, StoreError
from ebbtide.store.sql import SqlStore
from tests.fakes import DIALECTS, FakeProvider, Host, tool_loop
from tests.replay.live import converse
from tests.replay.samples import TRANSCRIPTS, ClaudeLog, busy_log, needs_transcripts, result, text, use, write_lines


def saved_request(path, dialect="anthropic", rounds=40):
    request = Host(dialect).say("Go, 好.").run(FakeProvider(dialect, tool_loop(rounds)).send).say("More.").request
    path.write_text(json.dumps(request))
    return request


def test_replay_draws_the_waterline_and_sets_the_bills_side_by_side(ebbtide, log):
    figures = ebbtide("replay", log, "--json", "--window", 60_000).json
    status, out, _ = ebbtide("replay", log, "--window", 60_000)
    assert (status, figures["calls"], figures["estimate_error_p95"]) == (0, 61, None)
    assert [run["name"] for run in figures["runs"]] == ["ebbtide", "classic", "no compaction"]
    for run in figures["runs"]:
        assert re.search(rf"^{run['name']} +\S+ +\${run['dollars']['total']:.2f} ", out, re.MULTILINE)
    assert f"collapse x{figures['edits']['collapse']}" in out
    for words in "█", "limit", "holds the agent's actions fixed", "stood in for each":
        assert words in " ".join(out.split())


def test_a_file_that_is_no_conversation_is_named_and_the_others_run(ebbtide, log, tmp_path):
    (other := tmp_path / "package.json").write_text('{"name": "x"}')
    status, out, err = ebbtide("replay", other, tmp_path / "absent.json", log, "--json")
    assert (status, json.loads(out)["file"]) == (1, str(log))
    assert "package.json: not a conversation" in err
    assert "absent.json: No such file" in err
    status, out, err = ebbtide("replay", tmp_path, "--json")
    assert (status, json.loads(out)["file"], err.count("\n")) == (0, str(log), 1)


def test_an_overview_with_too_many_rows_keeps_the_largest(ebbtide, log, tmp_path, monkeypatch):
    monkeypatch.setattr("ebbtide.report.terminal.MOST_ROWS", 1)
    for number in range(6):
        saved_request(tmp_path / f"a{number}.json", rounds=1)
    overview = ebbtide("replay", tmp_path).out.rpartition("Conversation")[2].splitlines()
    assert overview[1].startswith(log.name) and overview[-2].startswith("2 more")


def test_a_log_as_people_have_it_gives_the_same_figures(ebbtide, log):
    clean, lines = ebbtide("replay", log, "--json"), log.read_bytes().splitlines()
    messy = codecs.BOM_UTF8 + b"\r\n\r\n".join([lines[0], b'{"type": "news"}', *lines[1:], lines[2][:40]])
    log.write_bytes(gzip.compress(messy))
    assert ebbtide("replay", log, "--json") == clean
    log.write_bytes(b"[" + b",".join(lines) + b"]")
    assert ebbtide("replay", log, "--json") == clean


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay LOG --policy fast", "unknown policy 'fast'"),
        ("replay LOG --window 50", "busy.jsonl: a window of 50 tokens is too small"),
        ("replay LOG --html LOG", "would overwrite a log"),
        ("replay LOG --html LOG/x/y.html", "there is no such folder"),
        ("compact LOG --window 50 --store STORE", "busy.jsonl: a window of 50 tokens is too small"),
        ("context --window 5", "need a file"),
        ("context --store STORE", "There is no store"),
        ("context LOG --store STORE", "cannot go with a file"),
        ("stats LOG --scope acme", "cannot go with a file"),
        ("compact LOG --store LOG", "Not a directory"),
        ("stats --since soon", "--since cannot be 'soon'"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(ebbtide, log, arguments, cause):
    words = [word.replace("LOG", str(log)).replace("STORE", f"{log}.store") for word in arguments.split()]
    status, out, err = ebbtide(*words)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


@pytest.mark.parametrize("command", ["replay", "context", "stats"])
def test_a_conversation_cannot_steer_the_terminal(ebbtide, tmp_path, command):
    nasty = "[red]\x1b[2J\x9b\u202e:smile:\ud83d"
    log = ClaudeLog()
    log.user("Go.")
    log.assistant(use("t", nasty), model=nasty)
    log.user([result("t", "ok " * 50)])
    log.assistant(text("Done."), model=nasty, prompt=200)
    status, out, _ = ebbtide(command, write_lines(tmp_path / "a\x1b[1m[bold].jsonl", log.records))
    assert status == 0
    assert r"[red]\x1b[2J\x9b\u202e:smile:" in out
    assert all(c.isprintable() or c == "\n" for c in out)


def test_a_terminal_without_unicode_gets_a_chart_too(tmp_path):
    log = busy_log(tmp_path / "日志.jsonl", 5)
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "-m", "ebbtide", "replay", log], env=environment, capture_output=True, check=True
    )
    assert b"####" in done.stdout


def test_with_no_argument_the_newest_logs_are_offered(ebbtide, tmp_path, monkeypatch):
    for name in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "there are no logs in ~/.claude/projects" in ebbtide("replay").err
    for age, folder in enumerate((".pi/agent/sessions/p", ".claude/projects/p", ".codex/sessions/2026/03")):
        (tmp_path / folder).mkdir(parents=True)
        os.utime(busy_log(tmp_path / folder / f"{age}.jsonl", age + 1), (0, time.time() - age * 60))
    assert re.findall(r"  (Pi|Claude Code|Codex) ", ebbtide("replay").out) == ["Pi", "Claude Code", "Codex"]
    ours, theirs = os.openpty()
    os.write(ours, b"7\n2\n")
    command = [sys.executable, "-m", "ebbtide", "replay"]
    done = subprocess.run(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True, check=True, timeout=60
    )
    assert "Claude Code · claude-sonnet-4-5 · 3 calls" in done.stdout
    assert b"Replaying 1 of 1" in os.read(ours, 65_536)
    os.close(ours)
    os.close(theirs)


@needs_transcripts
def test_every_recorded_format_replays(ebbtide):
    files = sorted(TRANSCRIPTS.glob("*/*.gz"))
    status, out, err = ebbtide("replay", *files, "--json")
    assert (status, err) == (0, "")
    results = [json.loads(line) for line in out.splitlines()]
    assert [each["file"] for each in results] == list(map(str, files))
    assert all(each["bill"] > each["peak_tokens"] > 0 for each in results)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_compact_writes_a_smaller_valid_request_and_keeps_the_rest(ebbtide, tmp_path, dialect):
    request = saved_request(path := tmp_path / "request.json", dialect)
    done = ebbtide("compact", path, "--store", tmp_path / "store", "--window", 16_000)
    provider = FakeProvider(dialect)
    assert provider.read(done.json).tokens < provider.read(request).tokens * 0.7
    assert done.json.keys() == request.keys()
    assert ebbtide("compact", path, "--store", tmp_path / "store", "--window", 16_000).json == done.json
    assert "Go, 好." in done.out
    with Compactor(store=tmp_path / "store") as compactor:
        assert "step 0.0: line 29" in compactor.recall(done.err.split()[-1], message=2 + (dialect == "responses"))


def test_compact_gives_a_list_for_a_list_and_leaves_alone_what_is_not_due(ebbtide, tmp_path):
    request = saved_request(path := tmp_path / "request.json", rounds=3)
    done = ebbtide("compact", path, "--if-due", "--store", tmp_path / "store")
    assert (done.json, done.err.startswith("ebbtide: nothing to compact")) == (request, True)
    messages = [{"role": "user", "content": "\x9b\x7f\ud83d"}]
    command = [sys.executable, "-m", "ebbtide", "compact", "-"]
    piped = subprocess.run(command, input=json.dumps(messages), capture_output=True, text=True, check=True)
    assert (json.loads(piped.stdout), piped.stdout.replace("\n", "").isprintable()) == (messages, True)


def test_compact_writes_nothing_if_the_store_cannot_keep_the_rest(ebbtide, tmp_path, monkeypatch):
    def full(*_):
        raise StoreError("The disk is full.")

    saved_request(path := tmp_path / "request.json")
    monkeypatch.setattr(SqlStore, "put", full)
    status, out, err = ebbtide("compact", path, "--store", tmp_path / "store")
    assert (status, out) == (1, "")
    assert "Nothing was written" in err and "ebbtide recall" not in err


def test_context_breaks_down_a_file_with_and_without_ebbtide(ebbtide, log):
    found = ebbtide("context", log, "--json", "--window", 60_000).json
    given = found["as_given"]
    assert sum(found["breakdown"].values()) == found["tokens"] < given["tokens"] == sum(given["breakdown"].values())
    assert given["tokens"] == found["full_tokens"]
    assert given["breakdown"]["results: Bash"] > given["tokens"] * 0.9
    assert found["breakdown"]["carry-over"] > 0
    assert found["until_rewrite"] <= found["until_limit"] == found["limit"] - found["tokens"]
    assert f"{found['until_rewrite']:,} tokens" in ebbtide("context", log, "--window", 60_000).out


def test_context_shows_the_latest_live_conversation(ebbtide, tmp_path):
    converse(tmp_path, rounds=3, start=time.time() - 900, task="An earlier one.")
    lived = converse(tmp_path, rounds=8, start=time.time() - 600)
    found = ebbtide("context", "--store", tmp_path, "--json").json
    assert (found["calls"], found["tokens"]) == (9, lived.provider.calls[-1].usage.total)
    assert found["breakdown"].keys() == {"system", "tools", "user", "assistant", "results: bash"}


def test_stats_adds_up_by_model_and_by_level_over_the_period_asked_for(ebbtide, tmp_path):
    converse(tmp_path, start=time.time() - 30 * 86_400)
    converse(tmp_path, "responses", start=time.time() - 3_600, scope="b")
    found = ebbtide("stats", "--store", tmp_path, "--json").json
    for split in found["by_model"], found["by_level"]:
        assert sum(each["saved_dollars"] for each in split.values()) == pytest.approx(
            found["total"]["saved_dollars"], abs=1e-5
        )
    for options in ["--since", "7d"], ["--scope", "b"]:
        some = ebbtide("stats", "--store", tmp_path, "--json", *options).json
        assert (some["conversations"], some["total"]) == (1, found["by_model"]["gpt-5.6"])
    assert f"${found['total']['saved_dollars']:.2f}" in ebbtide("stats", "--store", tmp_path).out
    assert ebbtide("stats", "--store", tmp_path, "--since", "1s").out.startswith("0 calls")


def test_stats_shows_a_loss_as_a_loss(ebbtide, tmp_path):
    first = converse(tmp_path / "whole").provider.rewrites[0]
    converse(tmp_path / "cut", rounds=first)
    assert ebbtide("stats", "--store", tmp_path / "cut", "--json").json["total"]["saved_tokens"] < 0
    assert "-$0." in ebbtide("stats", "--store", tmp_path / "cut").out


def test_a_fresh_install_has_made_no_calls(ebbtide, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert ebbtide("stats", "--since", "7d", "--json").json["total"]["calls"] == 0
    assert "no record of a model call yet" in ebbtide("context").err
