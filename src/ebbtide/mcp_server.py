"""ebbtide's tools over MCP, on standard input and output."""

import asyncio
from importlib.metadata import version

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ebbtide.tools import Tools

# None of the tools changes anything outside the conversation, so a client need not ask before it runs one.
_HARMLESS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


async def serve(tools: Tools) -> None:
    """Answer one client until it closes the input."""

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=description, input_schema=schema, annotations=_HARMLESS)
                for name, description, schema in tools.specs
            ]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text, failed = await asyncio.to_thread(tools.attempt, call.name, call.arguments)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    server = Server("ebbtide", version=version("ebbtide"), on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
