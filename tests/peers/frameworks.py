"""Runs a job on another agent framework, with its default settings, and prints what that cost.

Usage: frameworks.py PEER JOB, where JOB is the JSON that tests/speed/contender.rs describes.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OPENAI_API_KEY="mock",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)

import httpx  # noqa: E402
from openai import AsyncOpenAI  # noqa: E402

PEER, JOB = sys.argv[1], json.loads(sys.argv[2])
INSTRUCTIONS = "Use the tools to find out what you need, and answer from what they return."
MOST_STEPS = 1000
WEB = httpx.AsyncClient(timeout=None, trust_env=False, limits=httpx.Limits(max_connections=None))


async def echo(text: str) -> str:
    """Returns the text."""
    return text


async def get(url: str) -> str:
    """Gets a page."""
    return (await WEB.get(url)).raise_for_status().text


async def read_text(path: str) -> str:
    """Reads a file."""
    return Path(path.lstrip("/")).read_text()


def numbered(number):
    async def tool(path: str) -> str:
        return await read_text(path)

    tool.__name__, tool.__doc__ = f"t{number}_read_text", "Reads a file."
    return tool


# Each of these gives a function that begins a session, which gives a function that takes one turn.


def plain(tools):
    client, by_name = AsyncOpenAI(base_url=JOB["url"]), {tool.__name__: tool for tool in tools}

    def offer(tool):
        (name,) = set(tool.__annotations__) - {"return"}
        schema = {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
        return {
            "type": "function",
            "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema},
        }

    def begin():
        messages = [{"role": "system", "content": INSTRUCTIONS}]

        async def turn(text):
            messages.append({"role": "user", "content": text})
            while True:
                reply = await client.chat.completions.create(
                    model="mock", messages=messages, tools=list(map(offer, tools))
                )
                message = reply.choices[0].message
                messages.append(message.model_dump(exclude_none=True))
                if not message.tool_calls:
                    return message.content
                for call in message.tool_calls:
                    result = await by_name[call.function.name](**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

        return turn

    return begin


def langgraph(tools):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="mock", base_url=JOB["url"])
    agent = create_agent(model, tools, system_prompt=INSTRUCTIONS, checkpointer=JOB.get("checkpointer"))

    async def turn(text):
        config = {"recursion_limit": 2 * MOST_STEPS, "configurable": {"thread_id": os.urandom(8).hex()}}
        state = await agent.ainvoke({"messages": [("user", text)]}, config)
        return state["messages"][-1].content

    return lambda: turn


def strands(tools, is_harness=False):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    # By default it builds a client for each request, which would count against it.
    model = OpenAIModel(client=AsyncOpenAI(base_url=JOB["url"]), model_id="mock")
    shared = {"model": model, "tools": list(map(tool, tools)), "callback_handler": None}

    def begin():
        if is_harness:
            from strands_harness import create_harness

            offline = {"web_fetch": False, "web_search": False}
            agent = create_harness(
                instructions=INSTRUCTIONS, session=False, caching=False, builtin_tools=offline, **shared
            )
        else:
            agent = Agent(system_prompt=INSTRUCTIONS, **shared)

        async def turn(text):
            return str(await agent.invoke_async(text)).strip()

        return turn

    return begin


def openai_agents(tools):
    import agents

    model = agents.OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=JOB["url"]))
    agent = agents.Agent(name="a", instructions=INSTRUCTIONS, model=model, tools=list(map(agents.function_tool, tools)))

    async def turn(text):
        return (await agents.Runner.run(agent, text, max_turns=MOST_STEPS)).final_output

    return lambda: turn


def pydantic_ai(tools):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(
        OpenAIChatModel("mock", provider=OpenAIProvider(base_url=JOB["url"])), instructions=INSTRUCTIONS, tools=tools
    )

    async def turn(text):
        return (await agent.run(text, usage_limits=UsageLimits(request_limit=MOST_STEPS))).output

    return lambda: turn


PEERS = {
    "plain loop": plain,
    "LangGraph": langgraph,
    "Strands Agents": strands,
    "Strands Harness": lambda tools: strands(tools, is_harness=True),
    "OpenAI Agents": openai_agents,
    "Pydantic AI": pydantic_ai,
}


async def with_checkpoints():
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    async with AsyncPostgresSaver.from_conn_string(JOB["postgres"]) as JOB["checkpointer"]:
        await JOB["checkpointer"].setup()
        await main()


async def main():
    tools = [globals()[JOB["tool"]], *map(numbered, range(JOB["more_tools"]))]
    begin = PEERS[PEER](tools)

    async def session(number):
        turn = begin()
        for text in JOB["turns"]:
            answer = await turn(text.replace("{session}", str(number)))
        return answer

    async def is_done(number):
        try:
            return await asyncio.wait_for(session(number), JOB["patience"]) == "done"
        except Exception as error:
            print(f"{PEER}: {error!r}"[:200], file=sys.stderr)
            return False

    for number in range(JOB["rounds"]):
        before, first = time.process_time(), number * JOB["sessions"]
        done = await asyncio.gather(*map(is_done, range(first, first + JOB["sessions"])))
        print(json.dumps({"cpu": time.process_time() - before, "done": sum(done)}), flush=True)


asyncio.run(with_checkpoints() if JOB["postgres"] else main())
