"""`OpenAIClient`, and when `--backend openai` chooses it."""

import json

import pydantic
import pytest

import runtime_support as rt
from tests.account import Bill
from tests.provider import KEY, Raw, Reply, Sink, event_stream
from tests.support import load_module, thread
from threadlang.cli.flags import BackendFlags

USER = {"role": "user", "content": "hi"}
AGENT = load_module(
    thread(
        'step a { agent "m" { tools [ echo ]  system { "Be brief." }  "q"  returns R } }',
        "text { steps.a.output.n }",
        before="type R { n: int }",
    )
)
SCRIPT = [
    Reply("Looking.", [("c1", "echo", {"text": "x"})], thinking="sealed"),
    Reply("no JSON", thinking="again"),
    '{"n": 7}',
]


def response(*items, **fields):
    return Raw(200, {"status": "completed", "output": list(items), **fields})


def message(text, **fields):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content, **fields}


def test_a_call_and_what_it_sends(provider, ask):
    provider.script = [Reply(" héllo 😀\n", bill=Bill(3, read=7000, output=5))]
    turn = ask(provider.client("responses"), "中文", system="Be brief.", max_tokens=50)
    assert (turn.text, turn.provider_state) == (" héllo 😀\n", None)
    assert (turn.usage["input_tokens"], turn.usage["cache_read_input_tokens"]) == (7003, 7000)
    (request,) = provider.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/responses", f"Bearer {KEY}")
    sent = {name: request.body[name] for name in ("instructions", "max_output_tokens", "store")}
    assert sent == {"instructions": "Be brief.", "max_output_tokens": 50, "store": False}
    assert request.prompt == "中文"


def test_an_agent_sends_its_reasoning_back_after_a_resume(provider, tmp_path):
    provider.script = [SCRIPT[0], Raw(401), *SCRIPT[1:]]
    with rt.RunStore(tmp_path / "runs.db") as store:
        options = {"llm_client": provider.client("responses"), "store": store, "run_id": "r"}
        with pytest.raises(rt.LLMError):
            AGENT.run({}, **options)
        assert AGENT.run({}, **options).output == "7"
    body = provider.requests[-1].body
    kinds = [item.get("type") or item["role"] for item in body["input"]]
    first_turn = ["reasoning", "message", "function_call", "function_call_output"]
    assert kinds == ["user", *first_turn, "reasoning", "message", "user"]
    assert [body["input"][at]["encrypted_content"] for at in (1, 5)] == ["sealed", "again"]
    assert (body["input"][3]["id"], body["input"][4]["call_id"]) == ("fc_2", "c1")
    assert body["include"] == ["reasoning.encrypted_content"] and body["text"]["format"]["strict"]


def test_the_shapes_are_those_of_openais_sdk(provider):
    from openai.types import responses

    provider.script = [Reply("Plain.", [("c0", "echo", {"text": "x"})]), *SCRIPT]
    AGENT.run({}, llm_client=provider.client("responses", max_tokens=99))
    last = provider.requests[-1]
    assert set(last.body) <= set(responses.ResponseCreateParams.__args__[0].__annotations__)

    def check(kind, value):
        closed = pydantic.TypeAdapter(list[kind], config={"extra": "forbid"})
        assert json.loads(json.dumps(closed.validate_python([value])[0], default=list)) == value

    check(responses.FunctionToolParam, last.body["tools"][0])
    check(responses.ResponseFormatTextJSONSchemaConfigParam, last.body["text"]["format"])
    kinds = {
        "reasoning": responses.ResponseReasoningItemParam,
        "function_call": responses.ResponseFunctionToolCallParam,
        "function_call_output": responses.response_input_item_param.FunctionCallOutput,
    }
    for item in last.body["input"]:
        said = responses.ResponseOutputMessageParam if "id" in item else None
        check(kinds.get(item.get("type"), said or responses.EasyInputMessageParam), item)
    provider.script = SCRIPT[:1]
    responses.Response.model_validate(provider.answer(last).body)


def test_commentary_is_sent_back_and_is_not_the_answer(provider):
    items = [message("Let me see.", phase="commentary"), message("42", phase="final_answer")]
    provider.script = [response(*items)]
    client = provider.client("responses")
    turn = client.respond(rt.ModelRequest("m", messages=[USER]))
    said = {"role": "assistant", "text": turn.text, "provider_state": turn.provider_state}
    client.respond(rt.ModelRequest("m", messages=[USER, said, USER]))
    assert (turn.text, provider.requests[1].body["input"][1:3]) == ("42", items)


@pytest.mark.parametrize(
    ("complaint", "gone"),
    [
        ("Encrypted content is not supported with this model.", "reasoning.encrypted_content"),
        ("The encrypted content could not be verified.", "sealed"),
    ],
)
def test_encrypted_reasoning_that_is_refused_is_left_out(provider, complaint, gone):
    script = [SCRIPT[2], SCRIPT[0]]
    no = Raw(400, {"error": {"message": complaint}})
    provider.script = [lambda request: no if gone in json.dumps(request.body) else script.pop()]
    assert AGENT.run({}, llm_client=provider.client("responses")).output == "7"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("hal", stop="max_output_tokens"), "truncated"),
        (Reply("hal", stop="content_filter"), "content filter"),
        (Reply(tools=[("1", "t", {})], stop="max_messages"), "unfinished"),
        (response(message("") | {"content": [{"type": "refusal", "refusal": "No."}]}), "refused"),
        (response(status="cancelled"), "did not complete"),
        (
            event_stream({"type": "error", "code": "invalid_prompt", "message": "m"}),
            "invalid_prompt",
        ),
        (
            event_stream(
                {"type": "response.failed", "response": {"error": {"code": "bio_policy"}}}
            ),
            "bio_policy",
        ),
    ],
)
def test_an_unfinished_reply_fails(provider, reply, cause):
    provider.script = [reply]
    with pytest.raises(rt.LLMError, match=cause) as caught:
        provider.client("responses").respond(rt.ModelRequest("m", stream=Sink()))
    assert (len(provider.requests), caught.value.shared) == (1, False)


@pytest.mark.parametrize("end", [[], ["[DONE]"], [{"type": "error", "code": "server_error"}]])
def test_a_stream_that_breaks_off_is_asked_for_again(provider, end):
    provider.script = [
        event_stream({"type": "response.output_text.delta", "delta": "o"}, *end),
        "ok",
    ]
    sink = Sink()
    assert provider.client("responses").respond(rt.ModelRequest("m", stream=sink)).text == "ok"
    assert (sink.text, sink.withdrawals) == ("ok", 1)


@pytest.mark.parametrize(
    ("url", "kind", "key"),
    [
        ("https://api.openai.com/v1", rt.OpenAIClient, KEY),
        ("https://EU.api.openai.com:443/v1/", rt.OpenAIClient, KEY),
        ("https://api.openai.com/v1/chat/completions", rt.OpenAICompatClient, KEY),
        ("https://gateway.example/v1/responses", rt.OpenAIClient, ""),
        ("https://api.openai.com.example/v1", rt.OpenAICompatClient, ""),
        ("https://notapi.openai.com/v1", rt.OpenAICompatClient, ""),
    ],
)
def test_the_backend_and_the_key_go_by_the_url(monkeypatch, url, kind, key):
    """Making a client connects to nothing."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    client = BackendFlags("openai", base_url=url).client()
    assert (type(client), client._endpoint.key) == (kind, key)


def test_openais_key_goes_to_the_url_that_is_named_beside_it(provider, monkeypatch):
    with pytest.raises(rt.LLMError, match="set OPENAI_API_KEY"):
        rt.OpenAIClient()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rt.OpenAIClient(base_url=provider.openai_url).complete("m", "hi")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
    rt.OpenAIClient().complete("m", "hi")
    assert [each.headers["Authorization"] for each in provider.requests] == [None, f"Bearer {KEY}"]
