"""Many conversations, races, restarts and secrets. Failure modes 25, 28 and 29."""

import copy
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

from tests.fakes import FakeProvider, FakeServer, Host, Reply, nine_sections, tool_loop
from tests.fakes.host import output_of
from tests.proxy.harness import KEY, Client, Served, grown, until


def marked(name):
    return lambda call: f"mark-of-{name}\n{output_of(call)}"


def test_a_parent_its_sub_agents_and_another_tenant_stay_apart(rig, dialect):
    it = rig(FakeProvider(dialect, tool_loop(1_000), window=8_000))
    opening = grown(dialect, 3)
    hosts = {name: copy.copy(opening) for name in ("parent", "first", "second", "stranger")}
    for name, host in hosts.items():
        host.history = list(opening.history)
        host.say(f"Now do mark-of-{name}.")
    prompts = {name: [] for name in hosts}
    for _ in range(25):
        for name, host in hosts.items():
            client = replace(it.client, key="another key") if name == "stranger" else it.client
            host.take(client.send(host.request), marked(name))
            prompts[name].append(it.provider.calls[-1].prompt)

    for name, sent in prompts.items():
        assert all([other for other in hosts if f"mark-of-{other}" in prompt.text] == [name] for prompt in sent)
        assert 0 < sum(not later.extends(earlier) for earlier, later in pairwise(sent)) < 8
    assert it.provider.rejected == []


def test_moving_markers_and_new_reminders_leave_a_conversation_the_same(rig):
    it, host = rig(FakeProvider(agent=tool_loop(9), window=16_000)), grown("anthropic", 40)
    for _ in range(3):
        host.history[-1]["content"].append({"type": "text", "text": "<system-reminder>Stay on task.</system-reminder>"})
        request = copy.deepcopy(host.request)
        request["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        host.take(it.client.send(request))

    assert it.provider.rewrites == []
    assert [bool(entry.events) for entry in it.journal()] == [True, False, False]


def test_killed_and_restarted_it_sends_the_same_prefix(tmp_path):
    dialects = ("anthropic", "chat", "responses", "gemini")
    provider = FakeProvider(agent=tool_loop(1_000), window=16_000)
    hosts = {dialect: Host(dialect).say("Go through the steps.") for dialect in dialects}
    with FakeServer(provider) as upstream:
        arguments = upstream.url, tmp_path / "store", tmp_path / "log", "--window", "16000"
        before = {}
        with Served(*arguments) as proxy:
            for dialect, host in hosts.items():
                while True:
                    response = Client(proxy.url, dialect).send(host.request)
                    before[dialect] = provider.calls[-1]
                    if len(host.history) > 60 and not provider.calls[-1].prompt.extends(provider.calls[-2].prompt):
                        break  # just after a rewrite, when the least has been written down
                    host.take(response)
        with Served(*arguments) as proxy:
            for dialect, host in hosts.items():
                host.take(Client(proxy.url, dialect).send(host.request))
                assert provider.calls[-1].raw == before[dialect].raw
                Client(proxy.url, dialect).send(host.request)
                assert provider.calls[-1].prompt.extends(before[dialect].prompt)
    assert provider.rejected == []


def test_races_and_a_rewind_get_only_the_summary_of_their_own_history(rig):
    release = threading.Event()

    def summarise(turn):
        release.wait(60)
        return nine_sections(turn)

    it = rig(FakeProvider(window=8_000, summarizer=summarise), policy="classic")
    host = grown("anthropic", 15)
    request, longer = host.request, host.say("One more thing.").request
    with ThreadPoolExecutor() as pool:
        twice = [pool.submit(it.client.send, request) for _ in range(2)]
        until(lambda: it.provider.summaries and it.metric("requests_in_flight") == 3)
        appended = pool.submit(it.client.send, longer)
        until(lambda: len(it.provider.summaries) == 2)
        release.set()
        [future.result() for future in (*twice, appended)]

    first, second = (call for call in it.provider.calls if "One more thing." not in call.prompt.last)
    assert (first.raw, len(it.provider.calls), len(it.provider.summaries)) == (second.raw, 3, 2)
    assert "Scripted summary" in first.prompt.text
    stored = [text for file in it.compactor.store.folder.glob("*.txt") if "amiss" in (text := file.read_text())]
    assert len(set(stored)) == len(stored) > 0

    del host.history[5:]
    it.client.send(host.say("Try it another way.").request)
    assert it.provider.calls[-1].request == host.request


def test_secrets_stay_out_of_the_log_and_the_store_is_the_owners_alone(tmp_path):
    secret, token, store = "sk-found-in-a-file", "t" * 20, tmp_path / "store"
    provider = FakeProvider("gemini", tool_loop(40), window=8_000, summarizer=lambda turn: Reply(secret))
    with (
        FakeServer(provider) as upstream,
        Served(upstream.url, store, tmp_path / "log", "--policy", "classic", env={"EBBTIDE_TOKEN": token}) as proxy,
    ):
        client = Client(f"{proxy.url}/t/{token}", "gemini")
        Host("gemini").say("Go.").run(client.send, lambda call: f"{secret}\n{output_of(call)}")
        client.fetch("POST", f"/v1beta/models/m:generateContent?key={KEY}", b'{"contents": ["%s"]}' % secret.encode())
        proxy.stop()

    files = [path for path in store.rglob("*") if path.is_file()]
    kept = b"".join(path.read_bytes() for path in files)
    assert secret.encode() in kept and KEY.encode() not in kept and token.encode() not in kept
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in (store, *store.rglob("*")))
    assert "autocompact" in proxy.said and not any(text in proxy.said for text in (secret, KEY, token, "amiss"))
    assert provider.summaries
    assert {summary.request["model"] for summary in provider.summaries} == {provider.calls[0].request["model"]}
