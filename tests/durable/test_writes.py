"""A write has one key, whatever happens to its run, and two writes never share one."""

import shutil

import pytest

import runtime_support as rt
from tests.equivalence.world import Crash
from tests.support import thread

PAY = thread(
    "step a { tool pay { to = inputs.to } }",
    before="tool pay(to: string) -> string writes idempotent",
)
MAIL = "tool mail(to: string) -> string writes idempotent"
SEND = rt.ToolCall("1", "mail", {"to": "ada"})
LOOK = rt.ToolCall("2", "echo", {"text": "hm"})


class Outbox:
    """Tools that note their keys, and raise each of `troubles` once after doing so."""

    def __init__(self, *troubles):
        self.keys, self.troubles = [], [*troubles]

    def mail(self, to):
        self.keys.append(rt.idempotency_key())
        if self.troubles:
            raise self.troubles.pop(0)
        return "sent"

    pay = mail


def agent(items=""):
    step = f'step a {{ agent "m" {{ tools [mail, echo] "Write to Ada." {items} }} }}'
    return thread(step, "value { steps.a.output }", before=MAIL)


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store


@pytest.fixture
def pay(run, tmp_path):
    def pay(name, tools):
        with rt.RunStore(tmp_path / name) as store:
            run(PAY, {"to": "ada"}, tools=tools, store=store, run_id="row-1")

    return pay


def test_the_same_run_in_another_store_has_another_key(pay, tmp_path):
    tools = Outbox()
    rt.RunStore(tmp_path / "january.db").close()
    shutil.copy(tmp_path / "january.db", tmp_path / "march.db")
    for name in "january.db", "february.db", "march.db":
        pay(name, tools)
    (tmp_path / "january.db").unlink()
    pay("january.db", tools)
    assert len(set(tools.keys)) == 4


def test_a_run_keeps_its_key_when_its_store_moves(pay, tmp_path):
    tools = Outbox(Crash())
    with pytest.raises(Crash):
        pay("here.db", tools)
    (tmp_path / "here.db").rename(tmp_path / "there.db")
    pay("there.db", tools)
    assert tools.keys == tools.keys[:1] * 2


def test_a_pruned_run_that_comes_again_has_its_old_key(run, store):
    tools = Outbox()
    for note in "one", "one", "other":
        run(PAY, {"to": "ada", "note": note}, tools=tools, store=store, run_id="row-1")
        assert store.prune(0) == 1
    assert tools.keys[0] == tools.keys[1] != tools.keys[2]


def test_a_model_that_repeats_a_failed_call_repeats_its_key(run):
    tools = Outbox(TimeoutError("it may have gone"))
    client = rt.ScriptedClient({"a": [SEND, LOOK, SEND, SEND, "done"]})
    run(agent(), llm_client=client, tools=tools)
    failed, retried, again = tools.keys
    assert failed == retried != again


@pytest.mark.parametrize("models", [None, {"m": "other"}])
def test_a_conversation_goes_on_with_any_model(run, store, models):
    tools = Outbox()
    keywords = {"tools": tools, "store": store, "run_id": "r"}
    with pytest.raises(rt.LLMError):
        run(agent(), llm_client=rt.ScriptedClient({"a": [SEND, ConnectionError()]}), **keywords)
    client = rt.ScriptedClient({"a": ["done"]})
    assert run(agent(), llm_client=client, models=models, **keywords).output == "done"
    (request,) = client.requests
    assert request.model == ("other" if models else "m")
    assert request.messages[-1] == {"role": "tool", "tool_call_id": "1", "content": "sent"}
    assert len(tools.keys) == 1


def test_a_conversation_gets_new_turns_only_after_it_used_them_up(run, store):
    tools, source = Outbox(), agent("max_iters 2")

    def resume(*replies):
        client = rt.ScriptedClient({"a": [*replies]})
        try:
            return run(source, llm_client=client, tools=tools, store=store, run_id="r")
        finally:
            assert len(client.requests) == len(replies)

    with pytest.raises(rt.ContractError, match="max_iters"):
        resume(SEND, LOOK)
    with pytest.raises(Crash):
        resume(LOOK, Crash())
    with pytest.raises(rt.ContractError, match="max_iters"):
        resume(LOOK)
    result = resume("done")
    assert (result.output, len(tools.keys)) == ("done", 1)
    assert [event.data["turn"] for event in result.trace if "turn" in event.data] == [*range(5)]
    metrics = store.run_metrics("r")
    assert (metrics.agent_turns, metrics.tool_calls) == (5, 4)


def test_a_conversation_goes_on_after_its_answers_were_rejected(run, store):
    tools, source = Outbox(), agent("returns int")
    keywords = {"tools": tools, "store": store, "run_id": "r"}
    with pytest.raises(rt.ContractError):
        run(source, llm_client=rt.ScriptedClient({"a": [SEND, "x", "y"]}), **keywords)
    assert run(source, llm_client=rt.ScriptedClient({"a": ["z", "7"]}), **keywords).output == 7
    assert (len(tools.keys), store.run_metrics("r").contract_violations) == (1, 3)


def test_a_run_without_an_id_is_stored_by_its_first_call_or_its_failure(run, store):
    def pay(to):
        (record,) = store.list_runs()
        return record.status

    assert run(PAY, {"to": "ada"}, tools={"pay": pay}, store=store).step_outputs == {"a": "running"}
    inside = "inputs { xs: [string] }"
    loop = thread('for x in inputs.xs limit 1 { step a { llm "m" { x } } }', inside=inside)
    with pytest.raises(rt.LimitError) as caught:
        run(loop, {"xs": ["one", "two"]}, llm_client=rt.DryRunClient(), store=store)
    assert store.get_run(caught.value.run_id).status == "failed"
