"""The Anthropic SDK's tool runner reads a long log, page by page. Needs ANTHROPIC_API_KEY."""

import anthropic

from ebbtide.integrations.anthropic import with_compaction


@anthropic.beta_tool
def read_log(page: int) -> str:
    """Read one page of the build log, from 1 to 40."""
    return "\n".join(f"test {page}.{n} {'FAILED' if (page, n) == (3, 7) else 'passed'}" for n in range(400))


client = with_compaction(anthropic.Anthropic())

runner = client.beta.messages.tool_runner(
    model="claude-sonnet-5-6",
    max_tokens=2_048,
    cache_control={"type": "ephemeral"},
    tools=[read_log],
    messages=[{"role": "user", "content": "Read the whole build log and name the tests that failed."}],
)
print("".join(block.text for block in runner.until_done().content if block.type == "text"))
