"""The invariants, as checks on a conversation that has been played."""

import json
from itertools import pairwise


def valid(player):
    """Excused, once recovered from: an overflow, and thinking that the host's own change of prompt invalidated."""
    provider = player.session.provider
    refused = [error for error in provider.rejected if error.kind != "overflow"]
    assert all(player.prompt_changed and "bound to a different" in str(error) for error in refused), refused
    assert all(call.prompt.tokens <= provider.window for call in provider.calls)


def stable(player):
    gone = set()
    for before, now in pairwise(player.moments):
        earlier, prompt = before.exchange.prompt, now.exchange.prompt
        assert prompt.extends(earlier) or now.events or now.amended, "the prefix changed, and no event says why"
        if now.amended and "betas" in now.request:  # after an undo, the server no longer has cause to drop it
            gone.clear()
        elif player.dialect == "anthropic":
            thoughts = {piece.key for piece in prompt.pieces if piece.kind == "thinking"}
            assert not thoughts & gone, "thinking came back"
            gone |= {piece.key for piece in earlier.pieces if piece.kind == "thinking"} - thoughts


def recoverable(player):
    session = player.session
    places = [session.shown.text, *session.reachable()]
    if player.conversation.way_back == "none":
        assert places[1:] == [], "a notice names a way back that the request lacks"
    elif not player.checkpointed:  # what the provider compacted is not ours to give back
        for text in player.written:
            forms = text, json.dumps(text, ensure_ascii=False)[1:-1]
            assert any(form in place for place in places for form in forms), f"lost: {text[:20]}"


def faithful(player):
    field = player.session.host.wire.HISTORY
    labelled = player.conversation.way_back == "all tools"
    touched = False
    for moment in player.moments:
        sent, given = moment.exchange.request, {**moment.request}
        if given.pop("betas", None):
            given["thinking"] = {**given["thinking"], "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        touched = touched or bool(moment.events) or moment.amended
        assert touched or labelled or sent == given, "a request was changed for no reason"
        assert {**sent, field: None} == {**given, field: None}
        for message in player.lasting:
            assert sent[field].count(message) == given[field].count(message), "protocol state was lost or repeated"
        for text in moment.newest[-1:]:
            lines, shown = text.split("\n"), moment.exchange.prompt.text
            assert lines[0] in shown and lines[-1] in shown, "the newest input lost its start or its end"


def honest(player):
    for event in player.session.events:
        assert event.reason and event.tokens_before > 0 and event.tokens_after > 0
        if player.conversation.way_back != "none" and event.outcome != "failed":
            assert all(player.session.compactor.recall(ref) for ref in event.refs)
