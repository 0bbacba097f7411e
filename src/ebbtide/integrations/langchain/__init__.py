"""LangChain and LangGraph agents: `create_agent(model, tools, middleware=[EbbtideMiddleware()])`."""

from ebbtide.integrations.extras import needs

with needs("langchain"):
    from ebbtide.integrations.langchain.middleware import EbbtideMiddleware

__all__ = ["EbbtideMiddleware"]
