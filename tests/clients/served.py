"""Drives `host serve` with the official OpenAI and MCP clients. Usage: served.py URL TOKEN"""

import asyncio
import sys

import httpx2
import openai
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

URL, TOKEN = sys.argv[1:]


def check_openai():
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key=TOKEN)
    assert [model.id for model in client.models.list()] == ["default"]

    def ask(text, model="default", **options):
        earlier = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
        messages = [*earlier, {"role": "user", "content": text}]
        return client.chat.completions.create(model=model, messages=messages, temperature=0, **options)

    whole = ask("你好")
    assert whole.choices[0].message.content == "you said 你好" and whole.usage.total_tokens > 0

    *chunks, last = ask("nap", stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "the tool gave rested", chunks
    assert chunks[-1].choices[0].finish_reason == "stop" and last.usage.total_tokens > 0

    with pytest.raises(openai.NotFoundError):
        ask("hi", model="gpt")
    with pytest.raises(openai.APIError, match="failed"):
        list(ask("fail", stream=True))


async def check_mcp(mode):
    async def approve(*_):
        return ElicitResult(action="accept", content={})

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
        transport = streamable_http_client(f"{URL}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=approve) as client:
            assert "probe_count" in [tool.name for tool in (await client.list_tools()).tools]
            assert (await client.call_tool("probe_count", {})).structured_content == {"result": 1}
            appended = await client.call_tool("probe_append", {"path": "/data/out", "text": "approved"})
            # The earlier protocol asks over a session, which the server does not keep.
            assert appended.is_error == (mode == "legacy"), appended


check_openai()
for protocol in ("2026-07-28", "legacy"):
    asyncio.run(check_mcp(protocol))
print("all checked")
