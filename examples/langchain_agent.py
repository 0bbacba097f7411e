"""A LangChain agent reads a long log, page by page. Needs langchain-openai and OPENAI_API_KEY."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from ebbtide.integrations.langchain import EbbtideMiddleware


def read_log(page: int) -> str:
    """Read one page of the build log, from 1 to 40."""
    return "\n".join(f"test {page}.{n} {'FAILED' if (page, n) == (3, 7) else 'passed'}" for n in range(400))


agent = create_agent("openai:gpt-5.6", [read_log], middleware=[EbbtideMiddleware()], checkpointer=InMemorySaver())

question = "Read the whole build log and name the tests that failed."
state = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "build"}})
print(state["messages"][-1].text)
