"""A user's machine in miniature: an empty home, a project folder, and no telemetry."""

import json
import subprocess
import sys
from pathlib import Path

from e2e import stack

QUIET = {
    "DO_NOT_TRACK": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "npm_config_offline": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
}
EBBTIDE = str(Path(sys.executable).with_name("ebbtide"))


class Sandbox:
    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "project"
        self.home.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)  # agents look no further up than this
        self.env = QUIET | {"HOME": str(self.home), "PATH": stack.PATH, "LANG": "C.UTF-8", "DUMMY_KEY": "dummy"}
        self._configuration = {}

    def configure(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        self._configuration[path] = path.read_bytes()

    @property
    def changed_files(self):
        return [path for path, content in self._configuration.items() if path.read_bytes() != content]

    def run(self, *command):
        return subprocess.run(
            command, env=self.env, cwd=self.project, input="", capture_output=True, text=True, timeout=600
        )

    def start(self, *command):
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.env, cwd=self.project, stdin=pipe, stdout=pipe, text=True)
