import asyncio
import json

import pytest

from runtime_support.core.calls import AgentTurn, ModelRequest
from runtime_support.core.streaming import Delta
from runtime_support.errors import LLMError
from runtime_support.limits import MAX_REPLY_BYTES
from tests.provider import KEY, USAGE, Raw, Reply, Sink, event_stream
from tests.support import load_module, thread

NUMBERS = {"type": "array", "items": {"type": "integer"}}
RECORD = {
    "type": "object",
    "properties": {"value": {"type": "integer"}},
    "required": ["value"],
    "additionalProperties": False,
}


def completion(usage=None, **message):
    return Raw(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


def refusal(message):
    return Raw(400, {"error": {"message": message}})


def sent_schema(request):
    body = request.body
    holder = body.get("response_format", {}).get("json_schema")
    return (holder or body.get("output_config", {}).get("format", {})).get("schema")


def test_a_call_and_what_it_sends(provider, shape, ask):
    provider.script = [" héllo 😀\n"]
    turn = ask(provider.client(shape), "中文", system="Be brief.", max_tokens=50)
    assert turn == AgentTurn(" héllo 😀\n", (), {"model": "m", **USAGE})
    (request,) = provider.requests
    assert (request.prompt, request.body["max_tokens"]) == ("中文", 50)
    assert request.body.get("system", request.body["messages"][0]["content"]) == "Be brief."
    assert KEY in str(request.headers)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("", ""),
        ("<think>is it a bug?</think>billing", "billing"),
        ("\n<thinking>a</think></thinking>\n<think></think>\n\nbilling ", "billing "),
        ("Use the <think>x</think> tag", "Use the <think>x</think> tag"),
        (" <thin", " <thin"),
        ("ab\ud83d\ude00 \ud83d", "ab😀 \ufffd"),
    ],
)
def test_the_text_of_a_reply(provider, shape, ask, text, reply):
    provider.script = [Reply(text, thinking="hidden")]
    sink = Sink()
    as_sent = text if text.isascii() else reply
    assert ask(provider.client(shape)).text == as_sent
    assert ask(provider.client(shape), stream=sink).text == as_sent
    assert provider.client(shape).complete("m", "hi") == reply
    assert sink.withdrawals == 0


def test_the_trace_has_the_reply_as_sent_and_the_stream_has_no_reasoning(provider, shape):
    provider.script = [sent := "<think>is it a bug?</think>billing"]
    flow = load_module(thread('step a { llm "m" { "p" } }', "text { steps.a.output }"))

    async def events():
        return [each async for each in flow.astream({}, llm_client=provider.client(shape))]

    *heard, result = asyncio.run(events())
    assert result.output == "".join(e.text for e in heard if isinstance(e, Delta)) == "billing"
    assert [e.data["reply"] for e in result.trace if "reply" in e.data] == [sent]


def test_marked_reasoning_is_not_sent_back(provider, shape, ask):
    user = {"role": "user", "content": "hi"}
    said = {"role": "assistant", "text": "<think>Hm.</think>Looking.", "tool_calls": []}
    ask(provider.client(shape), messages=[user, said, user])
    content = provider.requests[0].body["messages"][1]["content"]
    assert content in ("Looking.", [{"type": "text", "text": "Looking."}])


def test_a_prompt_with_a_lone_surrogate_is_sent(provider, shape, ask):
    ask(provider.client(shape), "a\udc80")
    assert provider.requests[0].prompt == {"openai": "a\udc80", "anthropic": "a\ufffd"}[shape]


@pytest.mark.parametrize(
    ("shape", "reply", "cause"),
    [
        ("openai", Reply("hal", stop="length"), r"truncated at max_tokens \(16384\)"),
        ("openai", Reply("hal", stop="content_filter"), "content filter"),
        ("openai", Reply("<think>hm"), "stopped while reasoning"),
        ("anthropic", Reply("hal", stop="max_tokens"), r"truncated at max_tokens \(16384\)"),
        ("anthropic", Reply(stop="refusal"), "refused"),
        ("anthropic", Reply("hal", stop="model_context_window_exceeded"), "context window"),
        ("anthropic", Reply(tools=[("1", "t", {})], stop="schema_enforcement_failed"), "schema"),
    ],
)
def test_an_unfinished_reply_fails_with_its_usage(provider, shape, ask, reply, cause):
    provider.script = [reply]
    with pytest.raises(LLMError, match=cause) as caught:
        ask(provider.client(shape))
    assert (caught.value.usage, len(provider.requests)) == ({"model": "m", **USAGE}, 1)


@pytest.mark.parametrize(
    "raw",
    [
        completion(content=None, refusal="No."),
        completion(content=[{"type": "refusal", "refusal": "No."}]),
        event_stream({"choices": [{"delta": {"refusal": "No."}}]}, "[DONE]"),
    ],
)
def test_an_openai_refusal(provider, ask, raw):
    provider.script = [raw]
    with pytest.raises(LLMError, match="refused"):
        ask(provider.client("openai"))


def test_parts_are_joined_and_cache_counts_kept(provider, shape, ask):
    parts = [{"type": "text", "text": "a"}, {"type": "thinking"}, {"type": "text", "text": "b"}]
    cached = {"cache_read_input_tokens": 5, "cache_creation_input_tokens": 3}
    details = {"cached_tokens": 5, "cache_write_tokens": 3}
    provider.script = [
        completion({"prompt_tokens_details": details}, content=parts)
        if shape == "openai"
        else Raw(200, {"content": parts, "stop_reason": "stop_sequence", "usage": cached})
    ]
    assert ask(provider.client(shape)) == AgentTurn("ab", (), {"model": "m", **cached})


def test_a_paused_turn_goes_on(provider, ask):
    provider.script = [Reply("one ", stop="pause_turn"), "two"]
    turn = ask(provider.client("anthropic"))
    assert (turn.text, turn.usage["output_tokens"]) == ("one two", 14)
    assert provider.requests[1].prompt == [{"type": "text", "text": "one "}]
    provider.script = [Reply("and ", stop="pause_turn")]
    with pytest.raises(LLMError, match="paused 9 times"):
        ask(provider.client("anthropic"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([], "not an object"),
        (b'{"choices": [{"mess', "cut off"),
        (b"<html>", "not JSON"),
        (b"", "empty"),
        (b"[" * 100_000, "not JSON"),
        ({"choices": [], "content": None}, "no well-formed message"),
        ({"choices": [{"message": {"content": 3}}], "content": [3]}, "no well-formed message"),
        (b" " * (MAX_REPLY_BYTES + 1), "limit of 8 MiB"),
    ],
    ids=range(8),
)
def test_a_malformed_body_names_its_cause(provider, shape, ask, body, cause):
    provider.script = [Raw(200, body)]
    with pytest.raises(LLMError, match=cause):
        ask(provider.client(shape))


def test_a_stream_is_limited_by_its_content_and_not_its_framing(provider):
    client, half = provider.client("openai"), "x" * (MAX_REPLY_BYTES // 2)
    padded = {"id": half, "choices": [{"delta": {"content": "a"}}]}
    provider.script = [
        event_stream(*[padded] * 3, "[DONE]"),
        event_stream(*[{"choices": [{"delta": {"content": half}}]}] * 3, "[DONE]"),
    ]
    assert client.respond(ModelRequest("m", stream=Sink())).text == "aaa"
    with pytest.raises(LLMError, match="limit of 8 MiB"):
        client.respond(ModelRequest("m", stream=Sink()))


def test_a_stream_may_come_a_byte_at_a_time_with_crlf_and_comments(provider, ask):
    body = ': hi\r\n\r\ndata:{"choices":\r\ndata: [{"delta":{"content":"é"}}]}\r\n\r\ndata: [DONE]'
    provider.script = [Raw(200, body.encode(), {"Content-Type": "text/event-stream"}, drip=1e-4)]
    assert ask(provider.client("openai")).text == "é"


def test_an_error_in_the_sink_is_the_callers_own(provider, shape, ask):
    class Closed(Sink):
        def write(self, text):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        ask(provider.client(shape), stream=Closed())
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("returns", "root", "text", "shown"),
    [
        ("R", "value", '{"value": 1}', '{"value":1}'),
        ("[int]", "value", '{"value": [1]}', "[1]"),
        ("[int]", "value", "[1]", "[1]"),
        ("R?", "value_", '{"value": 1}', '{"value":1}'),
        ("R?", "value_", '{"value_": null}', ""),
    ],
)
def test_the_prompt_and_the_provider_get_one_schema_with_an_object_at_its_root(
    provider, shape, returns, root, text, shown
):
    provider.script = [f'{{"{root}": 1, "{root}": 2}}', text]
    step = f'step a {{ llm "m" {{ "p" returns {returns} }} }}'
    module = load_module(thread(step, "text { steps.a.output }", before="type R { value: int }"))
    assert module.run({}, llm_client=provider.client(shape)).output == shown
    first, _ = provider.requests
    assert sent_schema(first)["required"] == [root]
    assert json.loads(first.prompt.partition("JSON schema: ")[2]) == sent_schema(first)


def test_only_a_closed_schema_is_strict(provider):
    for schema in (RECORD, RECORD | {"required": []}):
        provider.client("openai").respond(ModelRequest("m", schema={"items": schema}))
    formats = [request.body["response_format"] for request in provider.requests]
    assert [sent["json_schema"]["strict"] for sent in formats] == [True, False]


@pytest.mark.parametrize("returns", ["Trip", "[Trip]", "Trip?"])
def test_a_strict_schema_has_nothing_beside_a_reference(provider, returns):
    types = "type City { name: string } type Trip {\n/// Where from.\nstart: City, stop: City }"
    trip = {"start": {"name": "a"}, "stop": {"name": "b"}}
    provider.script = [json.dumps([trip] if "[" in returns else trip)]
    module = load_module(thread(f'step a {{ llm "m" {{ "p" returns {returns} }} }}', before=types))
    module.run({}, llm_client=provider.client("openai"))
    sent = provider.requests[0].body["response_format"]["json_schema"]
    start = {"description": "Where from.", "anyOf": [{"$ref": "#/$defs/record1"}]}
    assert sent["strict"] and f'"start": {json.dumps(start)}' in json.dumps(sent["schema"])


def test_a_refused_schema_is_dropped_and_remembered(provider, shape, ask):
    no = refusal("This response_format type is unavailable now")
    provider.script = [lambda request: no if sent_schema(request) else "[1]"]
    client = provider.client(shape)
    assert [ask(client, schema=NUMBERS).text for _ in range(2)] == ["[1]", "[1]"]
    assert [bool(sent_schema(request)) for request in provider.requests] == [True, False, False]


def test_a_schema_is_kept_when_dropping_it_did_not_help(provider, shape):
    provider.script = [refusal("bad schema"), refusal("no"), "[1]"]
    client, request = provider.client(shape), ModelRequest("m", schema=NUMBERS)
    with pytest.raises(LLMError, match="HTTP 400"):
        client.respond(request)
    client.respond(request)
    assert sent_schema(provider.requests[2])


@pytest.mark.parametrize(
    ("refused", "complaint", "limits"),
    [
        ("max_tokens", "Unsupported: 'max_tokens'. Use 'max_completion_tokens'", 1),
        ("max_tokens", "'max_tokens' or 'max_completion_tokens' is too large", 0),
        ("stream_options", "stream_options: extra inputs are not permitted", 1),
    ],
)
def test_a_refused_parameter_is_replaced(provider, refused, complaint, limits):
    provider.script = [lambda request: refusal(complaint) if refused in request.body else "ok"]
    assert provider.client("openai").respond(ModelRequest("m", stream=Sink())).text == "ok"
    assert sum(name.startswith("max_") for name in provider.requests[1].body) == limits


def test_a_limit_that_the_user_set_is_never_dropped(provider):
    provider.script = [refusal("max_tokens is too large"), "ok"]
    with pytest.raises(LLMError, match="does not accept this max_tokens"):
        provider.client("openai", max_tokens=10**6).complete("m", "hi")


def test_a_body_at_the_limit_passes(provider, shape, ask):
    def body(text):
        parts = [{"type": "text", "text": text}]
        both = {"choices": [{"message": {"content": text}}]}
        return json.dumps(both if shape == "openai" else {"content": parts}).encode()

    text = "x" * (MAX_REPLY_BYTES - len(body("")))
    provider.script = [Raw(200, body(text)), Raw(200, body(text + "x"))]
    assert len(ask(provider.client(shape)).text) == len(text)
    with pytest.raises(LLMError, match="limit of 8 MiB"):
        ask(provider.client(shape))
    assert len(provider.requests) == 2


@pytest.mark.parametrize("count", [-1, 10**400])
def test_an_impossible_count_of_tokens_is_unknown(provider, count):
    provider.script = [completion({"prompt_tokens": count, "completion_tokens": 7}, content="hi")]
    turn = provider.client("openai").respond(ModelRequest("m", "p"))
    assert turn.usage == {"model": "m", "output_tokens": 7}


@pytest.mark.parametrize(
    ("start", "text", "more", "read"),
    [
        (b"\xef\xbb\xbf", b"ok", b"", "ok"),
        (b"", b"caf\xe9", b"", "caf\ufffd"),
        (b"", b"ok", b', "logprob": -Infinity', "ok"),
    ],
)
def test_a_reply_that_is_not_quite_standard_json_is_read(provider, start, text, more, read):
    body = b'%s{"choices": [{"message": {"content": "%s"}%s}]}' % (start, text, more)
    provider.script = [Raw(200, body)]
    assert provider.client("openai").complete("m", "hi") == read


def test_a_prompt_may_be_a_subclass_of_str(provider, shape):
    provider.client(shape).complete("m", type("Markup", (str,), {})("é"))
    assert provider.requests[0].prompt == "é"
