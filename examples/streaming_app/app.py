"""A support chat whose typed reply fills in as it arrives, sent as one JSON object a line.

pip install fastapi
python app.py            # needs ANTHROPIC_API_KEY; --dry-run makes the replies up
"""

import argparse
import asyncio
import json
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import chat_flow
import uvicorn
from fastapi import Body, FastAPI
from fastapi.responses import FileResponse, StreamingResponse

import runtime_support as rt

Customer = Literal["ann", "ben"]
ORDERS: dict[Customer, str] = {
    "ann": "A-17, a desk lamp: shipped on Monday, and now in Oslo.",
    "ben": "B-42, two chairs: being packed, and due on Friday.",
}
MOST_CHATS = 1000


@dataclass
class Tools:
    """One customer's tools. The model has no way to name another customer."""

    customer: Customer

    def my_orders(self) -> str:
        return ORDERS[self.customer]


def create_app(client: rt.ModelClient) -> FastAPI:
    app = FastAPI()
    # Histories stay here, so that a browser can neither read nor forge what the tools said.
    chats: OrderedDict[tuple[Customer, UUID], list[rt.Message]] = OrderedDict()

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.post("/chat")
    async def chat(
        customer: Annotated[Customer, Body()],  # A real shop takes this from its sign-in.
        chat_id: Annotated[UUID, Body()],
        text: Annotated[str, Body(max_length=2000, pattern=r"\S")],
    ) -> StreamingResponse:
        past = chats.setdefault((customer, chat_id), [])
        chats.move_to_end((customer, chat_id))
        if len(chats) > MOST_CHATS:
            chats.popitem(last=False)
        lines = take_turn(past, text, client, Tools(customer))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    return app


async def take_turn(
    past: list[rt.Message], text: str, client: rt.ModelClient, tools: Tools
) -> AsyncIterator[str]:
    """What the page shows of one turn. Only a turn that finishes is added to `past`.

    When the browser goes away the server ends this loop, and that cancels the run.
    """
    run = chat_flow.astream(
        {"past": past, "text": text}, llm_client=client, tools=tools, partial=True
    )
    try:
        async with aclosing(run) as events:
            async for event in events:
                match event:
                    case rt.Partial():
                        yield line(type="partial", reply=event.value)
                    case rt.Withdrawn():
                        yield line(type="withdrawn")
                    case rt.TraceEvent(phase="contract"):
                        yield line(type="rejected")
                    case rt.Result():
                        past[:] = event.output.messages
                        yield line(type="result", reply=asdict(event.output.reply))
    except rt.WorkflowError as error:
        yield line(type="error", text=str(error))  # It holds no key and no prompt.


def line(**message: object) -> str:
    return json.dumps(message) + "\n"


class TypingDryRun(rt.DryRunClient):
    """Makes up a reply from what the tool said, and writes it at about a model's pace."""

    async def arespond(self, request: rt.ModelRequest) -> rt.AgentTurn:
        turn = self.respond(request)
        if request.messages and request.stream and not turn.tool_calls:
            found = request.messages[-1]["content"]
            answer = f"[dry-run] No model was asked. The lookup found this: {found}"
            turn.text = json.dumps({"answer": answer, "suggestions": ["When will it arrive?"]})
            for start in range(0, len(turn.text), 4):
                request.stream.write(turn.text[start : start + 4])
                await asyncio.sleep(0.03)
        return turn


def main() -> None:
    parser = argparse.ArgumentParser(description="A support chat that streams its replies.")
    parser.add_argument("--dry-run", action="store_true", help="make replies up, offline")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for each model call")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    try:
        client = TypingDryRun() if given.dry_run else rt.AnthropicClient(timeout=given.timeout)
    except rt.LLMError as error:
        sys.exit(f"error: {error}; or run with --dry-run for made-up replies")
    uvicorn.run(create_app(client), port=given.port)


if __name__ == "__main__":
    main()
