"""An OpenAI-compatible endpoint on loopback. `/0.02/chat/completions` answers in 0.02 s."""

import asyncio
import json
import socket

import workloads as w
from aiohttp import web

MESSAGE = {"role": "assistant", "content": w.REPLY}
BODY = json.dumps({"choices": [{"index": 0, "finish_reason": "stop", "message": MESSAGE}]}).encode()


async def complete(request):
    await request.read()
    await asyncio.sleep(float(request.match_info["seconds"]))
    return web.Response(body=BODY, content_type="application/json")


app = web.Application()
app.router.add_post("/{seconds}/chat/completions", complete)
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, backlog=1024, access_log=None, print=None)
