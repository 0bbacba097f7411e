"""`ebbtide recall`, `search`, `undo`, `gc` and `mcp`."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from ebbtide.cli import main
from ebbtide.tools import SPECS
from tests.control.helpers import Talk, refs_in, shows
from tests.fakes.host import output_of

ODD = "red \x1b[31m bell \x07 \r over \u202e 数据 \r\n" + "filler\n" * 9_000 + "no newline"


@pytest.fixture
def ebbtide(tmp_path, capsysbinary):
    """Gives the output of a command that succeeds; of one that is meant to fail, its one line of error."""

    def run(*arguments, fails=False):
        with pytest.raises(SystemExit) as exit:
            main([arguments[0], "--store", str(tmp_path / "store"), *map(str, arguments[1:])])
        out, error = capsysbinary.readouterr()
        assert (exit.value.code, error.count(b"\n")) == (int(fails), int(fails)), error
        return (error if fails else out).decode()

    return run


def test_recall_gives_a_pipe_the_exact_bytes_and_a_terminal_no_commands(talk, ebbtide, monkeypatch):
    [ref] = refs_in(talk.work("odd", 1, output=lambda call: ODD))
    assert ebbtide("recall", ref) == ebbtide("recall", talk.compactor.store.folder / f"{ref}.txt") == ODD
    assert ebbtide("recall", ref, "--lines", "9002-") == "no newline"
    assert ebbtide("recall", ref, "--pattern", "new.ine") == "9002:no newline\n"
    assert "No line matches" in ebbtide("recall", ref, "--pattern", "absent", fails=True)
    assert "Nothing is stored" in ebbtide("recall", ref, "--scope", "another", fails=True)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for shown in ebbtide("recall", ref, "--lines", "1"), ebbtide("search", "bell"):
        assert r"red \x1b[31m bell \x07 \r over \u202e 数据" in shown


def test_a_search_hit_is_the_arguments_of_a_recall(talk, ebbtide):
    talk.work("first", 20)
    handle = talk.fold().handle
    heading, excerpt = ebbtide("search", "first", "3:", "line", "17", "--limit", 1).split("\n", 1)
    assert "first 3: line 17" in excerpt and ebbtide("recall", *heading.split()) == excerpt
    assert shows(ebbtide("recall", handle, "--message", 2), "first 0")
    other = Talk(talk.compactor)
    other.work("other", 20, say="Another matter.")
    other.fold()
    assert "Nothing matches" in ebbtide("search", "first", fails=True)
    assert "Nothing matches" in ebbtide("search", "first", "--json", fails=True)
    assert len(json.loads(ebbtide("search", "first", "--handle", handle, "--json"))) == 5


def test_undo_says_what_came_back_and_what_did_not(talk, ebbtide):
    talk.work("first", 20)
    old = talk.fold().handle
    talk.work("second", 20)
    new = talk.fold().handle
    assert f"is unchanged: {new}" in ebbtide("undo", old)
    assert re.match(r"Undone: the view holds messages #\d+-#\d+ again", ebbtide("undo", new))
    assert shows(talk.run(), "second 0")
    ebbtide("undo")
    assert shows(talk.run(), "first 0")
    assert "no fold or summary" in ebbtide("undo", fails=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_summary_is_shown_edited_and_put_back(talk, ebbtide, tmp_path, encoding):
    talk.work("first", 20)
    talk.summarise("The port is 80.")
    edited = ebbtide("undo", "--show-summary").replace("is 80.", "is 8443, café.")
    (tmp_path / "summary").write_text(edited, encoding, newline="\r\n")
    ebbtide("undo", "--correct", tmp_path / "summary")
    assert ebbtide("undo", "--show-summary") == edited and edited in talk.run()
    (tmp_path / "summary").write_text(edited, "latin-1")
    assert "saved as UTF-8" in ebbtide("undo", "--correct", tmp_path / "summary", fails=True)


def test_gc_says_what_it_removed(compactor, ebbtide, monkeypatch):
    for scope in "ab":
        Talk(compactor, scope=scope).work("large", 1, output=lambda call: output_of(call, 2_000))
    compactor.flush()
    assert ebbtide("gc") == "There was nothing to remove.\n"
    said = ebbtide("gc", "--erase", "a")
    assert re.fullmatch(r"Removed 2 texts, 1 plan, 2 journal lines: 1\d\d,\d\d\d bytes.\n", said)
    monkeypatch.setenv("EBBTIDE_RETENTION_DAYS", "1e-12")
    assert ebbtide("gc").startswith("Removed 2 texts, 1 plan, 2 journal lines")
    assert not list(compactor.store.folder.iterdir())


@pytest.mark.parametrize("command", [("recall", "a" * 16), ("search", "x"), ("undo",), ("gc",)])
def test_a_mistyped_store_is_named_and_not_made(ebbtide, tmp_path, command):
    assert f"no store at {tmp_path / 'store'}" in ebbtide(*command, fails=True)
    assert not list(tmp_path.iterdir())


def test_the_official_client_drives_the_server_and_reaches_one_conversation_only(compactor, tmp_path):
    ours = Talk(compactor, scope="a")
    ours.work("shared", 20)
    ours.fold()
    twin, foreign = ours.fork(), ours.fork()
    foreign.scope = "b"
    for talk, name in (ours, "apples"), (twin, "pears"), (foreign, "plums"):
        talk.work(name, 20)
        talk.fold()
    [span, *_] = refs_in(ours.run())
    [foreign_span, *_] = refs_in(foreign.run())
    command = ["-m", "ebbtide", "mcp", "--store", str(tmp_path / "store"), "--scope", "a"]
    own = {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")} | {"HOME": str(tmp_path)}

    async def drive():
        async with Client(StdioServerParameters(command=sys.executable, args=command, env=own)) as client:

            async def call(name, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == fails
                return result.content[0].text

            listed = (await client.list_tools()).tools
            assert [(tool.name, tool.description, tool.input_schema) for tool in listed] == list(SPECS)
            assert shows(await call("recall", ref=span), "shared 19")
            for talk, name, others in (ours, "apples", "pears plums"), (twin, "pears", "apples plums"):
                assert f"{name} 2: line 9" in await call("search", handle=talk.handle, query=f"{name} 2: line 9")
                assert "shared 2: line 9" in await call("search", handle=talk.handle, query="shared 2: line 9")
                assert "nothing that left the view matches" in await call("search", handle=talk.handle, query=others)
                assert shows(await call("recall", ref=talk.handle, message=44), f"{name} 0")
            assert "will not help" in await call("recall", fails=True, ref=foreign_span)
            assert "will not help" in await call("search", fails=True, handle=foreign.handle, query="plums")
            assert "noted" in await call("snip", first=2, last=8, note="Done.")
            assert "noted" in await call("compact")
            assert "no tool" in await call("erase", fails=True)

    asyncio.run(drive())


def test_ctrl_c_ends_the_server_while_its_input_is_open(tmp_path):
    command = [sys.executable, "-m", "ebbtide", "mcp", "--store", tmp_path / "store"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT


def test_the_server_ends_quietly_with_its_input(tmp_path):
    command = [sys.executable, "-m", "ebbtide", "mcp", "--store", tmp_path / "store"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
