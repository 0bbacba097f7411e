"""A real llama-server with a window of 4K, which the proxy is not told."""

import socket
import subprocess
from contextlib import suppress
from functools import partial

import pytest

from e2e import stack
from tests.fakes import FakeProvider, Host, tool_loop
from tests.fakes.host import output_of
from tests.proxy.harness import Client, Served, grown, until

WINDOW = 4_096
SHORT_ANSWERS = {"anthropic": {"max_tokens": 6}, "chat": {"max_tokens": 6}, "responses": {"max_output_tokens": 6}}


@pytest.fixture(scope="module")
def llama():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "-c", str(WINDOW), "-np", "1", "-t", "1", "-fa", "on"]
    command = [
        stack.LLAMA_SERVER,
        "-m",
        stack.MODEL,
        "--offline",
        "--chat-template-file",
        stack.HERE / "chat.jinja",
        *options,
    ]
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert server.poll() is None, f"see {log.name}"
        with suppress(ConnectionError):
            return Client(url).get("/health").status == 200

    with (
        open(stack.CACHE / "llama.log", "wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env={}) as server,
    ):
        try:
            until(ready)
            yield url
        finally:
            server.kill()


def size_of(request, llama, dialect):
    """By the server's own count, which it gives when it refuses."""
    return Client(llama, dialect).post(request).json["error"]["n_prompt_tokens"]


@pytest.mark.parametrize("dialect", SHORT_ANSWERS)
def test_a_conversation_of_three_windows_never_overflows(llama, dialect, tmp_path):
    host = Host(dialect, model="smol", **SHORT_ANSWERS[dialect])
    caller = FakeProvider(dialect, tool_loop(100))  # the model is too small to call tools by itself
    with Served(llama, tmp_path / "store", tmp_path / "log") as proxy:
        client = Client(proxy.url, dialect, seconds=600)
        for turn in range(15):
            host.say(f"Run step {turn}, and say how it went.")
            host.take(caller.send(host.request), partial(output_of, lines=140 if turn % 5 == 2 else 20))
            request = host.request
            if turn % 2:
                streamed = client.post(request, stream=True)
                assert streamed.status == 200 and not any(event.get("error") for event in streamed.events)
            host.take(client.send(request))
        metrics = client.get("/ebbtide/metrics").data.decode()

    assert size_of(request, llama, dialect) > 3 * WINDOW
    assert "ebbtide_faults_total 0.0" in metrics and "is unknown" not in proxy.said


@pytest.mark.parametrize("dialect", SHORT_ANSWERS)
def test_a_real_overflow_corrects_a_wrong_window(llama, dialect, tmp_path):
    request = grown(dialect, 12, model="smol", **SHORT_ANSWERS[dialect]).request
    with Served(llama, tmp_path / "store", tmp_path / "log", "--window", "100000", "--policy", "late") as proxy:
        client = Client(proxy.url, dialect, seconds=600)
        streamed = client.post(request, stream=True)
        metrics = client.get("/ebbtide/metrics").data.decode()

    assert size_of(request, llama, dialect) > WINDOW
    assert streamed.status == 200 and streamed.events and not any(event.get("error") for event in streamed.events)
    assert "ebbtide_retries_total 1.0" in metrics
