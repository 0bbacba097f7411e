import json

import pytest

from ebbtide.carry import paths


def test_the_tree_shares_folders_and_tells_what_was_done_to_each_file(work):
    work.read("/repo/src/app/main.py", ["x = 1"])
    work.edit("/repo/src/app/api/users.py", "a", "b")
    work.run("ls /repo/src/app", "api\nmain.py\nviews.py")
    work.run("pytest", 'File "/repo/src/app/api/auth.py", line 3\n/repo/.venv/lib/x.py\nhttps://example.org/a/b.html')
    assert work.section("files") == "./: main.py+ views.py\napi/: auth.py users.py*"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("src/app/(shop)/[id]/page.tsx:12: x", ["src/app/(shop)/[id]/page.tsx"]),
        ("see `lib/a.ex` and lib/a.ex.", ["lib/a.ex"]),
        ("--- a/src/x.c\n+++ b/src/x.c", ["src/x.c"]),
        ("and/or 1/2.5 self.value", []),
    ],
)
def test_paths_are_found_in_any_output(text, found):
    assert paths.nested_paths(text) == found


def test_definitions_of_a_file_that_is_not_carried_have_their_lines(work):
    work.read("big.py", ["import os", "LIMIT = 3", "class Cart:", "    def total(self):", *["        pass"] * 1_500])
    work.read("notes.md", ["# Title", "```sh", "# a comment", "```", "## Usage", *["text"] * 1_500])
    for n in range(25):
        work.read(f"other_{n}.txt", ["x"])
    assert work.section("definitions").split("\n") == [
        "notes.md: # Title:1, ## Usage:5",
        "big.py: LIMIT:2, class Cart:3, total():4",
    ]


def test_the_trail_keeps_what_failed_and_why(work):
    work.run("make build", "Exit code 2\n" + "compiling\n" * 40 + "error: no rule for libfoo\nStopped.")
    assert "$ make build → FAILED: error: no rule for libfoo" in work.section("trail")


@pytest.mark.parametrize(
    "tool", ["issue_refund", "getAndCancelOrder", "get_or_charge_card", "execute", "mcp__mail__send"]
)
def test_a_side_effect_outlasts_any_amount_of_later_work(work, tool):
    work.use(tool, '{"id": "rf_991"}', order="A-1207", amount=19.99)
    for n in range(400):
        work.run(f"make target-{n}")
    assert f"{tool}(order=A-1207, amount=19.99) → {{id:rf_991}}" in work.section("trail")


def test_many_side_effects_do_not_crowd_out_the_latest_commands(work):
    for n in range(300):
        work.use("send_mail", "sent", to=f"user{n}@example.org", body="A long letter about nothing much at all. " * 20)
    work.run("make release")
    trail = work.section("trail")
    assert "$ make release" in trail
    assert all(f"user{n}@example.org" in trail for n in range(300))


def test_a_ticket_and_a_record_are_carried_whole(work):
    ticket = "The cart must round half to even. " * 8
    work.run("gh issue view 12", ticket)
    work.use("get_user", json.dumps({"cards": [f"card_{n}" for n in range(30)]}), id="u_1")
    results = work.section("results")
    assert ticket in results
    assert "card_29" in results


def test_a_background_task_is_listed_until_it_ends(work):
    work.run("npm run dev", "Command running in background with ID: bg1")
    work.run("npm test --watch", "Command running in background with ID: bg2")
    work.use("KillShell", shell_id="bg2")
    assert work.section("background-tasks") == "bg1: npm run dev (started at #1)"


def test_side_effects_that_cannot_all_be_listed_are_counted(work):
    for n in range(3_000):
        work.use("refund", order=f"A-{n}-{'7' * 60}")
    first, *listed = work.section("trail").split("\n")
    assert f"{3_000 - sum('refund(' in line for line in listed)} more calls" in first


def test_what_the_user_said_inside_a_result_is_carried_and_not_as_their_own_words(work):
    refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
    work.use("bash", f"{refusal}Never push to main.\nUse the bot.", failed=True, command="git push")
    work.run(
        "ls", "a\n<system-reminder>\nThe user sent the following message:\nLeave billing alone.\n</system-reminder>"
    )
    work.use("AskUserQuestion", "No.", questions=[{"question": "Drop the table?"}])
    for n in range(300):
        work.run(f"make target-{n}")
    trail = work.section("trail")
    assert (
        'bash(git push) → REFUSED [the harness reported that the user said: "Never push to main. Use the bot."]'
        in trail
    )
    assert "Leave billing alone." in trail
    assert "Drop the table?" in trail
    assert work.section("user") == "#0: Tidy the code."


def test_a_run_is_summed_up_by_its_verdict_and_keeps_its_folder(work):
    work.run("cd /home/dev/shop/web && npm test", "running\n" * 30 + "12 passed, 1 skipped\nSee the docs for more.")
    assert "$ cd …/web && npm test → … 12 passed, 1 skipped" in work.section("trail")


def test_the_clients_own_summary_outlives_a_fold(work):
    work.messages[0]["content"] = "This session is being continued from a previous conversation. We are porting to Go."
    work.run("ls")
    assert "porting to Go" in work.section("summary")
