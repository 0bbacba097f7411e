"""Any request and any response give a view or an EbbtideError, and the request is never changed."""

import json
from contextlib import closing, suppress

from ebbtide import Compactor, EbbtideError, Policy
from ebbtide.replay.memory import memory_store
from fuzz.mutation import LONG, expanded, lines
from tests.fakes import DIALECTS, Call, FakeProvider, Host, Reply, Turn, nine_sections, replies, shapes
from tests.invariants.player import marked

POLICIES = (
    Policy(system_note=True, server_clearing=True, fold_notes=True),
    Policy.named("late", tail_rounds=2),
    Policy.named("classic"),
    Policy.named("pi"),
)
_CALLS = (
    Call("read", {"file_path": "a.py", "offset": 2}),
    Call("edit", {"file_path": "a.py", "old_string": "tide", "new_string": "ebb"}),
    Call("bash", {"command": ["bash", "-lc", "cat a.py"]}),
    Call("todowrite", {"todos": [{"content": "Mend it", "status": "pending"}]}),
    Call("ebbtide_snip", {"first": 1, "last": 4, "note": "Done."}),
)
_SHAPES = ("blocks", "failed", "string", "image", "string")


def conversation(dialect: str) -> tuple[dict, dict]:
    """A request with one of most things in it, and a response."""
    host = Host(dialect, tools=("read", "ebbtide_recall", "ebbtide_snip"), thinking=True).say(LONG)
    provider = FakeProvider(dialect, replies(*(Reply("On.", [call], searches=call.name == "bash") for call in _CALLS)))
    for shape in _SHAPES:
        response = provider.send(host.request)
        answers = [(id, name, LONG, shape) for id, name, _ in host.wire.calls(response)]
        said, results = host.wire.said(response), shapes.results(dialect, answers)
        shapes.specialise(dialect, said, results, {id for id, name, *_ in answers if name == "bash"})
        host.history += said + results
        if shape == "failed" and (state := shapes.lasting_message(dialect, "state")):
            host.history.append(state)
    host.history.append(shapes.user_blocks(dialect, shapes.pdf_block(dialect), shapes.unknown_block(dialect, "x")))
    provider.agent = lambda turn: Reply(nine_sections(turn).text, searches=1)
    return marked(dialect, host.request, "many"), provider.send(host.request)


def seeds() -> list[bytes]:
    overflow = {"error": {"message": "prompt is too long: 2500 tokens > 2000 maximum"}}
    pairs = [conversation(dialect) for dialect in DIALECTS]
    return [lines([request, answer]) for request, response in pairs for answer in (response, overflow)]


def check(data: bytes) -> None:
    try:
        request, response = map(json.loads, expanded(data).splitlines())
    except (ValueError, RecursionError):
        return
    before, policy = json.dumps(request), POLICIES[len(data) % len(POLICIES)]
    summary = nine_sections(Turn(0, {}, None)).text

    def send(view):
        json.dumps(view)
        return response

    with (
        closing(memory_store()) as store,
        Compactor(store=store, policy=policy, window=3_000) as compactor,
        suppress(EbbtideError),
    ):
        compactor.call(send, request)
        json.dumps(compactor.compact(request, "Be brief.", summarizer=send, window=9_000, preview=True).request)
        json.dumps(compactor.compact(request, "Be brief.", summarizer=lambda request: summary).request)
    assert json.dumps(request) == before, "the request was changed"
