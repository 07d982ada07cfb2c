"""A contender's process: do one kind of work on a document of 19,000 tokens.

Usage: cached_runs.py CONTENDER WORK BASE_URL
"""

import asyncio
import sys

MODEL = "claude-haiku-4-5"
DOCUMENT = "word " * 15_200
QUESTIONS = [f"What does section {number} say?" for number in range(24)]
UNRELATED = [f"{number} {DOCUMENT}" for number in range(24)]


def look_up(page: int) -> str:
    """Read a page of the appendix."""
    return f"Page {page}: " + "word " * 40


async def ours(work, url):
    import runtime_support as rt
    from threadlang import arun_program, parse_program

    each = 'parallel for item in inputs.items { step ask { llm "%s" { %s } } }'
    steps = {
        "questions": each % (MODEL, "inputs.document + item"),
        "unrelated": each % (MODEL, "item"),
        "agent": f'step a {{ agent "{MODEL}" {{ tools [look_up] max_iters 15 inputs.document }} }}',
    }[work]
    source = f"""thread Ask {{
      inputs {{ document: string, items: [string] }}
      steps {{ {steps} }}
      emit text {{ "done" }}
    }}"""
    inputs = {"document": DOCUMENT, "items": UNRELATED if work == "unrelated" else QUESTIONS}
    async with rt.AnthropicClient(base_url=url, api_key="none") as client:
        await arun_program(parse_program(source), inputs, llm_client=client, tools=[look_up])


async def pydantic_ai(work, url, **settings):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel(MODEL, provider=AnthropicProvider(base_url=url, api_key="none"))
    instructions = DOCUMENT if work == "questions" else None
    tools = [look_up] if work == "agent" else []
    agent = Agent(model, instructions=instructions, tools=tools, model_settings=settings)
    prompts = {"questions": QUESTIONS, "unrelated": UNRELATED, "agent": [DOCUMENT]}[work]
    places = asyncio.Semaphore(8)  # As many at once as a run of ours has by default.

    async def ask(prompt):
        async with places:
            await agent.run(prompt)

    await asyncio.gather(*map(ask, prompts))


def pydantic_ai_cached(work, url):
    return pydantic_ai(work, url, anthropic_cache_instructions=True, anthropic_cache_messages=True)


asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
