"""Sizes, usage, windows, the cache, and what is reported."""

import base64
import json
from statistics import median

import pytest

from ebbtide import Compactor, Policy
from ebbtide.report.stats import total
from tests.fakes import OVERFLOW_WORDINGS, Call, Fault, Host, ProviderError, Reply, shapes
from tests.invariants.player import marked
from tests.invariants.session import filler

LEVELS = ("spill", "snip", "microcompact", "collapse", "autocompact")


@pytest.fixture
def tokens(tmp_path):
    with Compactor(store=tmp_path, window=1_000_000) as compactor:
        yield lambda host: compactor.prepare(host.request).tokens


def test_chinese_counts_about_a_token_a_character(tokens, dialect):
    text = "潮水退得比任何人预料的都要远，渔民们站在岸边，望着露出的礁石。" * 200
    assert 0.6 < tokens(Host(dialect).say(text)) / len(text) < 1.5


def test_an_image_is_priced_by_its_pixels_and_not_by_its_four_megabytes(tokens, dialect):
    host = Host(dialect, tools=())
    host.history.append(shapes.user_blocks(dialect, shapes.image_block(dialect, shapes.png(840, 840, bytes(4 << 20)))))
    assert 600 < tokens(host) < 1_300


def test_audio_is_not_priced_by_its_encoded_length(tokens):
    host, url = Host("responses"), f"data:audio/wav;base64,{base64.b64encode(bytes(1 << 20)).decode()}"
    host.history.append(shapes.user_blocks("responses", {"type": "input_audio", "audio_url": url}))
    assert tokens(host) < 5_000


def test_tool_schemas_count(tokens, dialect):
    host = Host(dialect, tools=[f"tool_{n}" for n in range(300)]).say("Hello.")
    assert 1.5 < len(json.dumps(host.request["tools"])) / tokens(host) < 5


def test_a_tokenizers_control_string_is_only_text(tokens, dialect):
    assert 2 < tokens(Host(dialect).say("Hi <|endoftext|>")) - tokens(Host(dialect).say("Hi")) < 12


ONE_PASS = {"input_tokens": 10_000, "cache_read_input_tokens": 85_000, "cache_creation_input_tokens": 5_000}
USAGES = {
    "included": ("chat", {"usage": {"prompt_tokens": 100_000, "prompt_tokens_details": {"cached_tokens": 85_000}}}),
    "nested": ("responses", {"usage": {"input_tokens": 100_000, "input_tokens_details": {"cached_tokens": 85_000}}}),
    "in metadata": ("gemini", {"usageMetadata": {"promptTokenCount": 100_000, "cachedContentTokenCount": 85_000}}),
    "separate": ("anthropic", {"usage": ONE_PASS}),
    "null cache": ("anthropic", {"usage": {"input_tokens": 100_000, "cache_read_input_tokens": None}}),
    **{
        f"summed over a {last} pass": ("anthropic", {"usage": {
            **{name: 2 * count for name, count in ONE_PASS.items()},
            "iterations": [{"type": "message", "input_tokens": 60_000}, {"type": last, **ONE_PASS},
                           {"type": "compaction", "input_tokens": 3_000}],
        }})
        for last in ("message", "fallback_message")
    },
}  # fmt: skip


@pytest.mark.parametrize("form", USAGES)
def test_every_form_of_usage_gives_the_size_of_the_prompt(start, form):
    dialect, response = USAGES[form]
    session = start(dialect, filler("brief", 330_000), window=1_000_000)
    session.compactor.call(lambda request: response, session.host.request)
    assert session.compactor.prepare(session.host.request).tokens == 100_000


@pytest.mark.parametrize(
    "usage",
    [None, {}, {"input_tokens": 200_000, "server_tool_use": {"web_search_requests": 1}}, {"input_tokens": 4_096}],
    ids=["missing", "empty", "summed with no passes", "truncated"],
)
def test_usage_that_says_nothing_of_the_prompt_leaves_the_estimate(start, usage):
    session = start(opening=filler("brief", 330_000), window=1_000_000)
    view = session.compactor.prepare(session.host.request)
    assert session.compactor.record(view, {"usage": usage}) is None
    assert session.compactor.prepare(session.host.request).tokens == view.tokens


def test_a_server_that_reports_no_usage_is_still_kept_within_its_window(start, dialect):
    session = start(dialect, fake={"reports_usage": False})
    session.work_until(3)
    assert session.provider.rejected == []


def test_the_anchor_outlasts_a_preview_and_gives_way_to_a_rewrite(start):
    session = start(window=100_000, policy="late", fake={"bytes_per_token": 2})
    session.work(30)
    compactor, request, reported = session.compactor, session.host.request, session.look().tokens
    assert compactor.compact(request, preview=True).tokens < reported == compactor.prepare(request).tokens
    assert compactor.compact(request).tokens == pytest.approx(session.look().tokens, rel=0.15)
    assert session.shown.tokens < reported / 2


@pytest.mark.parametrize("wording", OVERFLOW_WORDINGS)
@pytest.mark.parametrize("times_the_window", [1.5, 6])
def test_a_switch_to_a_small_unknown_model_recovers_from_every_overflow_wording(
    start, caplog, wording, times_the_window
):
    session = start(window=None, policy="late", fake={"window": 1_000_000, "overflow": wording})
    session.work(20, int(times_the_window * 16_000 * 4 / 20))
    session.host.fields["model"], session.provider.window = "local-model", 16_000
    session.work(1)
    assert "'local-model' is unknown, so 128,000 tokens are assumed" in caplog.text
    assert 1 <= len(session.provider.rejected) <= 3
    session.work(50)
    assert len(session.provider.rejected) <= 5
    assert session.can_get("Mend the sea wall.", filler("step-21", 1_500))


def test_an_overflow_inside_a_stream_gives_a_smaller_view(start):
    session = start("responses", window=100_000, policy="late")
    session.work(30)
    view = session.compactor.prepare(session.host.request)
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
    for event in {"type": "response.failed", "response": {"error": error}}, {"type": "error", **error}:
        smaller = session.compactor.record(view, event)
        assert smaller.tokens < view.tokens * 0.7
        view = smaller


def test_a_provider_that_always_overflows_gets_three_retries_and_its_error_is_raised(start):
    session = start(window=200_000, policy="late")
    session.work(40, 8_000)
    sent = []

    def send(request):
        sent.append(len(json.dumps(request)))
        raise ProviderError(400, {"message": "Input is too long for requested model."})

    with pytest.raises(ProviderError):
        session.compactor.call(send, session.host.request)
    assert len(sent) == 4 and sent == sorted(set(sent), reverse=True)


def test_room_is_reserved_for_output_and_the_window_can_be_overridden(start):
    session = start(window=200_000)
    request = session.host.request
    assert session.compactor.prepare(request).limit == 167_000
    assert session.compactor.prepare(request, window=1_000_000).limit == 967_000


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, None),
        (429, "Rate limit reached: the prompt is too long for your quota"),
        (400, "Too many tokens, please wait before trying again."),
        (400, "string_above_max_length"),
        (400, "You have reached your specified API usage limits."),
        (413, "Request too large for this model on tokens per minute (TPM)"),
        (529, None),
    ],
)
def test_a_rate_limit_compacts_nothing(start, dialect, status, message):
    session = start(dialect, window=100_000, policy="late")
    session.work(12)
    session.provider.faults.append(Fault(status=status, message=message))
    with pytest.raises(ProviderError):
        session.look()
    assert session.events == [] and len(session.provider.exchanges) == 13


@pytest.mark.parametrize("policy", ["default", "classic"])
def test_requests_extend_each_other_between_rare_rewrites(start, dialect, policy):
    session = start(dialect, policy=policy)
    session.work(60)
    provider = session.provider
    assert 1 <= len(provider.rewrites) <= 8
    assert len(provider.rewrites) == len({event.handle for event in session.events})
    assert all(call.request["tools"] == session.host.fields["tools"] for call in provider.calls)


def test_markers_keep_their_lifetimes_and_the_preface_stays_cached(start):
    session = start()
    for step in range(60):
        request = marked("anthropic", session.host.request, "many")
        session.host.take(session.call(Reply(f"Section {step} is sound."), request))
        session.say(f"<system-reminder>{filler(step, 1_500)}</system-reminder>")
    provider = session.provider
    assert provider.rewrites
    for number, call in enumerate(provider.calls[4:], 4):
        lifetimes = [piece.ttl for piece in call.prompt.pieces if piece.ttl]
        assert len(lifetimes) <= 4 and lifetimes[0] == 3_600 and lifetimes[-2:] == [300, 300]
        assert number in provider.rewrites or call.usage.read == provider.calls[number - 1].usage.total


@pytest.mark.parametrize("policy", [Policy(collapse=False), Policy.named("classic", clear_before_summary=False)])
def test_a_summary_reads_the_conversations_cache(start, dialect, policy):
    session = start(
        dialect, window=32_000, policy=policy, host={"thinking": True, "cache_control": {"type": "ephemeral"}}
    )
    session.work_until(1, "autocompact", tool="refund")
    before, summary, _ = session.provider.exchanges[-3:]
    assert summary.is_summary and summary.usage.read == before.usage.total
    assert dialect != "anthropic" or summary.usage.written == 0


def exercise(start, **switches):
    session = start(policy=Policy.named("late", clear_after_idle=600, record_tokens=500, **switches))
    session.use("bash", filler("huge", 30_000), command="dump")
    for _ in range(6):
        session.use("bash", filler("same", 1_500), command="status")
    session.work(8)
    session.now += 601
    for _ in range(8):
        session.use("refund", filler("same", 1_500), order="7")
        session.work(12, tool="refund")
    return session


def test_every_level_reports_its_reason_and_its_sizes(start):
    session = exercise(start)
    assert {event.level for event in session.events} == set(LEVELS)
    for event in session.events:
        assert event.reason and event.tokens_after < event.tokens_before
        assert event.refs and all(session.compactor.recall(ref) for ref in event.refs)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_that_is_switched_off_does_nothing(start, level):
    session = exercise(start, **{level: False})
    assert level not in {event.level for event in session.events}
    assert session.provider.rejected == []
    assert level != "autocompact" or session.provider.summaries == []


def test_with_every_level_off_requests_pass_untouched(start):
    session = start(policy=Policy(**dict.fromkeys(LEVELS, False)), fake={"window": 1_000_000})
    session.use("bash", filler("huge", 100_000), command="dump")
    session.work(5)
    session.look()
    assert session.events == [] and session.sent == session.host.history


def test_savings_are_net_of_rewrites_and_summaries_and_may_be_negative(start):
    session = start("chat", window=100_000, policy="late")
    session.work(14)
    session.compactor.compact(session.host.request, summarizer=session.provider.send)
    session.work(1)
    session.compactor.flush()
    assert total(session.compactor.store.calls(None)).saved_tokens < 0
    session.work(90)
    session.compactor.flush()
    assert total(session.compactor.store.calls(None)).saved_tokens > 0


def test_a_server_that_truncates_in_silence_shows_its_window(start, caplog):
    def send(request):
        return {"usage": {"prompt_tokens": min(8_150, session.provider.read(request).tokens)}}

    session = start("chat", window=None, policy="late", host={"model": "local-model"})
    for step in range(12):
        session.compactor.call(send, session.host.request)
        session.host.history += [
            {"role": "assistant", "content": "Go on."},
            {"role": "user", "content": filler(step, 8_000)},
        ]
    assert session.compactor.prepare(session.host.request).window == 8_192
    assert caplog.text.count("may be truncating") == 1


def test_a_server_that_only_counts_low_is_not_taken_to_truncate(start):
    session = start(
        "chat",
        window=None,
        policy="late",
        host={"model": "local-model"},
        fake={"window": 99_000, "bytes_per_token": 14},
    )
    session.work(50)
    assert session.shown.tokens > 4_096 and session.events == []


def reminded(dialect, request, form, text):
    """The request with a reminder after its newest input."""
    field = next(key for key in ("messages", "input", "contents") if key in request)
    *earlier, newest = request[field]
    if form == "message":
        return {**request, field: [*earlier, newest, shapes.user_blocks(dialect, shapes.text_block(dialect, text))]}
    if form == "system":
        return {**request, field: [*earlier, newest, shapes.lasting_message(dialect, text)]}
    if form == "block":
        key = "parts" if dialect == "gemini" else "content"
        return {**request, field: [*earlier, {**newest, key: [*newest[key], shapes.text_block(dialect, text)]}]}
    return {**request, field: [*earlier, json.loads(json.dumps(newest).replace('amiss\\n"', f'amiss\\n\\n{text}"'))]}


@pytest.mark.parametrize(
    ("dialect", "form"),
    [
        ("anthropic", "block"),
        ("anthropic", "message"),
        ("anthropic", "system"),
        ("chat", "result"),
        ("chat", "system"),
        ("responses", "message"),
        ("gemini", "block"),
    ],
)
def test_a_reminder_that_the_host_does_not_keep_costs_no_rewrite(start, dialect, form):
    session, errors = start(dialect, policy="classic"), []
    session.work(1)
    for step in range(70):
        reminder = f"<system-reminder>It is step {step}.</system-reminder>"
        request = reminded(dialect, session.host.request, form, reminder)
        expected = session.compactor.prepare(request).tokens
        response = session.call(Reply(calls=[Call("bash", {"command": "make"})]), request)
        session.host.take(response, lambda call, step=step: filler(step, 1_500))
        assert session.shown.text.endswith(reminder) and session.shown.text.count("It is step") == 1
        errors.append(abs(expected / session.shown.tokens - 1))
    assert 1 <= len(session.done("autocompact")) <= 4 and median(errors) < 0.03


def test_an_edit_of_a_reminder_goes_with_it(start):
    session, reminder = start("gemini", window=8_000), f"<system-reminder>{filler('note', 40_000)}</system-reminder>"
    session.work(1)
    session.call(Reply("OK."), reminded("gemini", session.host.request, "block", reminder))
    assert session.done("spill") and "note line" in session.shown.text
    assert "note line" not in session.look().text
