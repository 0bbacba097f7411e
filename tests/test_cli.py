"""What every command shares: help, the version, and how it ends when something outside it goes wrong."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from ebbtide import Compactor, cli


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_STORE", str(tmp_path / "store"))
    with Compactor() as compactor:
        compactor.store.secret()


def ended(*arguments):
    with pytest.raises(SystemExit) as exit:
        cli.main(list(arguments))
    return exit.value.code


def writing_to(output, command):
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    line = [sys.executable, "-m", "ebbtide", command]
    return subprocess.Popen(line, stdout=output, stderr=subprocess.PIPE, text=True, env=environment)


def test_the_version_is_the_installed_one(capsys):
    assert ended("--version") == 0
    assert capsys.readouterr().out == f"ebbtide {version('ebbtide')}\n"


def test_help_describes_each_command_in_a_whole_sentence(capsys):
    assert ended("-h") == 0
    listed = capsys.readouterr().out.partition("Commands:")[2]
    assert "..." not in listed and all(f"\n  {name} " in listed for name in cli.COMMANDS)
    assert ended("replay", "-h") == 0
    assert "--html" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["demo", "gc", "stats"])
def test_a_closed_pipe_ends_a_command_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    with writing_to(writer, command) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == ("", 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("command", ["gc", "stats"])
def test_a_full_disk_is_one_line(command):
    with open("/dev/full", "w") as full, writing_to(full, command) as process:
        assert (process.stderr.read(), process.wait()) == ("ebbtide: No space left on device\n", 1)


def test_ctrl_c_while_a_command_loads_is_quiet(monkeypatch):
    def interrupted(name):
        raise KeyboardInterrupt

    monkeypatch.setattr(cli, "import_module", interrupted)
    assert ended("demo") == 130


def test_a_file_that_cannot_be_opened_is_named_before_the_cause(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ended("demo", "--log=~/absent/demo.json") == 1
    assert capsys.readouterr().err == f"ebbtide: {tmp_path}/absent/demo.json: No such file or directory\n"
