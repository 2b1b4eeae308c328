"""Drives `host mcp` with the official Python client, on the newest protocol and on the one before."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


async def check(mode):
    questions, reports = [], []

    async def ask(_, params):
        questions.append(params.message)
        return (
            ElicitResult(action="accept", content={})
            if "approved" in params.message
            else ElicitResult(action="decline")
        )

    async def on_progress(*report):
        reports.append(report)

    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=ask) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["probe_count"].annotations.read_only_hint
        assert tools["probe_write_text"].annotations.idempotent_hint
        assert (await client.call_tool("plain_divide", {"a": 7, "b": 2})).structured_content == {"result": 3}
        assert (await client.call_tool("plain_divide", {"a": 7, "b": 0})).is_error

        await client.call_tool("probe_misbehave", {"how": "nap"}, progress_callback=on_progress)
        assert reports == [(1, 2, "dozing")], reports

        assert (await client.call_tool("probe_append", {"path": "/data/out", "text": "refused"})).is_error
        assert not (await client.call_tool("probe_append", {"path": "/data/out", "text": "approved"})).is_error
        assert len(questions) == 2 and "dirs.data: write" in questions[0], questions

        spinning = asyncio.create_task(client.call_tool("probe_misbehave", {"how": "spin"}))
        await client.call_tool("probe_misbehave", {"how": "nap"})
        spinning.cancel()
        await asyncio.wait([spinning])
        await client.call_tool("probe_misbehave", {"how": "nap"})


for protocol in ("legacy", "2026-07-28"):
    asyncio.run(check(protocol))
print("all checked")
