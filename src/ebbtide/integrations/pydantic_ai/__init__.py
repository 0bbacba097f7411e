"""Pydantic AI agents: `Agent(model, capabilities=[Ebbtide()])`."""

from ebbtide.integrations.extras import needs

with needs("pydantic-ai"):
    from ebbtide.integrations.pydantic_ai.capability import Ebbtide

__all__ = ["Ebbtide"]
