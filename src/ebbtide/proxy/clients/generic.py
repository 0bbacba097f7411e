"""Any program that reads the usual base-URL variables."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dotenv import dotenv_values

from ebbtide.proxy.clients.base import Invocation, Launch, load, unconfirmed
from ebbtide.proxy.routes import Named, checked


@dataclass(frozen=True)
class Variable:
    default: str | None
    """Where programs go when it is not set; None if we must leave it unset too."""
    falls_back_to: str | None = None


VARIABLES = {
    "ANTHROPIC_BASE_URL": Variable("https://api.anthropic.com", "ANTHROPIC_API_BASE"),
    "ANTHROPIC_API_BASE": Variable(None),
    "OPENAI_BASE_URL": Variable("https://api.openai.com/v1", "OPENAI_API_BASE"),
    "OPENAI_API_BASE": Variable(None),
    "GOOGLE_GEMINI_BASE_URL": Variable("https://generativelanguage.googleapis.com"),
    "GEMINI_API_BASE": Variable("https://generativelanguage.googleapis.com/v1beta"),
    "OPENROUTER_API_BASE": Variable("https://openrouter.ai/api/v1"),
    "DEEPSEEK_API_BASE": Variable("https://api.deepseek.com/beta"),
    "HOSTED_VLLM_API_BASE": Variable(None),
    "LM_STUDIO_API_BASE": Variable(None),
}


def parse_dotenv(text: str) -> dict[str, Any]:
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def upstreams(env: Mapping[str, str], override: str | None) -> dict[str, str]:
    """Each variable is a route of its own, so that a key goes only to the provider that it was meant for."""
    found = {
        name: env.get(name) or env.get(variable.falls_back_to or name) or variable.default
        for name, variable in VARIABLES.items()
    }
    return {name: override or checked(url, name) for name, url in found.items() if url}


def redirected(invocation: Invocation, bases: Mapping[str, str]) -> dict[str, str]:
    return {name: invocation.url(name) for name in bases if name in VARIABLES}


def launch(invocation: Invocation) -> Launch:
    dotenv = invocation.cwd / ".env"
    for name in load(dotenv, parse_dotenv).keys() & VARIABLES.keys():
        if not invocation.upstream and not invocation.env.get(name):
            raise unconfirmed(dotenv, name)
    bases = upstreams(invocation.env, invocation.upstream)
    return Launch(Named(bases), invocation.arguments, redirected(invocation, bases))
