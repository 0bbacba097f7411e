"""How `ebbtide run` points each client at the proxy. e2e/ runs the real ones."""

import json
from pathlib import Path

import pytest

from ebbtide.errors import SettingsError
from ebbtide.proxy import clients
from ebbtide.proxy.asgi import Incoming
from ebbtide.proxy.clients.base import Invocation

PROXY = "http://127.0.0.1:1/t/token"
LOCAL = "http://127.0.0.1:2/v1"


@pytest.fixture
def launch(tmp_path):
    """`files` are relative to the home, in which `project` is the working folder."""

    def launch(program, *arguments, env=None, files=None, **options):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(f"\ufeff{text}", encoding="utf-8", newline="\r\n")
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        place = tmp_path, tmp_path / "project", scratch, "http://127.0.0.1:1", "token"
        return clients.launch(Invocation(str(tmp_path / program), arguments, env or {}, *place, **options))

    return launch


def routed(launched, url, **headers):
    """Where a call to this URL of the proxy ends up."""
    return launched.router(Incoming("POST", url.removeprefix(PROXY), "", headers, None))


def claude_settings(launched):
    return json.loads(Path(launched.arguments[launched.arguments.index("--settings") + 1]).read_text())


def codex_settings(launched):
    pairs = (argument.partition("=") for argument in launched.arguments if "=" in argument)
    return {key: value.strip('"') for key, _, value in pairs}


def test_claude_code_goes_through_us_with_its_compaction_off_and_may_read_the_store(launch):
    launched = launch("claude", "-p", "hi", pieces=Path("/store/text"))
    settings = claude_settings(launched)

    assert settings["env"] == launched.env and launched.env["DISABLE_AUTO_COMPACT"] == "1"
    assert settings["permissions"] == {"allow": ["Read(//store/text/*.txt)"]}
    assert (
        routed(launched, f"{launched.env['ANTHROPIC_BASE_URL']}/v1/messages") == "https://api.anthropic.com/v1/messages"
    )
    assert launched.arguments[-2:] == ["-p", "hi"]


def test_claude_codes_settings_file_outranks_the_environment(launch):
    files = {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://gateway.example"}}}
    launched = launch("claude", env={"ANTHROPIC_BASE_URL": LOCAL}, files=files)
    assert routed(launched, launched.env["ANTHROPIC_BASE_URL"]) == "https://gateway.example"


def test_claude_codes_own_settings_option_is_kept(launch):
    launched = launch("claude", "--settings", '{"model": "opus", "env": {"A": "b"}}')
    settings = json.loads(Path(launched.arguments[-1]).read_text())
    assert (settings["model"], settings["env"]) == ("opus", {"A": "b"} | launched.env)


@pytest.mark.parametrize(
    ("program", "files", "env", "cause"),
    [
        ("claude", {"project/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": LOCAL}}}, {}, "--upstream"),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
        ("claude", {".claude/settings.json": "{"}, {}, "Cannot read .*settings.json"),
        ("codex", {".codex/config.toml": 'model_provider = "amazon-bedrock"'}, {}, "amazon-bedrock"),
        ("codex", {".codex/config.toml": "model ="}, {}, "Cannot read .*config.toml"),
        ("agent", {"project/.env": f"OPENAI_BASE_URL={LOCAL}"}, {}, "--upstream"),
        ("agent", {}, {"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL"),
    ],
)
def test_what_cannot_be_routed_safely_is_refused_by_name(launch, program, files, env, cause):
    with pytest.raises(SettingsError, match=cause):
        launch(program, env=env, files=files)


def test_codex_goes_where_its_sign_in_belongs(launch):
    launched = launch("codex", "exec", "hi")
    url = f"{codex_settings(launched)['openai_base_url']}/responses"

    assert routed(launched, url) == "https://api.openai.com/v1/responses"
    assert routed(launched, url, **{"chatgpt-account-id": "a"}) == "https://chatgpt.com/backend-api/codex/responses"


def test_codex_keeps_its_profiles_provider_and_the_users_overrides(launch):
    files = {
        ".codex/config.toml": f'[model_providers.mine]\nname = "Mine"\nbase_url = "{LOCAL}"',
        ".codex/work.config.toml": 'model_provider = "mine"',
    }
    launched = launch("codex", "-c", "model_context_window=9000", "-p", "work", "exec", "--", "-c", files=files)
    settings = codex_settings(launched)

    assert routed(launched, settings["model_providers.mine.base_url"]) == LOCAL
    assert (launched.windows, launched.arguments[-2:]) == ({"*": 9_000}, ["--", "-c"])
    assert int(settings["model_context_window"]) > 10**7


def test_in_shadow_mode_a_client_keeps_its_own_compaction(launch):
    assert "DISABLE_AUTO_COMPACT" not in launch("claude", shadow=True).env
    assert codex_settings(launch("codex", shadow=True)).keys() == {"openai_base_url"}


def test_each_usual_variable_leads_to_its_own_provider(launch):
    launched = launch("agent", env={"OPENAI_API_BASE": LOCAL})
    routes = {name: routed(launched, url) for name, url in launched.env.items()}

    assert routes["OPENAI_BASE_URL"] == routes["OPENAI_API_BASE"] == LOCAL
    assert routes["ANTHROPIC_BASE_URL"] == "https://api.anthropic.com"
    assert routes["GOOGLE_GEMINI_BASE_URL"] == "https://generativelanguage.googleapis.com"


def test_mini_swe_agent_is_redirected_from_its_configured_base(launch, tmp_path):
    files = {"project/mine.yaml": f"model:\n  model_kwargs:\n    api_base: {LOCAL}\n"}
    launched = launch("mini", "-c", "mine", env={"MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path)}, files=files)
    assert routed(launched, launched.arguments[-1].removeprefix("model.model_kwargs.api_base=")) == LOCAL


def test_opencode_keeps_the_users_plug_ins_and_pi_its_subcommands(launch):
    launched = launch("opencode", env={"OPENCODE_CONFIG_CONTENT": '{"plugin": ["mine"], "model": "m"}'})
    config = json.loads(launched.env["OPENCODE_CONFIG_CONTENT"])

    assert (config["model"], config["plugin"][0], len(config["plugin"])) == ("m", "mine", 2)
    assert launch("pi", "install", "x").arguments == ("install", "x")
