"""Streams the Explain workflow to a browser, as one JSON object a line.

pip install fastapi
python app.py            # needs ANTHROPIC_API_KEY; --dry-run makes the replies up
"""

import json
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import explain_flow
import uvicorn
from fastapi import Body, FastAPI
from fastapi.responses import FileResponse, StreamingResponse

import runtime_support as rt

log = logging.getLogger(__name__)


def create_app(client: rt.LLMClient) -> FastAPI:
    app = FastAPI()

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.post("/explain")
    def explain(topic: Annotated[str, Body(embed=True, max_length=2000)]) -> StreamingResponse:
        return StreamingResponse(lines(topic, client), media_type="application/x-ndjson")

    return app


async def lines(topic: str, client: rt.LLMClient) -> AsyncIterator[str]:
    """The replies and the result. The trace holds the prompts, and stays on the server.

    When the browser goes away the server ends this loop, and that cancels the run.
    """
    try:
        async with aclosing(explain_flow.astream({"topic": topic}, llm_client=client)) as events:
            async for event in events:
                match event:
                    case rt.Delta():
                        yield line(type="delta", site=event.site, text=event.text)
                    case rt.Withdrawn():
                        yield line(type="withdrawn", site=event.site, text=event.text)
                    case rt.Result():
                        yield line(type="result", text=event.output)
    except rt.WorkflowError as error:
        log.error("the run failed: %s", error)
        yield line(type="error", text="The run failed; the server's log says why.")


def line(**message: str) -> str:
    return json.dumps(message) + "\n"


if __name__ == "__main__":
    uvicorn.run(create_app(rt.DryRunClient() if "--dry-run" in sys.argv else rt.AnthropicClient()))
