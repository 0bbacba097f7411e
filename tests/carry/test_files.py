import random
import re

import pytest

LINES = [f"value_{n} = compute({n})" for n in range(30)]
EDITED = ["value_0 = 1", *LINES[1:]]


@pytest.mark.parametrize("seed", range(20))
def test_the_carried_copy_is_the_file_after_any_reads_edits_and_writes(work, seed):
    pick, lines = random.Random(seed), list(LINES)
    work.read("a.py", lines)
    for step in range(25):
        at, new = pick.randrange(len(lines) - 2), [f"line_{step}_{n} = 0;" for n in range(pick.randrange(1, 4))]
        match pick.randrange(5):
            case 0:
                work.run(f"sed -n '{at + 1},{at + 2}p' a.py", "\n".join(lines[at : at + 2]))
            case 1:
                work.use("write", path="a.py", content="\n".join(lines := [*new, *lines]) + "\n")
            case 2:
                work.edit("a.py", lines[at], "never applied", result="Error: the file was modified")
            case 3:
                hunk = "\n".join([f" {lines[at]}", f"-{lines[at + 1]}", *(f"+{line}" for line in new)])
                work.use("apply_patch", input=f"*** Begin Patch\n*** Update File: a.py\n@@\n{hunk}\n*** End Patch")
                lines[at + 1 : at + 2] = new
            case 4:
                work.edit("a.py", "\n".join(lines[at : at + 2]), "\n".join(new))
                lines[at : at + 2] = new
    [(attributes, carried)] = work.files().values()
    assert carried == lines
    assert re.fullmatch(r' shown="whole" as_of="#\d+" state="edits applied"', attributes)


@pytest.mark.parametrize(
    ("command", "output", "carried"),
    [
        ("cat a.py", "x = 1\ny = 2\n", ["x = 1", "y = 2"]),
        ("sed -n '7,8p' a.py", "x = 1\ny = 2", ["@@ lines 7-8", "x = 1", "y = 2"]),
        ("nl -ba a.py | sed -n '7,8p'", "     7\tx = 1\n     8\ty = 2", ["@@ lines 7-8", "x = 1", "y = 2"]),
        ("cat > a.py <<'END'\nx = 1\ny = 2\nEND", "", ["x = 1", "y = 2"]),
    ],
)
def test_a_file_is_seen_through_the_shell(work, command, output, carried):
    work.run(command, output)
    assert work.files()["a.py"][1] == carried


def test_context_from_grep_is_carried_without_a_made_up_line_number(work):
    work.edit("a.py", "x = 0", "x = 1")
    work.run("grep -A2 total a.py", "def total():\n    a = 1\n    return a")
    assert "@@ line unknown\ndef total():\n    a = 1\n    return a" in work.folded()


@pytest.mark.parametrize(("command", "paths"), [("mv a.py b.py", {"b.py"}), ("cp a.py lib/", {"a.py", "lib/a.py"})])
def test_text_follows_a_rename_or_a_copy(work, command, paths):
    work.read("a.py", LINES)
    work.edit("a.py", LINES[0], EDITED[0])
    work.run(command)
    assert {path: lines for path, (_, lines) in work.files().items()} == dict.fromkeys(paths, EDITED)


@pytest.mark.parametrize(
    ("commands", "lines"),
    [
        (["git restore a.py"], LINES),
        (["git checkout -- a.py"], LINES),
        (["git checkout ."], LINES),
        (["git reset --hard"], LINES),
        (["git commit -am done", "git reset --hard"], EDITED),
        (["git commit -am done", "git reset --hard HEAD~1"], LINES),
        (["sed -i s/a/b/ a.py"], EDITED),
        (["git stash"], EDITED),
    ],
)
def test_a_change_that_was_not_seen_is_flagged_and_a_restore_gives_the_earlier_text(work, commands, lines):
    work.read("a.py", LINES)
    work.edit("a.py", LINES[0], EDITED[0])
    for command in commands:
        work.run(command)
    attributes, carried = work.files()["a.py"]
    assert carried == lines
    assert "may be out of date" in attributes


def test_unstaging_changes_no_text(work):
    work.read("a.py", LINES)
    work.edit("a.py", LINES[0], EDITED[0])
    work.run("git restore --staged a.py")
    assert work.files()["a.py"][1] == EDITED


def test_a_deleted_file_is_listed_and_not_carried(work):
    work.read("src/a.py", LINES)
    work.run("rm -r src")
    assert not work.files()
    assert "a.py(deleted)" in work.section("files")


def test_a_file_is_dropped_for_the_files_used_since_and_not_for_the_time(start):
    idle, busy = start(), start()
    for work in idle, busy:
        work.read("first.py", LINES)
    for n in range(60):
        idle.run(f"sleep {n}")
        busy.read(f"other_{n}.py", LINES)
    assert "first.py" in idle.files()
    assert "first.py" not in busy.files()


def test_of_a_long_file_the_lines_around_an_edit_are_kept(work):
    lines = [f"value_{n} = compute({n})" for n in range(5_000)]
    for first in range(0, 5_000, 1_000):
        work.run(f"sed -n '{first + 1},{first + 1_000}p' a.py", "\n".join(lines[first : first + 1_000]))
    work.edit("a.py", lines[2_500], "changed = True")
    for n in range(40):
        work.run(f"sleep {n}")
    carried = work.files()["a.py"][1]
    assert f"{lines[2_499]}\nchanged = True\n{lines[2_501]}" in "\n".join(carried)
    assert len(carried) < 1_000
