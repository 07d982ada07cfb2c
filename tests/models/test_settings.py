"""A setting is sent as written, or refused by name."""

import dataclasses

import pytest

import runtime_support as rt
from runtime_support.core.calls import SETTINGS, ModelSettings
from tests.provider import Provider, Raw, Reply
from tests.support import Replies, thread
from threadlang import parse_program, run_program
from threadlang.syntax.settings import MODEL_SETTINGS

TUNED = thread(
    """
    step a { llm fast { temperature 0  reasoning "high"  "first" } }
    step b { llm fast { steps.a.output } }
    step c { llm "bare" { steps.b.output } }
    """,
    before='model fast = "small" { reasoning "low"  max_tokens 800  timeout 30 }',
)


def one_step(items, client):
    program = parse_program(thread(f'step a {{ llm "m" {{ {items} "p" }} }}'))
    return run_program(program, {}, client)


def test_the_compiler_and_the_runtime_have_the_same_settings():
    assert tuple(MODEL_SETTINGS) == SETTINGS
    assert tuple(each.name for each in dataclasses.fields(ModelSettings)) == SETTINGS


def test_the_step_wins_over_the_declaration(run):
    client = rt.ScriptedClient(dict.fromkeys("abc", "ok"))
    run(TUNED, llm_client=client)
    assert [(each.model, each.stated()) for each in client.requests] == [
        ("small", {"max_tokens": 800, "temperature": 0, "reasoning": "high", "timeout": 30}),
        ("small", {"max_tokens": 800, "reasoning": "low", "timeout": 30}),
        ("bare", {}),
    ]


@pytest.mark.parametrize(
    ("shape", "sent"),
    [
        ("openai", {"max_tokens": 800, "reasoning_effort": "high"}),
        ("responses", {"max_output_tokens": 800, "reasoning": {"effort": "high"}}),
        (
            "anthropic",
            {
                "max_tokens": 800,
                "thinking": {"type": "adaptive"},
                "output_config": {"effort": "high"},
            },
        ),
    ],
)
def test_reasoning_and_temperature_for_one_step(shape, sent):
    with Provider("ok") as provider, provider.client(shape) as client:
        run_program(parse_program(TUNED), {}, client)
    first, _, last = (request.body for request in provider.requests)
    assert first.items() >= (sent | {"temperature": 0}).items()
    assert not last.keys() & {"temperature", "thinking", "reasoning", "reasoning_effort"}


def test_a_setting_wins_over_extra_body_and_keeps_the_schema():
    extra = {"temperature": 1, "max_tokens": 5}
    with Provider('{"value": 1}') as provider, provider.client("anthropic", extra_body=extra) as c:
        one_step('temperature 0.5 max_tokens 9 reasoning "low" returns int', c)
    body = provider.requests[0].body
    assert (body["temperature"], body["max_tokens"]) == (0.5, 9)
    assert body["output_config"].keys() == {"effort", "format"}


def test_a_number_of_reasoning_tokens_is_for_claude_alone():
    with Provider("ok") as provider:
        with pytest.raises(rt.SetupError, match=r"step 'a' .* cannot take `reasoning \"2048\"`"):
            one_step('reasoning "2048"', provider.client("openai"))
        with provider.client("anthropic") as client:
            one_step('reasoning "2048"', client)
    (request,) = provider.requests
    assert request.body["thinking"] == {"type": "enabled", "budget_tokens": 2048}


@pytest.mark.parametrize(
    ("shape", "setting", "complaint"),
    [
        ("responses", "temperature 0.2", "Unsupported parameter: 'temperature'"),
        ("openai", 'reasoning "low"', "Unrecognized request argument: reasoning_effort"),
        ("anthropic", 'reasoning "low"', "adaptive thinking is not supported on this model"),
    ],
)
def test_a_providers_refusal_names_the_setting(shape, setting, complaint):
    refusal = Raw(400, {"error": {"message": complaint}})
    with Provider(refusal, "ok") as provider, provider.client(shape) as client:
        with pytest.raises(rt.LLMError, match=f"refuses `{setting}`") as caught:
            one_step(setting, client)
        assert caught.value.shared and len(provider.requests) == 1


def test_a_steps_timeout_replaces_the_clients():
    with (
        Provider(Reply("late", seconds=1)) as provider,
        provider.client("openai", timeout=60) as client,
        pytest.raises(rt.LLMError, match=r"0\.05 s"),
    ):
        one_step("timeout 0.05", client)


def test_a_plain_client_is_refused_before_any_call(run):
    client = Replies()
    source = thread('step a { llm "m" { "p" } } step b { llm "m" { temperature 1 "p" } }')
    with pytest.raises(rt.SetupError, match=r"step 'b' .*complete\(\) does not take `temperature`"):
        run(source, llm_client=client)
    with pytest.raises(rt.SetupError, match="`max_tokens`"):
        declared = 'model m = "m" { max_tokens 5 }'
        run(thread('step a { llm m { "p" } }', before=declared), llm_client=client)
    assert not client.prompts


def test_a_steps_max_tokens_still_runs_on_a_plain_client_with_a_warning():
    with pytest.warns(UserWarning, match="max_tokens of step 'a' has no effect"):
        assert one_step("max_tokens 5", Replies("ok")).step_outputs == {"a": "ok"}


def test_a_plain_client_gets_the_settings_that_it_names():
    class Client:
        def complete(self, model, prompt, temperature=None):
            return f"at {temperature}"

    assert one_step("temperature 0.5", Client()).step_outputs == {"a": "at 0.5"}


def test_a_wrapper_hands_settings_on_or_is_refused():
    class Wrapper:
        def __init__(self, hands_on):
            self.inner, self.hands_on = rt.ScriptedClient({"a": "ok"}), hands_on

        def complete(self, model, prompt):
            return self.inner.complete(model, prompt) if self.hands_on else "my own"

    one_step("temperature 0.5", wrapper := Wrapper(True))
    assert wrapper.inner.requests[0].temperature == 0.5
    with pytest.raises(rt.LLMError, match="does not take `temperature`"):
        one_step("temperature 0.5", Wrapper(False))
