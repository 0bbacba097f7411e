"""python -m e2e [pytest arguments]: install the agents and the model, then test with no network but loopback."""

import os
import subprocess
import sys

from e2e import stack

stack.install()
namespace = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
loopback_only = [*namespace, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Not the system's temporary folder: agents let their tools use that, which would hide a refusal to read the store.
tests = [sys.executable, "-m", "pytest", "-v", f"--basetemp={stack.CACHE / 'runs'}", stack.HERE, *sys.argv[1:]]
sys.exit(subprocess.run([*loopback_only, *tests], stdin=subprocess.DEVNULL, check=False).returncode)
