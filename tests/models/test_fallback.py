"""A fallback serves outages and broken contracts."""

import asyncio

import pytest

import runtime_support as rt
from runtime_support.core import outages
from tests.provider import Provider, Raw, Reply
from tests.support import load_module, thread
from threadlang import parse_program, run_program
from threadlang.analysis.plan import plan_of

MODELS = """
model cheap = openai "mini" { reasoning "low"  fallback strong }
model strong = anthropic "big" { max_tokens 900 }
tool send(text: string) -> string writes idempotent
"""
DOWN = rt.LLMError("it is down", shared=True)
SEND = rt.AgentTurn("", [rt.ToolCall("1", "send", {"text": "hello"})])


def program(step, emit="value { steps.a.output }"):
    return thread(step and f"step a {{ {step} }}", emit, before=MODELS)


def zero_if_caught(step):
    return thread(f"try {{ {step} }} catch {{ return 0 }}", "value { 1 }", before=MODELS)


def turned_away(status):
    error = rt.LLMError("check the key", shared=True)
    error.status = status
    return error


COUNT = program('llm cheap { "How many?"  temperature 0  returns int }')
MAILER = program('agent cheap { tools [ send ]  "Mail it"  returns int }')


class Models(rt.ModelClient):
    """Each model gives its replies in order, and repeats the last."""

    def __init__(self, **replies):
        self.replies, self.requests = replies, []

    def respond(self, request):
        self.requests.append(request)
        replies = self.replies[request.model]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, BaseException):
            raise reply
        return rt.AgentTurn(reply) if isinstance(reply, str) else reply

    @property
    def asked(self):
        return [request.model for request in self.requests]


def causes(trace):
    return [event.data["cause"] for event in trace if event.phase == "fallback"]


@pytest.mark.parametrize(
    ("first", "calls"), [("many", 2), (Raw(401), 1), (Reply("1", stop="content_filter"), 1)]
)
def test_a_cheap_model_escalates_to_another_provider(first, calls):
    with Provider(first) as openai, Provider('{"value": 3}') as anthropic:
        clients = {"openai": openai.client("responses"), "anthropic": anthropic.client("anthropic")}
        result = load_module(COUNT).run({}, llm_client=clients)
    assert result.output == 3 and len(openai.requests) == calls
    (second,) = anthropic.requests
    assert second.prompt == openai.requests[0].prompt
    assert (second.body["max_tokens"], second.body["temperature"]) == (900, 0)
    assert "thinking" not in second.body
    billed = [event.data["usage"]["model"] for event in result.trace if "usage" in event.data]
    assert billed == ["mini"] * (0 if isinstance(first, Raw) else calls) + ["big"]


@pytest.mark.parametrize("failure", [DOWN, ValueError("odd"), "maybe"])
@pytest.mark.parametrize(
    "step",
    [
        'llm cheap { "p"  expect { one_of "yes" } }',
        'route cheap { "p"  on "yes" -> end  else -> end }',
        'agent cheap { "p"  returns "yes" }',
    ],
)
def test_each_kind_of_step_falls_back(run, step, failure):
    client = Models(mini=[failure], big=['"yes"'])
    result = run(program(step), llm_client=client)
    assert result.output == "yes"
    assert causes(result.trace) == ["contract" if failure == "maybe" else "error"]
    assert [event.data["model"] for event in result.trace if "model" in event.data][-1] == "big"
    assert rt.compute_metrics(result.trace).model_calls == len(client.asked)


def test_emit_falls_back(run):
    client = Models(mini=[DOWN], big=["hello"])
    assert run(program("", 'llm cheap { "p" }'), llm_client=client).output == "hello"


@pytest.mark.parametrize("source", [COUNT, MAILER])
def test_the_last_models_failure_ends_the_run_within_the_plans_bound(source):
    client = Models(mini=[SEND] * 5 * (source is MAILER) + ["no"], big=["no"])
    with pytest.raises(rt.ContractError):
        run_program(parse_program(source), {}, client, {"send": lambda text: "sent"})
    assert len(client.asked) == plan_of(parse_program(source)).max_model_calls


def test_a_model_that_is_down_is_left_alone_for_a_while(monkeypatch):
    def ask():
        return run_program(parse_program(COUNT), {}, {"*": client})

    now = [0.0]
    monkeypatch.setattr(outages, "monotonic", lambda: now[0])
    client = Models(mini=[DOWN, "1"], big=["2"])
    assert [ask().output, (skipped := ask()).output] == [2, 2]
    assert causes(skipped.trace) == ["down"]
    assert rt.compute_metrics(skipped.trace).model_calls == 1
    now[0] += outages.SKIP_SECONDS
    assert [ask().output, ask().output] == [1, 1]
    assert client.asked == ["mini", "big", "big", "mini", "mini"]


@pytest.mark.parametrize("kind", ["llm", "agent"])
@pytest.mark.parametrize("second", [rt.LLMError("refused"), "many"])
@pytest.mark.parametrize("status", [401, 503])
def test_a_catch_does_not_hide_a_bad_key_behind_the_fallback(run, kind, second, status):
    step = f'step a {{ {kind} cheap {{ "p"  returns int  retries 0 }} }}'
    source, first = zero_if_caught(step), turned_away(status)
    client = Models(mini=[first, first, "3"], big=[second, "2", second])
    if status == 503:
        assert run(source, llm_client=client).output == 0
        return
    with pytest.raises(rt.WorkflowError, match=r"fallback was asked because .*check the key"):
        run(source, llm_client=client)
    assert run(source, llm_client=client).output == 1
    with pytest.raises(rt.WorkflowError, match=r"was down at its last call: .*check the key"):
        run(source, llm_client=client)
    assert run(source, llm_client=client).output == 1 and client.asked[-1] == "mini"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw(429, {"error": {"type": "insufficient_quota"}}), "out of credit"),
        (Raw(200, {"error": {"code": "insufficient_quota"}}), "insufficient_quota"),
        (Raw(200, b"<html>"), "check the base URL"),
        (Raw(429, {}, {"retry-after": "60"}), None),
        (Raw(503, {}, {"x-should-retry": "false"}), None),
    ],
)
def test_what_needs_a_person_is_told_from_an_outage_whatever_its_status(reply, cause):
    step = 'step a { llm cheap { "p" } }'
    source = zero_if_caught(step)
    with Provider(reply) as provider, provider.client("openai") as first:
        clients = {"openai": first, "anthropic": Models(big=["ok", rt.LLMError("refused")])}
        assert run_program(parse_program(source), {}, clients).output == 1
        if cause is None:
            assert run_program(parse_program(source), {}, clients).output == 0
            return
        for _ in "skipped", "called":
            with pytest.raises(rt.LLMError, match=f"fallback was asked because .*{cause}"):
                run_program(parse_program(source), {}, clients)


def test_an_sdks_error_for_no_credit_needs_mending():
    for text, needed in ("{'code': 'insufficient_quota'}", True), ("slow down", False):
        error = Exception(text)
        error.status_code = 429
        assert rt.LLMError.caused_by(error, "failed").needs_mending is needed


def test_one_refused_prompt_is_no_outage():
    client = Models(mini=[rt.LLMError("refused"), "1"], big=["2"])
    assert [run_program(parse_program(COUNT), {}, client).output for _ in "ab"] == [2, 1]


def test_a_fallback_is_not_sent_another_providers_reasoning():
    turn = Reply(tools=[("1", "send", {"text": "x"})], thinking="private")
    with Provider(turn, Raw(400)) as first, Provider("1") as second:
        clients = {"openai": first.client("openai"), "anthropic": second.client("openai")}
        run_program(parse_program(MAILER), {}, clients, {"send": lambda text: "sent"})
    assert "private" in str(first.requests[1].body)
    assert "private" not in str(second.requests[0].body)


def test_a_stream_withdraws_what_the_first_model_said():
    async def text():
        shown = ""
        async for event in load_module(COUNT).astream({}, llm_client=Models(mini=["x"], big=["3"])):
            if isinstance(event, rt.Delta | rt.Withdrawn):
                grows = isinstance(event, rt.Delta)
                shown = shown + event.text if grows else shown.removesuffix(event.text)
        return shown

    assert asyncio.run(text()) == "3"


@pytest.mark.parametrize("source", [COUNT, MAILER])
def test_a_run_that_fell_back_can_be_replayed(tmp_path, source):
    module, tools = load_module(source), {"send": lambda text: "sent"}
    with rt.RunStore(tmp_path / "runs.db") as store:
        client = Models(mini=["many"], big=["3"])
        module.run({}, llm_client=client, tools=tools, store=store, run_id="r")
        replay = rt.ReplayClient(store, "r")
    assert module.run({}, llm_client=replay, tools=tools).output == 3 and not replay.missed


@pytest.mark.parametrize("status", [429, 503])
def test_a_long_wait_is_not_sat_out_when_there_is_a_fallback(status):
    busy = Raw(status, headers={"Retry-After": "30"})
    with Provider(busy) as first, Provider("3") as second:
        clients = {"openai": first.client("openai"), "anthropic": second.client("openai")}
        assert run_program(parse_program(COUNT), {}, clients).output == 3
    assert len(first.requests) == 1
