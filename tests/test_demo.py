import json
import re
import subprocess
import sys

from ebbtide.cli.demo_script import LOST_LINE
from ebbtide.core.events import LEVELS


def ebbtide(*arguments):
    return subprocess.run([sys.executable, "-m", "ebbtide", *arguments], capture_output=True, text=True, check=True)


def test_the_demo_shows_each_level_and_recalls_a_line_that_had_left(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_POLICY", "pi")  # the user's settings do not apply
    monkeypatch.setenv("EBBTIDE_SPILL", "false")
    run = ebbtide("demo", "--log", tmp_path / "demo.json")
    assert "scripted" in run.stdout.splitlines()[0]
    assert set(re.findall(r"(?m)^call +\d+ +(\w+)", run.stdout)) == set(LEVELS)
    assert "first rule is still in view" in run.stdout
    assert "no longer in view" in run.stdout
    assert run.stdout.rstrip().endswith(LOST_LINE)
    assert not run.stderr
    assert json.loads(ebbtide("replay", "--json", tmp_path / "demo.json").stdout)["calls"] > 80


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, ebbtide; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"asyncio", "genai_prices", "pydantic", "rich", "sqlite3", "starlette", "typer"} & set(loaded)
