"""The CPU time of a typed reply of 200 records: ours, and pydantic's and pydantic-ai's."""

import importlib
import time
from typing import Literal

import workloads as w


def cpu(run):
    assert len(run().lines) == w.RECORDS
    return w.best(run, clock=time.process_time)


def ours(url=None):
    import runtime_support as rt

    if url is None:
        client = rt.ScriptedClient({"read": w.TYPED_REPLY})
    else:
        client = rt.OpenAICompatClient(base_url=url, api_key="none")
    run = importlib.import_module("typed_flow").run
    return cpu(lambda: run({}, llm_client=client).output)


def invoice_model():
    from pydantic import BaseModel

    class Line(BaseModel):
        item: str
        count: int
        price: float
        kind: Literal["goods", "tax"]
        tags: list[str]
        note: str | None

    class Invoice(BaseModel):
        lines: list[Line]

    return Invoice


def pydantic():
    model = invoice_model()
    return cpu(lambda: model.model_validate_json(w.TYPED_REPLY))


def pydantic_ai(url):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, output_type=NativeOutput(invoice_model()))
    return cpu(lambda: agent.run_sync("Read the invoice.").output)


if __name__ == "__main__":
    w.report(globals())
