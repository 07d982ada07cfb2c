"""A step that is interrupted after it fell back ends as an unbroken one does."""

import pytest

import runtime_support as rt
from tests.equivalence.world import Crash
from tests.models.test_fallback import (
    COUNT,
    DOWN,
    MAILER,
    MODELS,
    SEND,
    Models,
    turned_away,
    zero_if_caught,
)
from tests.support import load_module, thread

REFUSED = rt.LLMError("refused")


@pytest.mark.parametrize("kind", ["llm", "agent"])
@pytest.mark.parametrize("status", [401, 503])
def test_a_resume_remembers_that_the_fallback_was_asked_for_a_bad_key(run, tmp_path, kind, status):
    step = f'step a {{ {kind} cheap {{ "p"  returns int }} }}'
    source, first = zero_if_caught(step), turned_away(status)
    client = Models(mini=[first, "3"], big=[Crash(), Crash(), REFUSED])
    with rt.RunStore(tmp_path / "runs.db") as store:
        options = {"llm_client": client, "store": store, "run_id": "r"}
        for _ in range(2):
            with pytest.raises(Crash):
                run(source, **options)
        if status == 503:
            assert run(source, **options).output == 0
            return
        with pytest.raises(rt.LLMError, match=r"fallback was asked because .*check the key"):
            run(source, **options)
        assert run(source, **options).output == 1


@pytest.mark.parametrize("first", [REFUSED, "many"])
def test_a_resumed_step_goes_on_with_the_fallback(run, tmp_path, first):
    client = Models(mini=[first], big=["some", Crash(), "3"])
    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(Crash):
            run(COUNT, llm_client=client, store=store, run_id="r")
        client.requests.clear()
        assert run(COUNT, llm_client=client, store=store, run_id="r").output == 3
    assert client.asked == ["big"]


def test_after_both_were_down_a_resume_starts_with_the_first(tmp_path):
    client, module = Models(mini=[DOWN, "1"], big=[DOWN]), load_module(COUNT)
    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(rt.LLMError) as caught:
            module.run({}, llm_client=client, store=store, run_id="r")
        assert caught.value.shared
        assert module.run({}, llm_client=client, store=store, run_id="r").output == 1


def test_an_agents_conversation_carries_on_also_across_a_resume(run, tmp_path):
    sent = []
    client = Models(mini=[SEND, REFUSED], big=[Crash(), "1"])
    with rt.RunStore(tmp_path / "runs.db") as store:
        options = {"llm_client": client, "store": store, "run_id": "r"}
        options["tools"] = {"send": lambda text: sent.append(text) or "sent"}
        with pytest.raises(Crash):
            run(MAILER, **options)
        assert run(MAILER, **options).output == 1
    assert sent == ["hello"] and client.asked == ["mini", "mini", "big", "big"]
    assert [each["role"] for each in client.requests[-1].messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize("crashes", [1, 2])
@pytest.mark.parametrize(
    "replies",
    [
        {"mini": [REFUSED], "mid": [REFUSED], "big": ["x", "y"]},
        {"mini": ["x", REFUSED], "mid": ["x", REFUSED], "big": ["x", "y"]},
        {"mini": [REFUSED], "mid": ["x", "y"], "big": [SEND, "x", SEND, "y"]},
        {"mini": ["x", "y"], "mid": [SEND, REFUSED], "big": ["x", "3"]},
    ],
)
def test_a_resumed_agent_counts_each_retry_against_the_model_that_took_it(
    run, tmp_path, replies, crashes
):
    models = """
    model one = "mini" { fallback two }
    model two = "mid" { fallback "big" }
    tool send(text: string) -> string writes idempotent
    """
    step = 'step a { agent one { tools [ send ]  "Mail it"  returns int } }'
    source = thread(step, "value { steps.a.output }", before=models)
    calls = [(model, reply) for model, each in replies.items() for reply in each]
    for at in range(len(calls)):
        script = {model: [] for model in replies}
        interrupted = [*calls[:at], *[(calls[at][0], Crash())] * crashes, *calls[at:]]
        for model, reply in interrupted:
            script[model].append(reply)
        client = Models(**script)
        with rt.RunStore(tmp_path / "runs.db") as store:
            options = {"llm_client": client, "store": store, "run_id": f"r{at}"}
            options["tools"] = {"send": lambda text: "sent"}
            for _ in range(crashes):
                with pytest.raises(Crash):
                    run(source, **options)
            if calls[-1][1] == "3":
                assert run(source, **options).output == 3
            else:
                with pytest.raises(rt.ContractError, match="rejected all 2 replies"):
                    run(source, **options)
        assert client.asked == [model for model, _ in interrupted]


@pytest.mark.parametrize("kind", ["llm", "agent"])
@pytest.mark.parametrize("first", [["x", "y"], ["x", REFUSED], ["z", "z"]])
def test_a_resumed_fallback_asks_before_it_repeats_a_check_that_writes(run, tmp_path, kind, first):
    step = f'step a {{ {kind} cheap {{ "p"  expect {{ check vet() }} }} }}'
    tools = "tool vet(text: string) -> string writes"
    source = thread(step, "value { steps.a.output }", before=MODELS + tools)
    rejected, seen = [each for each in first if each is not REFUSED], []

    def vet(text):
        seen.append(text)
        if len(seen) == len(rejected) + 1:
            raise Crash
        return "no" if len(seen) <= len(rejected) else ""

    client = Models(mini=[*first], big=["z"])
    with rt.RunStore(tmp_path / "runs.db") as store:
        options = {"llm_client": client, "store": store, "run_id": "r"}
        options["tools"] = {"vet": vet, "send": lambda text: "sent"}
        with pytest.raises(Crash):
            run(source, **options)
        with pytest.raises(rt.Suspended, match=rf"at a\[call{len(rejected) + 1}\.try2\]"):
            run(source, **options)
        assert seen == [*rejected, "z"]
        assert run(source, **options, approver=lambda question: True).output == "z"
    assert seen == [*rejected, "z", "z"] and client.asked == ["mini", "mini", "big"]


@pytest.mark.parametrize("fallback", ["", '{ fallback "big" }'])
def test_a_cut_off_check_is_known_again_when_the_model_is_replaced(run, tmp_path, fallback):
    before = f'model cheap = "mini" {fallback}\ntool vet(text: string) -> string writes'
    step = 'step a { llm cheap { "p"  expect { check vet() }  retries 1 } }'
    source, seen = thread(step, "value { steps.a.output }", before=before), []

    def vet(text):
        seen.append(text)
        if seen.count("z") == 1:
            raise Crash
        return "" if text == "z" else "no"

    client = Models(mini=["x", "y" if fallback else "z"], big=["z"], other=["z"])
    with rt.RunStore(tmp_path / "runs.db") as store:
        options = {"llm_client": client, "store": store, "run_id": "r", "tools": {"vet": vet}}
        with pytest.raises(Crash):
            run(source, **options)
        options["models"] = {"cheap": "other"}
        with pytest.raises(rt.Suspended, match=rf"at a\[call{len(seen)}\.try2\]"):
            run(source, **options)
        assert seen.count("z") == 1
        assert run(source, **options, approver=lambda question: True).output == "z"
    assert seen.count("z") == 2
