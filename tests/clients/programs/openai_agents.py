"""A tool loop in openai-agents: python openai_agents.py DOOR BASE_URL MODEL"""

import asyncio
import os
import sys
from pathlib import Path

import agents
from openai import AsyncOpenAI

MODELS = {"responses": agents.OpenAIResponsesModel, "chat": agents.OpenAIChatCompletionsModel}


@agents.function_tool
def write_note(text: str) -> str:
    """Write the note."""
    Path("note.txt").write_text(text)
    return "Written."


async def main(door, base_url, model):
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=base_url, api_key=os.environ["GATEWAY_KEY"], max_retries=0)
    agent = agents.Agent(name="writer", model=MODELS[door](model, client), tools=[write_note])
    result = agents.Runner.run_streamed(agent, "Write the note.", max_turns=3)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
