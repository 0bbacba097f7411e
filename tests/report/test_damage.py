"""Whatever is wrong with a file, each command gives a result or one of our own errors."""

import json
import random
from copy import deepcopy

import pytest

from tests.fakes import DIALECTS, FakeProvider, Host, tool_loop
from tests.replay import samples
from tests.replay.samples import ClaudeLog, result, text, use, write_lines

ODD = (None, "", "x", "\ud83d", -5, 0, 10**30, 1.5, True, [], [1], [{}], {}, {"type": 1}, "0001-01-01T00:00:00Z")
ROUNDS = 40


def claude():
    log = ClaudeLog()
    log.user("Go.")
    for n in range(3):
        log.assistant(use(f"t{n}", "Edit", file_path="/a.py", old_string="a", new_string="b"), prompt=900 + n * 99)
        log.user([result(f"t{n}", "word " * 400)])
    return log.records


def codex():
    steps = [samples.codex_call("a"), samples.codex_count(900), samples.codex_output("a"), samples.codex_says("Ok.")]
    return [samples.codex_user("Go."), *steps, samples.codex_count(950)]


def pi():
    return [samples.pi_entry(role, [text("Hello.")]) for role in ("user", "assistant") * 2]


def request(dialect):
    return lambda: [Host(dialect).say("Go.").run(FakeProvider(dialect, tool_loop(3)).send).request]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "sample", [claude, codex, pi, *map(request, DIALECTS)], ids=["claude", "codex", "pi", *DIALECTS]
)
def test_a_damaged_file_never_ends_in_a_traceback(ebbtide, tmp_path, sample):
    chance, clean, path = random.Random(1), sample(), tmp_path / "damaged.jsonl"
    commands = ["replay", "--html", tmp_path / "page.html"], ["context"], ["compact", "--store", tmp_path / "store"]
    for number in range(ROUNDS):
        records = deepcopy(clean)
        holder, key = chance.choice(list(places(records)))
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = chance.choice(ODD)
        command, *options = commands[number % len(commands)]
        status, out, err = ebbtide(command, write_lines(path, records), *options)
        assert out if status == 0 else str(path) in err, json.dumps(records)
