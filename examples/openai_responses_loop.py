"""A tool loop on the OpenAI SDK reads a long log, page by page. Needs OPENAI_API_KEY."""

import json

import openai

from ebbtide import Compactor, Tools
from ebbtide.integrations.openai import with_compaction


def read_log(page: int) -> str:
    """Read one page of the build log, from 1 to 40."""
    return "\n".join(f"test {page}.{n} {'FAILED' if (page, n) == (3, 7) else 'passed'}" for n in range(400))


compactor = Compactor()
client = with_compaction(openai.OpenAI(), compactor)
way_back = Tools(compactor, "responses", only=("recall", "search"))

schema = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
reader = {"type": "function", "name": "read_log", "description": read_log.__doc__, "parameters": schema}
history = [{"role": "user", "content": "Read the whole build log and name the tests that failed."}]
while True:
    response = client.responses.create(model="gpt-5.6", input=history, tools=[reader, *way_back.definitions])
    history += response.output
    calls = [item for item in response.output if item.type == "function_call"]
    if not calls:
        break
    for call in calls:
        ours = call.name in way_back.names
        output = way_back.run(call.name, call.arguments) if ours else read_log(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
print(response.output_text)
