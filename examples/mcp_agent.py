"""A tool loop whose tools come from an MCP server. It needs the official `mcp` package.

python mcp_agent.py anthropic/claude-sonnet-5-6 "What is in my notes?" python my_server.py
"""

import base64
import sys
from typing import Any

import anyio
import mcp

import deltaic
from deltaic.terminal import plain


def as_part(block: mcp.types.ContentBlock) -> deltaic.Text | deltaic.Image:
    match block:
        case mcp.types.TextContent():
            return deltaic.Text(block.text)
        case mcp.types.ImageContent():
            return deltaic.Image(data=base64.b64decode(block.data), media_type=block.mime_type)
    return deltaic.Text(block.model_dump_json())


def as_tool(server: mcp.Client, listed: mcp.types.Tool) -> deltaic.Tool:
    async def call(**arguments: Any) -> list[deltaic.Text | deltaic.Image]:
        result = await server.call_tool(listed.name, arguments)
        parts = [as_part(block) for block in result.content]
        if result.is_error:
            raise RuntimeError(deltaic.Message.user(*parts).text)
        return parts

    return deltaic.Tool(listed.name, listed.description or "", listed.input_schema, call)


async def main(model: str, prompt: str, command: str, *arguments: str) -> None:
    launch = mcp.StdioServerParameters(command=command, args=list(arguments))
    async with mcp.Client(launch) as server, deltaic.AsyncClient() as client:
        pages = [await server.list_tools()]
        while pages[-1].next_cursor:
            pages.append(await server.list_tools(cursor=pages[-1].next_cursor))
        tools = [as_tool(server, listed) for page in pages for listed in page.tools]
        response = await client.run(model, prompt, tools=tools).result()
    print(plain(response.message.text))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
