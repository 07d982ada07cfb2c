"""A contender's process: start runs all at once, with default settings, and print how many fail.

Usage: limited_runs.py CONTENDER BASE_URL RUNS
"""

import asyncio
import os
import sys

import workloads as w


def ours(url):
    import runtime_support as rt
    from threadlang import compile_source

    module = {"__name__": "__limited__"}
    exec(compile_source(w.chain_source(1)), module)
    client = rt.OpenAICompatClient(base_url=url, api_key="none")
    return lambda text: module["arun"]({"text": text}, llm_client=client)


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))).run


def baml(url):
    os.environ["BAML_LOG"] = "off"
    from baml_py import BamlRuntime

    source = f"""
    client<llm> Simulated {{
      provider openai-generic
      options {{
        base_url "{url}"
        model "m"
        api_key "none"
      }}
    }}
    function Continue(text: string) -> string {{
      client Simulated
      prompt #"Continue: {{{{ text }}}}"#
    }}"""
    runtime = BamlRuntime.from_files("baml_src", {"main.baml": source}, {})

    async def run(text):
        context = runtime.create_context_manager()
        arguments = "Continue", {"text": text}, context, None, None, [], {}, {}
        if not (await runtime.call_function(*arguments)).is_ok():
            raise RuntimeError("the call failed")

    return run


async def main(contender, url, runs):
    run = globals()[contender](url)
    texts = ("word " * (20 + 37 * number % 360) for number in range(int(runs)))
    results = await asyncio.gather(*map(run, texts), return_exceptions=True)
    print(sum(isinstance(result, Exception) for result in results), flush=True)
    os._exit(0)  # BAML's threads may crash a Python that is shutting down.


asyncio.run(main(*sys.argv[1:]))
