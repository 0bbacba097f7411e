"""An agent of the OpenAI Agents SDK reads a long log, page by page. Needs OPENAI_API_KEY."""

from agents import Agent, Runner, function_tool

from ebbtide.integrations.openai_agents import with_compaction


@function_tool
def read_log(page: int) -> str:
    """Read one page of the build log, from 1 to 40."""
    return "\n".join(f"test {page}.{n} {'FAILED' if (page, n) == (3, 7) else 'passed'}" for n in range(400))


agent = Agent("Build doctor", model="gpt-5.6", tools=[read_log])

question = "Read the whole build log and name the tests that failed."
print(Runner.run_sync(agent, question, run_config=with_compaction(agent), max_turns=100).final_output)
