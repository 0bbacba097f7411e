"""Makes docs/report.png: the report of the demo's conversation."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bench.browser import chromium
from ebbtide.cli.demo import WINDOW

TARGET = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH = 1_000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        log, report = Path(folder, "demo.json"), Path(folder, "demo.html")
        replay = ["replay", log, "--window", str(WINDOW), "--model", "claude-sonnet-4-5", "--html", report]
        for arguments in ["demo", "--log", log], replay:
            subprocess.run([sys.executable, "-m", "ebbtide", *arguments], check=True, capture_output=True)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        height = page.evaluate("document.getElementById('edits-section').offsetTop")
        page.screenshot(path=TARGET, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    print(f"Wrote {TARGET}")


if __name__ == "__main__":
    main()
