"""What passes through, and what is refused. Failure mode 27."""

import gzip
import json
import socket

import pytest
import zstandard

from tests.fakes import FakeProvider
from tests.fakes.provider import encode
from tests.proxy.canned import Canned
from tests.proxy.harness import KEY, Client, grown, on_the_wire

PACKERS = {"identity": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}
ODD = rb"""{ "model":"m", "future": [1.10, 1e400, 123456789012345678901234567890, "\u00e9"],
    "messages" : [ {"role":"user", "content":"half an emoji: \ud83d", "odd": null} ] }"""
ERROR_KEYS = {
    "anthropic": ({"type", "error"}, {"type", "message"}),
    "chat": ({"error"}, {"message", "type", "param", "code"}),
    "responses": ({"error"}, {"message", "type", "param", "code"}),
    "gemini": ({"error"}, {"code", "message", "status"}),
}


@pytest.fixture
def upstream():
    with Canned(lambda seen: (200, {"content-type": "application/json"}, b"{}")) as server:
        yield server


@pytest.fixture
def client(proxy_to, upstream):
    return Client(proxy_to(upstream.url, window=8_000, max_body=100_000)[0])


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_request_that_needs_no_edit_goes_byte_for_byte(client, upstream, encoding):
    body = PACKERS[encoding](ODD)
    headers = {"content-encoding": encoding, "anthropic-beta": "one, two", "x-future": "yes", "cookie": "a=b"}
    client.fetch("POST", "/v1/messages?beta=true&q=%2F", body, headers)

    (seen,) = upstream.seen
    assert (seen.path, seen.body) == ("/v1/messages?beta=true&q=%2F", body)
    assert seen.headers == headers | {
        "host": upstream.url.removeprefix("http://"),
        "authorization": f"Bearer {KEY}",
        "content-type": "application/json",
        "content-length": str(len(body)),
        "accept-encoding": "identity",
    }


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_rewritten_request_keeps_unknown_fields_and_gets_true_headers(client, upstream, encoding):
    request = grown("anthropic", 25).say("HALF").request | {"future": {"big": 2**70, "list": [1, None]}}
    request["tools"].append({"name": "later", "input_schema": {"type": "object"}, "defer_loading": True})
    body = encode(request).replace(b"HALF", rb"\ud83d")
    client.fetch("POST", "/v1/messages", PACKERS[encoding](body), {"content-encoding": encoding, "anthropic-beta": "b"})

    (seen,) = upstream.seen
    sent = json.loads(seen.body)
    assert len(seen.body) == int(seen.headers["content-length"]) < len(body) / 2
    assert ("content-encoding" in seen.headers, seen.headers["anthropic-beta"]) == (False, "b")
    assert sent | {"messages": None} == request | {"messages": None}
    assert sent["messages"][-1] == json.loads(body)["messages"][-1]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/models?limit=5", None),
        ("HEAD", "/api/hello", None),
        ("DELETE", "/v1/responses/resp_1", None),
        ("GET", "/v1/chat/completions", None),
        ("POST", "/v1/files", b"\xff not JSON"),
        ("POST", "/v1/messages", b'{"messages": [{"role": "from the future"}]}'),
        ("POST", "/v1/responses", b'{"previous_response_id": "resp_1", "input": "more"}'),
        ("POST", "/v1/responses", b'{"model": "m", "input": "Hello"}'),
    ],
)
def test_other_paths_and_shapes_pass_through_with_their_answers(client, upstream, method, path, body):
    upstream.answer = lambda seen: (418, {"retry-after": "7", "x-codex-turn-state": "s"}, b"<h1>Teapot</h1>")
    answer = client.fetch(method, path, body)

    assert [(seen.method, seen.path, seen.body) for seen in upstream.seen] == [(method, path, body or b"")]
    assert (answer.status, answer.headers["retry-after"], answer.headers["x-codex-turn-state"]) == (418, "7", "s")
    assert answer.data == (b"" if method == "HEAD" else b"<h1>Teapot</h1>")


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/files"])
def test_an_answer_that_is_packed_all_the_same_arrives_readable(client, upstream, path):
    upstream.answer = lambda seen: (200, {"content-encoding": "gzip"}, gzip.compress(b'{"id": 1}'))
    answer = client.fetch("POST", path, ODD)

    assert (answer.json, answer.headers["content-encoding"]) == ({"id": 1}, None)


@pytest.mark.parametrize(
    ("base", "path", "wanted"),
    [
        ("", "/v1/models", "/v1/models"),
        ("/v1", "/v1/models", "/v1/models"),
        ("/v1", "/models", "/v1/models"),
        ("/api/v1", "/v1/models", "/api/v1/models"),
        ("/v1beta/openai", "/models", "/v1beta/openai/models"),
    ],
)
def test_the_api_version_counts_once(proxy_to, upstream, base, path, wanted):
    Client(proxy_to(upstream.url + base)[0]).get(path)
    assert upstream.seen[0].path == wanted


def test_it_talks_to_its_upstream_alone(client, upstream):
    with Canned(upstream.answer) as other:
        upstream.answer = lambda seen: (307, {"location": other.url, "set-cookie": "session=1"}, b"")
        answers = [client.fetch("POST", "/v1/messages", ODD, {"x-ebbtide-upstream": other.url}) for _ in range(2)]
        client.fetch("GET", f"{other.url}/v1/models", headers={"host": "localhost"})

    assert other.seen == []
    assert [(answer.status, answer.headers["location"]) for answer in answers] == [(307, other.url)] * 2
    assert not any({"cookie", "x-ebbtide-upstream"} & seen.headers.keys() for seen in upstream.seen)


def test_a_websocket_is_declined_as_codex_expects(client, upstream):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    assert (client.get("/v1/responses", upgrade).status, upstream.seen) == (426, [])


def test_an_offer_of_http2_is_ignored(client, upstream):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
    assert client.fetch("POST", "/v1/messages", ODD, offer).status == 200
    assert upstream.seen[0].body == ODD


def test_a_bad_body_gets_a_400_in_the_dialects_own_shape(client, upstream, dialect):
    path, _ = on_the_wire(dialect, {"model": "m"})
    bad = [
        b"",
        b'{"model": ',
        b"[]",
        b"\xff\xfe{",
        b'{"a":' * 15_000,
        b'{"messages": [' + b"[" * 40_000 + b"]" * 40_001 + b"}",
    ]
    for body, encoding in [*((body, "identity") for body in bad), (b"plain", "gzip"), (b"plain", "zstd")]:
        answer = client.fetch("POST", path, body, {"content-encoding": encoding})
        assert answer.status == 400, body[:20]
        assert (answer.json.keys(), answer.json["error"].keys()) == ERROR_KEYS[dialect]
    assert upstream.seen == []


def test_an_unknown_encoding_is_named(client):
    answer = client.fetch("POST", "/v1/messages", ODD, {"content-encoding": "br"})
    assert (answer.status, "'br'" in answer.json["error"]["message"]) == (415, True)


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_body_past_the_limit_gets_a_413(client, upstream, encoding):
    answer = client.fetch("POST", "/v1/messages", PACKERS[encoding](b" " * 100_001), {"content-encoding": encoding})
    assert (answer.status, answer.json["error"]["type"], upstream.seen) == (413, "request_too_large", [])


def test_the_limit_holds_before_a_declared_body_and_within_an_undeclared_one(client):
    assert client.fetch("POST", "/v1/messages", None, {"content-length": str(10**12)}).status == 413
    assert client.fetch("POST", "/v1/messages", iter([b" " * 60_000] * 2)).status == 413


def test_an_upstream_that_is_down_gives_a_502_that_names_it(proxy_to, dialect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        answer = Client(proxy_to(f"http://{address}")[0], dialect).post(grown(dialect, 1).request)

    assert (answer.status, address in answer.json["error"]["message"]) == (502, True)


def test_a_413_from_the_provider_is_retried_with_fewer_bytes(rig):
    it = rig(FakeProvider(max_bytes=30_000), policy="late")
    assert it.client.post(grown("anthropic", 25).request).status == 200
    assert it.provider.rejected[0].kind == "too_large"
