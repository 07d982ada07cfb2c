"""The CPU time of a typed reply that is streamed with partial values: ours, and pydantic-ai's.

As a script it is one contender, or the provider, which streams over loopback with no delay.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time

import workloads as w

TOKEN, BURST = 4, 80
"""Characters in each event, from a provider that sends every token and from one that groups."""


def reply(records):
    return json.dumps({"lines": w.LINES * (records // w.RECORDS)})


def provider():
    from aiohttp import web

    def event(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        about = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return f"data: {json.dumps({**about, 'choices': [choice]})}\n\n"

    async def complete(request):
        await request.read()
        text, size = reply(int(request.match_info["records"])), int(request.match_info["piece"])
        events = [event({"content": text[at : at + size]}) for at in range(0, len(text), size)]
        body = "".join([*events, event({}, "stop"), "data: [DONE]\n\n"])
        return web.Response(text=body, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/{records}/{piece}/chat/completions", complete)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, access_log=None, print=None)


def report(count_partials):
    with asyncio.Runner() as runner:
        partials = runner.run(count_partials())
        seconds = w.best(lambda: runner.run(count_partials()), 0.3, 1, time.process_time)
    print(json.dumps({"partial values": partials, "CPU ms": seconds * 1000}))


def ours(url, records):
    import runtime_support as rt
    from threadlang import compile_source

    module = type(sys)("typed_flow")
    sys.modules[module.__name__] = module
    exec(compile_source(w.TYPED_SOURCE), vars(module))
    client = rt.OpenAICompatClient(base_url=url, api_key="none")

    async def count_partials():
        count = 0
        async for event in module.astream({}, llm_client=client, partial=True):
            count += isinstance(event, rt.Partial)
        assert len(event.output.lines) == int(records)
        return count

    report(count_partials)


def pydantic_ai(url, records):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from typed_reply import invoice_model

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, output_type=NativeOutput(invoice_model()))

    async def count_partials():
        count = 0
        async with agent.run_stream("Read the invoice.") as run:
            async for _ in run.stream_output(debounce_by=None):
                count += 1
            assert len((await run.get_output()).lines) == int(records)
        return count

    report(count_partials)


def measure(peers_python):
    rows = []
    with subprocess.Popen([sys.executable, __file__, "provider"], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            for python, who, records, piece in [
                (peers_python, "pydantic_ai", w.RECORDS, TOKEN),
                (sys.executable, "ours", w.RECORDS, TOKEN),
                (peers_python, "pydantic_ai", w.RECORDS, BURST),
                (sys.executable, "ours", w.RECORDS, BURST),
                (sys.executable, "ours", w.RECORDS * 10, BURST),
            ]:
                url = f"http://127.0.0.1:{port}/{records}/{piece}"
                found = json.loads(
                    subprocess.check_output([python, __file__, who, url, str(records)])
                )
                rows.append({"Who": who, "Records": records, "Characters an event": piece, **found})
        finally:
            server.terminate()
    return rows


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
