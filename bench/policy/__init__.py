"""The default policy outside the yardstick. The tests run these scenarios too."""

from pathlib import Path

TRANSCRIPTS = Path(__file__).parents[3] / "shared" / "transcripts"
