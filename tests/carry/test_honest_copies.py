"""A carried file is right, or says that it may not be."""

import json
import tracemalloc

import pytest

LINES = ["import os", "TIMEOUT = 30", "def main():", "    return TIMEOUT"]
TEXT = "\n".join(LINES) + "\n"
STALE = "may be out of date"


@pytest.fixture
def seen(work):
    work.read("/repo/src/a.py", LINES)
    return work


def texts(work):
    return {path: lines for path, (_, lines) in work.files().items()}


@pytest.mark.parametrize(
    "command",
    [
        "black src/a.py",
        "uv run ruff format .",
        "npm run format",
        "eslint src --fix",
        """python -c "p='src/a.py'; open(p, 'w').write('')" """,
        "python - <<'END'\nPath('src/a.py').write_text('')\nEND",
        "sed -i 's/30/60/' src/*.py",
        "sed -E -i 's/30/60/' src/a.py",
        "grep -rl TIMEOUT src | xargs sed -i 's/30/60/'",
        "find . -name '*.py' -exec sed -i 's/30/60/' {} +",
        "grep -n TIMEOUT src/a.py; sed -i 's/30/60/' src/a.py",
        'echo "X = 1" >> "src/a.py"',
        "echo x | tee src/a.py",
        "cat > src/a.py <<END\nHOME = $HOME\nEND",
        "git checkout main",
        "rm a.py",
    ],
)
def test_a_command_that_may_change_a_file_casts_doubt_on_it(seen, command):
    seen.run(command)
    attributes, lines = seen.files()["/repo/src/a.py"]
    assert STALE in attributes
    assert lines == LINES


@pytest.mark.parametrize(
    "command",
    [
        "pytest src/a.py 2>&1 > /dev/null",
        "ruff format --check .",
        "git rm --cached src/a.py",
        "git add src/a.py && git commit -m 'rm src/a.py; black .'",
        "cat >> clean.sh <<'END'\nrm src/a.py\nEND",
        "cd /tmp/scratch && rm src/a.py",
        "grep -rn format src",
    ],
)
def test_a_command_that_changes_nothing_casts_none(seen, command):
    seen.run(command, "")
    assert seen.files()["/repo/src/a.py"] == (' shown="whole" as_of="#2"', LINES)


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("write_file", {"content": "x"}, '{"error": "read-only file system"}'),
        ("write_file", {"content": "x", "append": True}, "Written."),
        ("edit_file", {"old_string": "30", "new_string": "60"}, "Failed to edit: no access"),
        ("edit_file", {"edits": [{"oldText": "30", "newText": "60"}], "dryRun": True}, "A diff."),
        ("bash", {"command": "cat > /repo/src/a.py <<'END'\nx\nEND"}, "bash: /repo/src/a.py: Permission denied"),
    ],
)
def test_a_write_that_did_not_replace_the_text_is_not_applied(seen, tool, arguments, result):
    seen.use(tool, result, path="/repo/src/a.py", **arguments)
    assert texts(seen) == {"/repo/src/a.py": LINES}


def test_several_edits_in_one_call_and_replace_all(seen):
    edits = [
        {"old_string": "TIMEOUT", "new_string": "WAIT", "replace_all": True},
        {"old_string": "30", "new_string": "6"},
    ]
    seen.use("MultiEdit", file_path="/repo/src/a.py", edits=edits)
    assert texts(seen) == {"/repo/src/a.py": ["import os", "WAIT = 6", "def main():", "    return WAIT"]}


@pytest.mark.parametrize(
    "output",
    ["ok\n<system-reminder>Note: /repo/src/a.py was modified by a linter.</system-reminder>", "2:TIMEOUT = 99"],
)
def test_the_harness_or_a_search_may_show_that_a_copy_is_stale(seen, output):
    seen.run("grep -n TIMEOUT /repo/src/a.py", output)
    assert STALE in seen.files()["/repo/src/a.py"][0]


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("def a():\n  pass\ndef b():\n  pass", "@@ def b():\n-  pass\n+  b", "def a():\n  pass\ndef b():\n  b"),
        ("max_tries = 30\ntries = 3", "@@\n-tries = 3\n+tries = 5", "max_tries = 30\ntries = 5"),
        ("x\nmid\nx", "@@\n-mid\n+MID\n@@\n-x\n+y", "x\nMID\ny"),
        ("keep\ndrop", "@@\n-drop", "keep"),
    ],
)
def test_a_patch_matches_whole_lines_from_its_anchor_and_follows_a_move(work, before, hunks, after):
    work.run("cat m.py", before)
    work.use("apply_patch", input=f"*** Begin Patch\n*** Update File: m.py\n*** Move to: n.py\n{hunks}\n*** End Patch")
    assert texts(work) == {"n.py": after.split("\n")}


def test_files_with_one_name_are_kept_apart(work):
    work.read("/repo/package.json", ["root"])
    work.read("/repo/docs/README.md", ["docs"])
    work.run("cd /repo/web && cat package.json", "web")
    work.use("exec_command", "api", cmd="cat package.json", workdir="/repo/api")
    work.run("cat README.md", "top")
    assert texts(work) == {
        "/repo/package.json": ["root"],
        "/repo/web/package.json": ["web"],
        "/repo/api/package.json": ["api"],
        "/repo/docs/README.md": ["docs"],
        "README.md": ["top"],
    }


@pytest.mark.parametrize(("read", "edited"), [("C:\\repo\\a.py", "C:/repo/a.py"), ("src/a.py", "/repo/src/a.py")])
def test_two_spellings_of_a_path_are_one_file(work, read, edited):
    work.read(read, ["x = 1"])
    work.edit(edited, "1", "2")
    assert texts(work) == {edited: ["x = 2"]}


@pytest.mark.parametrize("tool", ["bash", "read"])
@pytest.mark.parametrize(
    "text",
    ["1\tann\n2\tbo", "id\tname\n1\tann\n2\tbo", "names:\n  0: a\n  1: b", "Error handling\nis hard", "404: gone"],
)
def test_data_is_not_taken_for_line_numbers_or_for_a_failure(work, tool, text):
    work.use(tool, text, **({"command": "cat a.tsv"} if tool == "bash" else {"path": "a.tsv"}))
    assert texts(work) == {"a.tsv": text.split("\n")}


@pytest.mark.parametrize(
    "output",
    [
        json.dumps({"output": TEXT, "metadata": {"exit_code": 0}}),
        f"Exit code: 0\nWall time: 1 seconds\nOutput:\n{TEXT}",
        f"<returncode>0</returncode>\n<output>\n{TEXT}</output>",
        f"{TEXT}\n<system-reminder>\nUse the todo list.\n</system-reminder>",
    ],
)
def test_the_harness_wrapping_is_not_part_of_the_file(work, output):
    work.run("cat a.py", output)
    assert texts(work) == {"a.py": LINES}


@pytest.mark.parametrize(
    "footer",
    [
        "... [812 lines truncated] ...\n\nz = 26",
        "... (40 more lines not shown. Use offset=5)",
        "[Showing lines 1-4 of 90]",
        "(File has more lines. Use 'offset')",
    ],
)
def test_a_read_that_was_cut_short_is_not_called_whole(work, footer):
    work.use("read", f"{TEXT}\n{footer}", path="a.py")
    assert texts(work) == {"a.py": ["@@ lines 1-4", *LINES]}


@pytest.mark.parametrize(
    "output",
    [
        json.dumps({"output": "no such file", "metadata": {"exit_code": 1}}),
        "zsh:1: no matches found: a.py",
        "[Errno 2] No such file or directory",
        "<persisted-output>\nOutput too large.\n\nPreview:\nx = 1\n</persisted-output>",
    ],
)
def test_what_is_not_the_file_is_not_carried_as_it(work, output):
    work.run("cat a.py", output)
    assert not work.files()


@pytest.mark.parametrize(("output", "shared"), [("a1\na2\nb5\n", True), ("a1\nb5\n", False)])
def test_chained_reads_share_their_output_only_if_the_lines_add_up(work, output, shared):
    work.run("sed -n '1,2p' a.py && sed -n '5,5p' b.py", output)
    assert work.section("files") == "./: a.py+ b.py+"
    assert texts(work) == ({"a.py": ["@@ lines 1-2", "a1", "a2"], "b.py": ["@@ lines 5-5", "b5"]} if shared else {})


def test_a_match_far_down_a_file_takes_no_room_for_the_lines_above(work):
    work.run("grep -rn foo .", "\n".join(f"logs/f{n}.log:199000:foo" for n in range(200)))
    tracemalloc.start()
    try:
        assert "f199.log" in work.section("files")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
