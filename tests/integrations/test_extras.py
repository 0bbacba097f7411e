import importlib
import subprocess
import sys

import pytest

FRAMEWORKS = {
    "anthropic": ("anthropic", "anthropic"),
    "openai": ("openai", "openai"),
    "langchain": ("langchain.agents.middleware", "langchain"),
    "pydantic_ai": ("pydantic_ai", "pydantic-ai"),
    "openai_agents": ("agents", "openai-agents"),
}


@pytest.mark.parametrize("module", FRAMEWORKS)
def test_a_missing_framework_gives_the_install_command(module, monkeypatch):
    (package, extra), name = FRAMEWORKS[module], f"ebbtide.integrations.{module}"
    for loaded in [loaded for loaded in sys.modules if f"{loaded}.".startswith(f"{name}.")]:
        monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(name)


def test_ebbtide_imports_no_framework_by_itself():
    code = "import sys, ebbtide.integrations.attachment, ebbtide.integrations.sending; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "openai", "langchain", "langchain_core", "pydantic_ai", "agents"} & set(loaded)
