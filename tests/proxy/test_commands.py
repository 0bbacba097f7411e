"""`ebbtide run` and `ebbtide serve`, as a user meets them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ebbtide import Compactor
from ebbtide.cli import main
from tests.fakes import FakeProvider, FakeServer, Fault, Host, tool_loop
from tests.proxy.canned import Canned
from tests.proxy.harness import Client, Served, until

EBBTIDE = (sys.executable, "-m", "ebbtide")
AGENT = """
import os, sys
from tests.fakes import Host
from tests.proxy.harness import Client

client = Client(os.environ["ANTHROPIC_BASE_URL"])
Host("anthropic", cache_control={"type": "ephemeral"}).say("Go.").run(client.send)
print(Client(client.url.rpartition("/")[0]).get("/ebbtide/").status)
sys.exit(7)
"""
WAITER = """
import os, signal, time
for number in signal.SIGTERM, signal.SIGINT:
    signal.signal(number, lambda *_: os._exit(42))
print("ready", flush=True)
time.sleep(60)
"""


def test_run_routes_to_the_clients_provider_and_tells_what_stats_tells(tmp_path):
    provider = FakeProvider(agent=tool_loop(60), window=12_000)
    with FakeServer(provider) as upstream:
        env = os.environ | {"ANTHROPIC_BASE_URL": upstream.url, "EBBTIDE_STORE": str(tmp_path)}
        command = [*EBBTIDE, "run", "--window", "12000", "--", sys.executable, "-c", AGENT]
        result = subprocess.run(command, env=env, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    stats = json.loads(subprocess.check_output([*EBBTIDE, "stats", "--json"], env=env))["total"]

    assert (result.returncode, result.stdout, provider.rejected) == (7, "403\n", [])
    assert re.search(rf"61 calls\. Compaction saved .* {stats['saved_tokens']:,} input tokens \(\$", result.stderr)
    assert "outgrown its window" in result.stderr


def test_behind_a_companys_proxy_only_our_own_calls_go_through_it():
    fetch = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/models')"
    with Canned(lambda seen: (200, {}, b"{}")) as company:
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"http_proxy": company.url, "OPENAI_BASE_URL": "http://provider.invalid/v1"}
        subprocess.run([*EBBTIDE, "run", sys.executable, "-c", fetch], env=env, check=True, capture_output=True)

    assert [seen.path for seen in company.seen] == ["http://provider.invalid/v1/models"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_finishes_the_calls_under_way_before_it_stops(number, tmp_path):
    provider = FakeProvider()
    provider.faults.append(Fault(stall_after=3))
    with FakeServer(provider) as upstream, Served(upstream.url, tmp_path / "store", tmp_path / "log") as proxy:
        with Client(proxy.url).streaming(Host("anthropic").say("Hello").request) as response:
            proxy.process.send_signal(number)
            upstream.resume.set()
            assert b"message_stop" in response.read()
        proxy.process.wait()

    assert len(proxy.said.splitlines()) == 2
    with Compactor(store=tmp_path / "store") as compactor:
        assert len(compactor.store.calls(None)) == 1


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 42), (signal.SIGUSR1, 128 + signal.SIGUSR1)])
def test_run_passes_on_signals_and_the_exit_status(number, status):
    command = [*EBBTIDE, "run", sys.executable, "-c", WAITER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(number)
        assert (run.wait(), run.stderr.read()) == (status, "ebbtide: no model call was answered through the proxy.\n")


def test_a_ctrl_c_too_many_costs_neither_the_status_nor_the_last_words():
    command = [*EBBTIDE, "run", sys.executable, "-c", WAITER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as run:
        run.stdout.readline()
        assert until(lambda: run.send_signal(signal.SIGINT) or run.poll()) == 42
        assert b"no model call" in run.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run -- no-such-agent", "no such program"),
        ("run --policy fastest -- true", "unknown policy"),
        ("serve --upstream api.example.com", "must be a URL"),
        ("serve --upstream https://me:hunter2@api.example.com", "no password"),
        ("serve --upstream http://127.0.0.1:{port} --host 0.0.0.0", "needs a token"),
        ("serve --upstream http://127.0.0.1:{port} --token short", "at least 16"),
        ("serve --upstream https://api.example.com --port {port}", "Cannot listen"),
        ("serve --upstream http://localhost:{port}/v1 --port {port}", "the proxy's own address"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(arguments, cause, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main(arguments.format(port=taken.getsockname()[1]).split())

    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "hunter2" not in line
