import json
from copy import deepcopy

import pytest

from ebbtide import Policy
from ebbtide.replay import logs, simulator
from ebbtide.replay.accuracy import estimate_errors, p95
from ebbtide.replay.tape import Tape
from tests.fakes import DIALECTS, FakeProvider, Host, tool_loop
from tests.replay.live import WINDOW, converse
from tests.replay.samples import TRANSCRIPTS, ClaudeLog, busy_log, needs_transcripts, result, text, use, write_lines

AGENT_LOGS = sorted(path for agent in ("claude-code", "codex", "pi") for path in (TRANSCRIPTS / agent).glob("*.gz"))
FORGETFUL = Policy(carry=("words",), tail_rounds=2)


def tape_of(path, **options):
    return Tape(logs.read(path)[0], **options)


def levels(played):
    return {event.level for line in played.lines for event in line.entry.events}


@pytest.mark.parametrize(
    ("dialect", "policy", "pause"),
    [("anthropic", None, 0), ("anthropic", None, 900), ("anthropic", "classic", 0), ("responses", None, 0)],
)
def test_a_replay_bills_what_the_provider_bills_for_the_real_thing(tmp_path, dialect, policy, pause):
    recorded = converse(None, dialect, pause=pause)
    played = simulator.play(Tape(recorded.recording), policy, window=WINDOW)
    real = converse(tmp_path, dialect, policy=policy, pause=pause)
    assert played.run("").bill.total == pytest.approx(real.bill(), rel=0.05)
    assert played.uncompacted().bill.total == pytest.approx(recorded.bill(), rel=0.01)
    assert [line.uncompacted.tokens for line in played.lines] == [e.usage.total for e in recorded.provider.calls]


def test_a_replay_comes_out_the_same_every_time_and_changes_nothing(tmp_path):
    (recording,) = logs.read(busy_log(tmp_path / "log.jsonl"))
    before = deepcopy(recording)
    first, second = (simulator.play(Tape(recording), window=40_000) for _ in range(2))
    assert "collapse" in levels(first)
    assert first.run("") == second.run("")
    assert recording == before


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("policy", ["default", "classic", "pi"])
def test_a_saved_request_of_any_dialect_replays_within_the_window(tmp_path, dialect, policy):
    host = Host(dialect).say("Go.").run(FakeProvider(dialect, tool_loop(50)).send)
    (path := tmp_path / "request.json").write_text(json.dumps(host.request))
    played = simulator.play(tape_of(path), policy, window=16_000)
    assert len(played.lines) == 51
    assert played.run("").peak_tokens <= 16_000 < played.uncompacted().peak_tokens
    if policy != "default":
        assert played.run("").bill.summaries > 0
        assert all(event.outcome == "done" for line in played.lines for event in line.entry.events)


def edit_after_a_long_time(path, rounds):
    log = ClaudeLog()
    log.user("Raise the rate.")
    log.assistant(use("read", "Read", file_path="/src/rates.py"), prompt=0)
    log.user([result("read", "\n".join(f"{n}→rate_{n} = {n} * base" for n in range(1, 300)))])
    for n in range(rounds):
        log.assistant(use(f"t{n}", command=f"make {n}"), prompt=0)
        log.user([result(f"t{n}", f"built part {n} of the project\n" * 200)])
    for n in 7, 8:
        log.assistant(
            use(f"e{n}", "Edit", file_path="/src/rates.py", old_string=f"rate_{n} = {n}", new_string=""), prompt=0
        )
        log.user([result(f"e{n}")])
    return tape_of(write_lines(path, log.records))


def test_an_edit_of_lines_that_left_the_view_is_charged_one_read_of_the_file(tmp_path):
    tape = edit_after_a_long_time(tmp_path / "log.jsonl", 30)
    played = simulator.play(tape, FORGETFUL, window=30_000)
    *earlier, first, second = (line.ours.bill.rereads for line in played.lines)
    read = tape.history.messages[2].parts[0].weight
    assert (played.rereads, sum(earlier)) == (1, 0)
    assert first == pytest.approx(played.lines[-2].ours.tokens * 0.1 + (read + 100) * 1.25 + 100 * 5, rel=0.01)
    assert second == pytest.approx(read * 0.1, rel=0.01)
    assert played.uncompacted().bill.rereads == 0


def test_lines_that_the_carry_over_shows_are_not_charged(tmp_path):
    played = simulator.play(edit_after_a_long_time(tmp_path / "log.jsonl", 30), window=60_000)
    assert "collapse" in levels(played)
    assert played.rereads == 0


def test_what_the_log_hides_is_measured_and_never_folded(tmp_path):
    log = ClaudeLog()
    log.user("Hello.")
    for prompt in 20_000, 20_020, 25_040:
        log.assistant(text("Yes."), prompt=prompt)
        log.user("And?")
    tape = tape_of(write_lines(tmp_path / "log.jsonl", log.records))
    assert tape.hidden == pytest.approx(20_000, abs=100)
    assert tape.unexplained() == [pytest.approx(5_000, abs=20)]
    lines = simulator.play(tape).lines
    assert [line.ours.tokens for line in lines] == [20_000, 20_020, 25_040]
    assert lines[0].entry.fill["tools"] == pytest.approx(20_000, rel=0.01)


def test_a_session_on_the_one_hour_cache_is_billed_by_it(tmp_path):
    log = ClaudeLog()
    log.user("Hello.")
    log.assistant(text("Yes."))
    log.records[-1]["message"]["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 50}
    prices = simulator.play(tape_of(write_lines(tmp_path / "log.jsonl", log.records))).lines[0].entry.prices
    assert (prices.cache_seconds, prices.write) == (3_600, 2)


def test_another_model_brings_its_own_prices_and_window(tmp_path):
    entry = simulator.play(tape_of(busy_log(tmp_path / "log.jsonl", 2), model="gpt-5-codex")).lines[0].entry
    assert (entry.prices.dollars, entry.prices.write, entry.window) == (1.25, 1, 272_000)


def test_the_error_leaves_out_the_first_call_and_the_logs_own_compactions(tmp_path):
    log = ClaudeLog()
    log.user("Hello.")
    for prompt in 20_000, 40_000:
        log.assistant(text("Yes."), prompt=prompt)
        log.user("And?")
    log.user("A summary.", isCompactSummary=True)
    log.assistant(text("Yes."), prompt=21_000)
    assert estimate_errors(tape_of(write_lines(tmp_path / "log.jsonl", log.records))) == [pytest.approx(0.5, abs=0.01)]


def test_the_95th_percentile_is_by_nearest_rank():
    assert (p95([]), p95([3]), p95(range(1, 21)), p95(range(1, 22))) == (None, 3, 19, 20)


@needs_transcripts
@pytest.mark.parametrize("path", AGENT_LOGS, ids=lambda path: path.name)
def test_predicted_sizes_are_within_three_percent_on_real_logs(path):
    for recording in logs.read(path):
        assert p95(estimate_errors(Tape(recording))) <= 0.03
