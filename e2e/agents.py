"""Each real agent as a user would set it up for a server of their own. None of these files mentions ebbtide."""

import json
import urllib.request
from contextlib import contextmanager

from tests.fakes import Call, Reply


@contextmanager
def running(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


def tell(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)


def await_line(process, wanted):
    return next(message for message in map(json.loads, process.stdout) if wanted(message))


class Agent:
    window = 16_000

    def shell(self, command):
        return Call("bash", {"command": command})

    def read(self, path):
        return self.shell(f"grep -o 'The password is [a-z0-9]*' {path}")

    def finish(self, text):
        return Reply(text)


class Pi(Agent):
    def __init__(self, api="openai-completions"):
        self.api = api

    def configure(self, sandbox, url):
        base = url if self.api == "anthropic-messages" else f"{url}/v1"
        models = [{"id": "m", "contextWindow": self.window, "maxTokens": 1_024}]
        provider = {"baseUrl": base, "api": self.api, "apiKey": "dummy", "models": models}
        sandbox.configure(".pi/agent/models.json", {"providers": {"local": provider}})
        compaction = {"reserveTokens": 2_000, "keepRecentTokens": 2_500}  # its defaults scaled to this window
        sandbox.configure(".pi/agent/settings.json", {"compaction": compaction})

    command = ("pi", "--provider", "local", "--model", "m")

    def start(self, task):
        return [*self.command, "-p", task]

    def resume(self, task):
        return [*self.command, "--continue", "-p", task]

    def read(self, path):
        return Call("read", {"path": path, "offset": 145, "limit": 10})

    def compact(self, sandbox, wrapper):
        with running(sandbox.start(*wrapper, *self.command, "--continue", "--mode", "rpc")) as pi:
            tell(pi, {"type": "compact"})
            answer = await_line(pi, lambda message: message.get("command") == "compact")
        assert answer["success"], answer


class Codex(Agent):
    window = 32_000
    model = "m"
    provider = "local"

    def configure(self, sandbox, url):
        settings = f"""
            model = "{self.model}"
            model_provider = "{self.provider}"
            openai_base_url = "{url}/v1"
            model_context_window = {self.window}
            tool_output_token_limit = 12000
            sandbox_mode = "workspace-write"
            check_for_update_on_startup = false
            analytics.enabled = false
            [model_providers.local]
            name = "local"
            base_url = "{url}/v1"
            env_key = "DUMMY_KEY"
            [projects."{sandbox.project}"]
            trust_level = "trusted"
        """
        sandbox.configure(".codex/config.toml", settings)

    def start(self, task):
        return ["codex", "exec", task]

    def resume(self, task):
        return ["codex", "exec", "resume", "--last", task]

    def shell(self, command):
        return Call("exec_command", {"cmd": command, "login": False})

    def compact(self, sandbox, wrapper):
        (log,) = sandbox.home.glob(".codex/sessions/**/*.jsonl")
        thread = {"threadId": log.stem[-36:]}
        with running(sandbox.start(*wrapper, "codex", "app-server")) as codex:
            steps = {
                "initialize": {"clientInfo": {"name": "e2e", "version": "0"}},
                "thread/resume": thread,
                "thread/compact/start": thread,
            }
            for method, parameters in steps.items():
                tell(codex, {"id": method, "method": method, "params": parameters})
                assert "result" in await_line(codex, lambda message, id=method: message.get("id") == id)
            turn = await_line(codex, lambda message: message.get("method") == "turn/completed")["params"]["turn"]
        assert turn["status"] == "completed", turn


class CodexInCodeMode(Codex):
    """As it comes: it tries a WebSocket first, and gives the model one freeform tool whose scripts call the others."""

    model = "gpt-6-sol"
    provider = "openai"

    def configure(self, sandbox, url):
        super().configure(sandbox, url)
        sandbox.configure(".codex/auth.json", {"OPENAI_API_KEY": "dummy"})

    def shell(self, command):
        return Call("exec", f"text((await tools.exec_command({json.dumps(super().shell(command).arguments)})).output)")


class Opencode(Agent):
    window = 32_000

    def __init__(self, package="@ai-sdk/openai-compatible"):
        self.package = package

    def configure(self, sandbox, url):
        provider = {
            "npm": self.package,
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": self.window, "output": 2_048}}},
        }
        settings = {"$schema": "https://opencode.ai/config.json", "autoupdate": False, "share": "disabled"}
        sandbox.configure(".config/opencode/opencode.json", settings | {"provider": {"local": provider}})

    def start(self, task):
        return ["opencode", "run", "-m", "local/m", "--title", "e2e", task]

    def resume(self, task):
        return ["opencode", "run", "-m", "local/m", "--continue", task]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run a step"})

    def read(self, path):
        return Call("read", {"filePath": path, "offset": 145, "limit": 10})

    def compact(self, sandbox, wrapper):
        with running(sandbox.start(*wrapper, "opencode", "serve", "--port", "0")) as opencode:
            url = next(line for line in opencode.stdout if "listening on" in line).split()[-1]
            with urllib.request.urlopen(f"{url}/session") as response:
                (session,) = json.load(response)
            body = json.dumps({"providerID": "local", "modelID": "m"}).encode()
            request = urllib.request.Request(
                f"{url}/session/{session['id']}/summarize", body, {"content-type": "application/json"}
            )
            urllib.request.urlopen(request).close()


class Mini(Agent):
    window = 8_000

    def __init__(self, model="openai/m"):
        self.model = model

    def configure(self, sandbox, url):
        keys = "OPENAI_API_KEY=dummy\nANTHROPIC_API_KEY=dummy\n"
        sandbox.configure(".config/mini-swe-agent/.env", f"{keys}ANTHROPIC_API_BASE={url}\n")
        self.options = ["-c", "mini.yaml", "-c", f"model.model_kwargs.api_base={url}/v1"] * ("openai" in self.model)

    def start(self, task):
        return ["mini", "-m", self.model, "-y", "--exit-immediately", "-t", task, *self.options]

    def finish(self, text):
        return Reply(text, [self.shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")])
