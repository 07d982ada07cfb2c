"""The ways in which servers of chat completions differ."""

import itertools
import json

import pytest

from runtime_support import LLMError, ModelRequest, ToolCall
from tests.provider import Raw, Reply, event_stream
from tests.support import load_module, thread

USER = {"role": "user", "content": "hi"}
TYPED = load_module(thread("""step a { llm "m" { "p" returns R } }""", before="type R { n: int }"))


def refusal(message, status=400, **more):
    return Raw(status, {"error": {"message": message, **more}})


def deltas(*each):
    return event_stream(*({"choices": [{"delta": delta}]} for delta in each), "[DONE]")


@pytest.mark.parametrize(
    "complaint", ["image exceeds 5 MB", "tools.0.input_schema: invalid", "output_config.effort: no"]
)
def test_an_unrelated_refusal_leaves_the_schema(provider, shape, complaint):
    provider.script = [refusal(complaint), '{"n": 1}']
    client = provider.client(shape)
    with pytest.raises(LLMError, match="HTTP 400"):
        TYPED.run({}, llm_client=client)
    assert "schema_refused" not in str(TYPED.run({}, llm_client=client).trace)
    first, second = provider.requests
    assert first.body == second.body


def test_the_trace_tells_of_every_call_without_its_schema(provider, shape):
    provider.script = [refusal("json_schema is not supported"), '{"n": 1}']
    client = provider.client(shape)
    for _ in range(2):
        assert "'schema_refused': True" in str(TYPED.run({}, llm_client=client).trace)
    assert len(provider.requests) == 3


def test_a_reply_that_the_server_found_unfit_is_asked_for_again(provider):
    provider.script = [
        refusal("does not match the schema", code="json_validate_failed"),
        '{"n": 1}',
    ]
    TYPED.run({}, llm_client=provider.client("openai"))
    assert ["response_format" in request.body for request in provider.requests] == [True, True]


@pytest.mark.parametrize(
    "reason",
    ["content_filter: RECITATION", "function_call_filter: MALFORMED_FUNCTION_CALL", "SAFETY"],
)
def test_a_filtered_reply_fails(provider, ask, reason):
    provider.script = [Reply("cut of", stop=reason)]
    with pytest.raises(LLMError, match="_filter"):
        ask(provider.client("openai"))


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("model_context_window_exceeded", "truncated"),
        ("max_output_tokens", "truncated"),
        ("guardrail_intervened", "filter"),
        ("refusal", "refused"),
        ("network_error", "broke off"),
        ("OTHER", "broke off"),
    ],
)
def test_other_words_for_an_unfinished_reply(provider, ask, reason, cause):
    provider.script = [Reply("cut of", stop=reason)]
    with pytest.raises(LLMError, match=cause):
        ask(provider.client("openai"))


@pytest.mark.parametrize("ending", [{"finish_reason": "length"}, {"error": {"code": 502}}])
def test_a_last_stop_does_not_hide_how_a_stream_ended(provider, ask, ending):
    choices = {"delta": {"content": "cut of"}, **ending}, {"finish_reason": "stop"}
    provider.script = [event_stream(*({"choices": [each]} for each in choices), "[DONE]")]
    with pytest.raises(LLMError, match="truncated|broke off"):
        ask(provider.client("openai"))


@pytest.mark.parametrize("name", ["max_new_tokens", "maxOutputTokens"])
def test_the_default_limit_yields_under_any_name(provider, name):
    provider.script = [refusal(f"{name} must be at most 4096"), "ok"]
    assert provider.client("openai").complete("m", "hi") == "ok"
    assert "max_tokens" not in provider.requests[1].body


def test_the_default_limit_yields_to_an_accounts_tokens_a_minute(provider):
    no = refusal("Request too large on tokens per minute (TPM): Limit 6000, Requested 16400", 413)
    provider.script = [lambda request: no if "max_tokens" in request.body else "ok"]
    assert provider.client("openai").complete("m", "hi") == "ok"
    with pytest.raises(LLMError, match="HTTP 413"):
        provider.client("openai", max_tokens=16_000).complete("m", "hi")


def sent_back(provider, turn):
    said = {"role": "assistant", "text": turn.text, "provider_state": turn.provider_state}
    provider.client("openai").respond(ModelRequest("m", messages=[USER, said, USER]))
    return provider.requests[-1].body["messages"][1]


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize("streamed", [False, True])
def test_reasoning_goes_back_with_an_answer_too(provider, name, streamed):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted"}
    details = [
        text | {"text": "ab", "signature": "s"},
        sealed | {"data": "x"},
        sealed | {"data": "y"},
    ]
    message = {"role": "assistant", "content": "42", name: "ab", "reasoning_details": details}
    pieces = deltas(
        {name: "a", "reasoning_details": [text | {"text": "a", "signature": None}]},
        {name: "b", "reasoning_details": [text | {"text": "b"}]},
        {name: None, "reasoning_details": [text | {"signature": "s"}, *details[1:]]},
        {"content": "42"},
    )
    provider.script = [pieces if streamed else Raw(200, {"choices": [{"message": message}]}), "ok"]
    turn = provider.client("openai").respond(ModelRequest("m", messages=[USER]))
    assert sent_back(provider, turn) == message


def test_a_server_that_will_not_take_its_reasoning_back(provider):
    no = refusal("'messages.1': property 'reasoning_content' is unsupported")
    provider.script = [Reply("42", thinking="hm"), no, "ok"]
    turn = provider.client("openai").respond(ModelRequest("m", messages=[USER]))
    assert sent_back(provider, turn) == {"role": "assistant", "content": "42"}


CALLS = [("echo", {"n": {"m": 1}}), ("echo", {"n": "}{"}), ("other", {}), ("echo", {"n": 3})]
INDEXES = {
    "by call": lambda call, piece: call,
    "all 0": lambda call, piece: 0,
    "none": lambda call, piece: None,
    "by piece": lambda call, piece: piece,
}
IDS = {"own": lambda call: f"c{call}", "same": lambda call: "c", "none": lambda call: ""}


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("ids", IDS)
def test_streamed_calls_however_they_are_numbered(provider, index, ids):
    client = provider.client("openai")
    for size, repeated in itertools.product([1, 6, 99], [(), ("id",), ("id", "name"), ("name",)]):
        if index == "by piece" and "name" in repeated:
            continue  # Nothing would tell such pieces from calls.
        entries = []
        for number, (name, arguments) in enumerate(CALLS):
            text = json.dumps(arguments)
            pieces = [text[at : at + size] for at in range(0, len(text), size)]
            for place, piece in enumerate(pieces if size == 99 else ["", *pieces]):
                entry = {"index": INDEXES[index](number, len(entries))}
                entry["id"] = IDS[ids](number) if not place or "id" in repeated else None
                named = {"name": name} if not place or "name" in repeated else {}
                entries.append(entry | {"function": {"arguments": piece, **named}})
        provider.script = [deltas(*({"tool_calls": [entry]} for entry in entries))]
        calls = client.respond(ModelRequest("m", messages=[USER])).tool_calls
        expected = tuple(ToolCall(IDS[ids](n), *call) for n, call in enumerate(CALLS))
        assert calls == expected, (size, repeated)


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([("a", '{"n"'), ("b", '{"n"'), ("a", ": 1}"), ("b", ": 2}")], [("a", 1), ("b", 2)]),
        ([("a", '{"n": 1}'), ("a", '{"n": 1}')], [("a", 1)]),
        ([("a", "{}"), ("a", '{"n": 1}')], [("a", 1)]),
        ([("", '{"n": 1}'), ("", '{"n": 1}')], [("", 1), ("", 1)]),
        ([("a", '{"n"'), ("b", ": 1}")], [("a", 1)]),
    ],
)
def test_streamed_calls_that_interleave_or_repeat(provider, pieces, calls):
    entries = [{"index": 0, "id": i, "function": {"name": "t", "arguments": a}} for i, a in pieces]
    provider.script = [deltas({"tool_calls": entries})]
    turn = provider.client("openai").respond(ModelRequest("m", messages=[USER]))
    assert turn.tool_calls == tuple(ToolCall(call_id, "t", {"n": n}) for call_id, n in calls)
