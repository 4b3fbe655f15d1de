"""The official Python SDK as the gateway's host. Usage: sdk_host.py MCPX URL TOKEN"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, TextContent


async def accept(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "Ada"})


async def call(client: Client, tool: str) -> str:
    block = (await client.call_tool("mcpx_call", {"tool": tool})).content[0]
    assert isinstance(block, TextContent)
    return block.text


async def main(command: str, url: str, token: str) -> None:
    http = httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=None)
    transports = {
        "stdio": stdio_client(StdioServerParameters(command=command, args=["serve"], env=dict(os.environ))),
        "http": streamable_http_client(url, http_client=http),
    }
    for name, transport in transports.items():
        async with Client(transport, elicitation_callback=accept) as client:
            tools = (await client.list_tools()).tools
            answers = json.loads((await call(client, "it.test_streaming_elicitation")).removeprefix("state-ok"))
            print(
                name, len(tools), await call(client, "it.test_simple_text"), answers[0]["user_name"]["content"]["name"]
            )


asyncio.run(main(*sys.argv[1:]))
