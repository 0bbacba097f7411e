"""Every benchmark, one after another, each in a process of its own."""

import subprocess
import sys

TOPICS = ("yardstick", "policy", "speed", "integrations", "proxy", "search", "stores", "replay")

failed = []
for topic in TOPICS:
    print(f"\n## python -m bench.{topic}", flush=True)
    if subprocess.run([sys.executable, "-m", f"bench.{topic}"], check=False).returncode:
        failed.append(topic)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
