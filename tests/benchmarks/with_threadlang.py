"""The workloads on ThreadLang: `module` and `interpreter` are ours, and `original` is 0.14.0."""

import importlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import workloads as w

INPUTS = {"text": "start"}
ENGINE = sys.argv.pop(1)
library = importlib.import_module("runtime_support" if ENGINE == "module" else "threadlang")


def runner(name, verb="run"):
    if ENGINE == "module":
        return getattr(importlib.import_module(f"{name}_flow"), verb)
    return partial(getattr(library, f"{verb}_program"), library.parse_program(w.SOURCES[name]))


def instant():
    """A client that answers at once, in each library's own protocol."""
    if ENGINE == "original":
        return w.Instant()

    class Instant(library.ModelClient):
        def respond(self, request):
            return library.AgentTurn(w.REPLY)

    return Instant()


def chain(name="chain", make_client=instant):
    run, client = runner(name), make_client()
    assert run(INPUTS, llm_client=client).output == w.REPLY
    return w.best(lambda: run(INPUTS, llm_client=client))


def traced():
    run, client = runner("chain"), instant()
    return w.best(lambda: [event.data for event in run(INPUTS, llm_client=client).trace])


def durable():
    client = instant()
    with tempfile.TemporaryDirectory() as folder:
        store = library.RunStore(f"{folder}/runs.db")
        if ENGINE == "module":
            run = runner("chain")
        else:
            run = partial(library.run_durable, library.parse_program(w.SOURCES["chain"]))
        return w.best(lambda: run(INPUTS, store=store, llm_client=client))


def fan_in(url):
    run, client = runner("fan_in"), library.OpenAICompatClient(base_url=url, api_key="none")
    return w.best(lambda: run(INPUTS, llm_client=client))


def http(url):
    client = library.OpenAICompatClient(base_url=url, api_key="none")
    if ENGINE == "original":
        run = partial(runner("http"), llm_client=client)
        with ThreadPoolExecutor(w.HTTP_AT_ONCE) as threads:
            return w.best(lambda: [*threads.map(run, [INPUTS] * w.HTTP_RUNS)])
    arun = runner("http", "arun")

    async def one():
        return (await arun(INPUTS, llm_client=client)).output

    return w.best_of_many_async(one)


w.report(
    {"plain": partial(chain, "chain", w.Instant), "matches": partial(chain, "matches"), **globals()}
)
