"""Who gets in, whose tenant they are, and what they can see."""

import json
from base64 import b64encode, urlsafe_b64encode
from dataclasses import replace

import pytest

from ebbtide.errors import SettingsError
from ebbtide.proxy import access, routes
from ebbtide.proxy.config import Config
from tests.fakes import FakeProvider, Host
from tests.proxy.harness import grown

ANA, BO, SHARED = "a" * 16, "b" * 16, "s" * 16
TOKENS = access.parse_tokens([f"ana:{ANA}", f"bo:{BO}", SHARED])
HELLO = Host("anthropic").say("Hello").request
PAGES = ["/ebbtide/", "/ebbtide/metrics"]


def holding(client, token, **changes):
    return replace(client, url=f"{client.url}/t/{token}", **changes)


def jwt(**claims):
    return ".".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"a": 1}, claims, 0))


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example"},
        {"host": "[::1"},
        {"origin": "https://page.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_other_sites_pages_are_refused(rig, headers):
    it = rig(FakeProvider())
    answers = [it.client.post(HELLO, headers=headers), *(it.client.get(page, headers) for page in PAGES)]
    assert ({answer.status for answer in answers}, it.provider.exchanges) == ({403}, [])


def test_every_name_of_loopback_and_the_proxys_own_origin_are_admitted(rig):
    client = rig(FakeProvider()).client
    for headers in {"host": "localhost:1"}, {"host": "[::1]:1"}, {"origin": client.url}:
        assert client.post(HELLO, headers=headers).status == 200


def test_another_address_needs_a_token():
    with pytest.raises(SettingsError, match="needs a token"):
        Config(routes.Single("http://127.0.0.1"), host="0.0.0.0")


@pytest.mark.parametrize("entries", [["short"], ["ana:"], [f"ana:{ANA}", f"bo:{ANA}"]])
def test_weak_or_shared_tokens_are_refused(entries):
    with pytest.raises(SettingsError):
        access.parse_tokens(entries)


def test_with_tokens_only_the_health_check_is_open(rig):
    it = rig(FakeProvider(), tokens=TOKENS)
    for client in it.client, holding(it.client, "x" * 16), holding(it.client, ""):
        answers = [client.post(HELLO), *map(client.get, [*PAGES, "/v1/models"])]
        assert {answer.status for answer in answers} == {401}
    assert it.client.get("/ebbtide/health").json == {"status": "ok"}
    assert it.provider.exchanges == it.upstream.other_requests == []


def test_a_token_goes_in_a_header_or_the_path_and_no_further(rig):
    it = rig(FakeProvider(), tokens=TOKENS)
    it.client.post(HELLO, headers={"x-ebbtide-token": ANA, "host": "proxy.example"})
    holding(it.client, BO).send(HELLO)

    assert [call.path for call in it.provider.calls] == ["/v1/messages"] * 2
    assert not any(token in str(call.headers) for call in it.provider.calls for token in (ANA, BO))
    it.compactor.flush()
    assert [row.scope for row in it.compactor.store.calls(None)] == ["ana", "bo"]


@pytest.mark.parametrize(
    ("first", "refreshed", "other"),
    [
        ({"x-api-key": "one"}, {"authorization": "Bearer one"}, {"x-goog-api-key": "two"}),
        tuple({"authorization": f"Bearer {jwt(sub=sub, exp=exp)}"} for sub, exp in [("a", 1), ("a", 2), ("b", 2)]),
        tuple(
            {"authorization": f"Bearer sk-ant-oat01-{number}", "x-claude-code-session-id": session}
            for number, session in enumerate("aab")
        ),
        tuple(
            {"authorization": f"Bearer ya29.{number}", "x-goog-user-project": project}
            for number, project in enumerate("aab")
        ),
    ],
    ids=["key", "jwt", "claude sign-in", "google sign-in"],
)
def test_a_scope_survives_the_refresh_of_a_token_and_keeps_tenants_apart(rig, first, refreshed, other):
    it, request = rig(FakeProvider(window=8_000)), grown("anthropic", 25).request
    for headers in first, refreshed, other:
        replace(it.client, key="").post(request, headers=headers)

    one, same, another = (call.request for call in it.provider.calls)
    assert one == same != another


def converse(client, model):
    client.send(grown("anthropic", 25).request | {"model": model})


def test_a_tenant_sees_its_own_live_page_and_the_owner_everyones(rig):
    it = rig(FakeProvider(window=8_000), tokens=TOKENS, owner_key="the-owners")
    clients = {
        "model-of-ana": holding(it.client, ANA),
        "model-of-bo": holding(it.client, BO),
        "model-of-cy": holding(it.client, SHARED, key="cy's key"),
        "model-of-di": holding(it.client, SHARED, key="di's key"),
    }
    for model, client in clients.items():
        converse(client, model)

    def shown(client, query="", headers=None):
        page = client.get(f"/ebbtide/{query}", headers)
        assert (page.status, page.headers["cache-control"]) == (200, "no-store")
        return [model for model in clients if model.encode() in page.data]

    assert [shown(client) for client in clients.values()] == [[model] for model in clients]
    visitor = holding(it.client, SHARED, key="")
    assert shown(visitor) == []
    assert shown(visitor, headers={"authorization": "Basic " + b64encode(b":cy's key").decode()}) == ["model-of-cy"]
    assert shown(it.client, "?owner=the-owners") == list(clients)
    assert visitor.get("/ebbtide/?owner=a-guess").status == 403


def test_a_claim_that_only_the_provider_can_check_opens_no_page(rig):
    it = rig(FakeProvider(window=8_000))
    converse(replace(it.client, key=jwt(sub="ana", exp=1)), "model-of-ana")
    assert b"model-of-ana" not in replace(it.client, key=jwt(sub="ana", exp=2)).get("/ebbtide/").data


def test_metrics_count_requests_tokens_and_edits(rig):
    it = rig(FakeProvider(window=8_000))
    converse(it.client, "a-private-name")
    it.client.get("/v1/unknown")

    assert it.metric('requests_total{dialect="anthropic",status="200"}') == 1
    assert it.metric('requests_total{dialect="other",status="404"}') == 1
    assert 0 < it.metric("view_tokens_total") < 8_000 < it.metric("history_tokens_total")
    assert it.metric("edits_total") == len(it.journal()[0].events) > 0
    assert b"a-private-name" not in it.client.get("/ebbtide/metrics").data
