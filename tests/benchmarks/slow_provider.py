"""An OpenAI-compatible endpoint on loopback. `/0.02/chat/completions` answers in 0.02 s."""

import asyncio
import json
import socket

import workloads as w
from aiohttp import web


def completion(text):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": text},
    }
    about = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return json.dumps({**about, "choices": [choice]}).encode()


BODY, TYPED_BODY = completion(w.REPLY), completion(w.TYPED_REPLY)


async def complete(request):
    body = TYPED_BODY if b"response_format" in await request.read() else BODY
    await asyncio.sleep(float(request.match_info["seconds"]))
    return web.Response(body=body, content_type="application/json")


app = web.Application()
app.router.add_post("/{seconds}/chat/completions", complete)
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, backlog=1024, access_log=None, print=None)
