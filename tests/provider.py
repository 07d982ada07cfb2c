"""A scripted model provider on loopback. It speaks the OpenAI and the Anthropic shape, and streams.

    with Provider("first", Reply(tools=[("id", "echo", {"text": "x"})]), Raw(503)) as provider:
        provider.client("openai").complete("model", "prompt")
        provider.requests[0].body

The script is used in order and its last item repeats. An item is a text, a `Reply`, a `Raw`, or a
function from the `Request` to one of those. With `account=Account(...)` it also has limits, a
prompt cache and a bill, and reports the tokens that it really counted.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from runtime_support.clients.anthropic import AnthropicClient
from runtime_support.clients.openai import OpenAIClient
from runtime_support.clients.openai_compat import OpenAICompatClient
from tests.account import CHARACTERS_A_TOKEN, Bill, Refusal

KEY = "sk-test-secret"
USAGE = {"input_tokens": 11, "output_tokens": 7}


@dataclass
class Reply:
    """A model's reply, in whichever shape is asked for. `tools` are `(id, name, arguments)`."""

    text: str = ""
    tools: list = field(default_factory=list)
    stop: str | None = None
    thinking: str | None = None
    cut: bool = False
    """Drop the connection most of the way through the body."""
    seconds: float = 0
    """How long it takes to write. A stream is steady meanwhile, and anything else is silent."""
    model: str = "m"
    bill: Bill = field(
        default_factory=lambda: Bill(USAGE["input_tokens"], output=USAGE["output_tokens"])
    )


@dataclass
class Raw:
    """An HTTP response as given: bytes, or a value to send as JSON. No status means hanging up."""

    status: int | None = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    drip: float = 0
    """Seconds between the bytes of the body."""
    cut: bool = False
    seconds: float = 0
    """The time over which the lines of the body are spread."""


@dataclass
class Request:
    path: str
    headers: object
    body: dict
    port: int
    """The client's end of the connection."""

    @property
    def shape(self):
        path = self.path.partition("?")[0]
        if path.endswith("/responses"):
            return "responses"
        return "openai" if path.endswith("/chat/completions") else "anthropic"

    @property
    def prompt(self):
        return (self.body.get("messages") or self.body["input"])[-1]["content"]


class Sink:
    """A token sink that keeps what it is given."""

    def __init__(self):
        self.pieces = []
        self.withdrawals = 0

    def write(self, text):
        self.pieces.append(text)

    def withdraw(self):
        self.pieces.clear()
        self.withdrawals += 1

    @property
    def text(self):
        return "".join(self.pieces)


def event_stream(*events, cut=False):
    """Server-sent events, each a JSON value or the text of its data."""
    lines = [
        (f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else "")
        + f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        for event in events
    ]
    return Raw(200, "".join(lines).encode(), {"Content-Type": "text/event-stream"}, cut=cut)


def _pieces(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def _openai(reply, stream):
    stop = reply.stop or ("tool_calls" if reply.tools else "stop")
    bill = reply.bill
    usage = {"prompt_tokens": bill.prompt, "completion_tokens": bill.output}
    usage["total_tokens"] = bill.prompt + bill.output
    usage["prompt_tokens_details"] = {"cached_tokens": bill.read}
    common = {"id": "chat", "created": 0, "model": reply.model, "object": "chat.completion"}
    if not stream:
        message = {"role": "assistant", "content": reply.text or None}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        for call_id, name, arguments in reply.tools:
            function = {"name": name, "arguments": "".join(_pieces(arguments))}
            entry = {"id": call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        choices = [{"index": 0, "message": message, "finish_reason": stop}]
        return Raw(200, common | {"choices": choices, "usage": usage}, cut=reply.cut)
    deltas = [{"reasoning_content": piece} for piece in _pieces(reply.thinking or "")]
    deltas += [{"content": piece} for piece in _pieces(reply.text)]
    for index, (call_id, name, arguments) in enumerate(reply.tools):
        entries = [{"id": call_id, "function": {"name": name, "arguments": ""}}]
        entries += [{"function": {"arguments": piece}} for piece in _pieces(arguments)]
        deltas += [{"tool_calls": [{"index": index, **entry}]} for entry in entries]
    common["object"] += ".chunk"
    return event_stream(
        *(common | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        common | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
        common | {"choices": [], "usage": usage},
        "[DONE]",
        cut=reply.cut,
    )


def _anthropic(reply, stream):
    stop = reply.stop or ("tool_use" if reply.tools else "end_turn")
    blocks = []
    if reply.thinking:
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": "signed"})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in reply.tools]
    bill = reply.bill
    usage = {"input_tokens": bill.input, "output_tokens": bill.output}
    usage |= {"cache_creation_input_tokens": bill.written, "cache_read_input_tokens": bill.read}
    message = {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "usage": usage,
    }
    if not stream:
        return Raw(200, message | {"content": blocks, "stop_reason": stop}, cut=reply.cut)
    opening = message | {"content": [], "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        names = [name for name in ("thinking", "signature", "text", "input") if name in block]
        empty = block | {name: {} if name == "input" else "" for name in names}
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        for name in names:
            kind, key = ("input_json", "partial_json") if name == "input" else (name, name)
            for piece in _pieces(block[name]):
                delta = {"type": f"{kind}_delta", key: piece}
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": bill.output}
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
    return event_stream(*events, {"type": "message_stop"}, cut=reply.cut)


def _responses(reply, stream):
    items, bill = [], reply.bill
    if reply.thinking:
        sealed = {"summary": [], "encrypted_content": reply.thinking}
        items.append({"type": "reasoning", "id": "rs_1", **sealed})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        said = {"role": "assistant", "status": "completed", "content": content}
        items.append({"type": "message", "id": "msg_1", **said})
    for call_id, name, arguments in reply.tools:
        call = {"call_id": call_id, "name": name, "arguments": "".join(_pieces(arguments))}
        items.append({"type": "function_call", "id": f"fc_{len(items)}", **call})
    status = "incomplete" if reply.stop else "completed"
    response = {
        "id": "resp",
        "object": "response",
        "created_at": 0,
        "model": reply.model,
        "status": status,
    }
    response |= {"output": items, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    response |= {"error": None, "incomplete_details": reply.stop and {"reason": reply.stop}}
    response["usage"] = {
        "input_tokens": bill.prompt,
        "input_tokens_details": {"cached_tokens": bill.read, "cache_write_tokens": bill.written},
        "output_tokens": bill.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": bill.prompt + bill.output,
    }
    if not stream:
        return Raw(200, response, cut=reply.cut)
    events = []
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        for piece in _pieces(reply.text if item["type"] == "message" else ""):
            events.append({"type": "response.output_text.delta", "delta": piece, **place})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{status}", "response": response})
    numbered = (event | {"sequence_number": number} for number, event in enumerate(events))
    return event_stream(*numbered, cut=reply.cut)


_SHAPES = {"openai": _openai, "responses": _responses, "anthropic": _anthropic}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        raw = self.server.answer(Request(self.path, self.headers, body, self.client_address[1]))
        self.close_connection |= raw.cut or raw.status is None
        if raw.status is None:
            return
        data = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        self.send_response(raw.status)
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (usual | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        data = data[: len(data) * 2 // 3] if raw.cut else data
        pieces = data.splitlines(keepends=True) if raw.seconds else [data]
        for piece in [data[at : at + 1] for at in range(len(data))] if raw.drip else pieces:
            self.wfile.write(piece)
            time.sleep(raw.drip or raw.cut * 0.02 or raw.seconds / len(pieces))

    def log_message(self, *arguments):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, *script, account=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script)
        self.account = account
        self.requests = []
        self.anthropic_url = f"http://127.0.0.1:{self.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def client(self, shape, **options):
        """A client of the shape "openai", "responses" or "anthropic", aimed at this provider."""
        if shape != "anthropic":
            kind = OpenAICompatClient if shape == "openai" else OpenAIClient
            return kind(**{"base_url": self.openai_url, "api_key": KEY} | options)
        return AnthropicClient(**{"base_url": self.anthropic_url, "api_key": KEY} | options)

    def answer(self, request):
        bill, headers = None, {}
        if self.account:
            try:
                bill, headers = self.account.serve(request)
            except Refusal as refusal:
                return Raw(refusal.status, refusal.body, refusal.headers)
        with self._lock:
            self.requests.append(request)
            item = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        item = item(request) if callable(item) else item
        item = Reply(item) if isinstance(item, str) else item
        if isinstance(item, Raw):
            return item
        if bill:
            bill.output = len(item.text + json.dumps(item.tools)) // CHARACTERS_A_TOKEN + 1
            item = replace(item, bill=bill)
        stream = request.body.get("stream", False)
        raw = _SHAPES[request.shape](item, stream)
        if not stream:
            time.sleep(item.seconds)
        return replace(raw, headers=raw.headers | headers, seconds=item.seconds * stream)
