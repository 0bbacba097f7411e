"""A Pydantic AI agent reads a long log, page by page. Needs the anthropic package and ANTHROPIC_API_KEY."""

from pydantic_ai import Agent

from ebbtide.integrations.pydantic_ai import Ebbtide


def read_log(page: int) -> str:
    """Read one page of the build log, from 1 to 40."""
    return "\n".join(f"test {page}.{n} {'FAILED' if (page, n) == (3, 7) else 'passed'}" for n in range(400))


agent = Agent("anthropic:claude-sonnet-5-6", tools=[read_log], capabilities=[Ebbtide()])

print(agent.run_sync("Read the whole build log and name the tests that failed.").output)
