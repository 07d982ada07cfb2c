"""Whatever form a client has, a run asks it the same thing and knows whether it is dry."""

from types import SimpleNamespace
from unittest import mock

import pytest

import runtime_support as rt
from tests.support import Replies, thread

TYPED = thread(
    'step a { llm "m" { system { "Be exact." } "Count." max_tokens 9 returns int } }',
    "value { steps.a.output }",
)
AGENT = thread(
    'step a { agent "m" { system { "Be exact." } tools [save] "Go." } }', "text { steps.a.output }"
)
USAGE = {"input_tokens": 3, "output_tokens": 1}


class Seven(rt.ModelClient):
    def __init__(self):
        self.requests = []

    def respond(self, request):
        self.requests.append(request)
        return rt.AgentTurn("7", usage=USAGE)


class Shouting(Seven):
    def complete(self, model, prompt):
        return super().complete(model, prompt + "!")


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def complete(self, model, prompt):
        return self.inner.complete(model, prompt)

    def agent_step(self, model, messages, tools):
        return self.inner.agent_step(model, messages, tools)


class RespondingWrapper(rt.ModelClient):
    def __init__(self, inner):
        self.inner = inner

    def respond(self, request):
        return rt.AgentTurn(*(lambda t: (t.text, t.tool_calls))(self.inner.respond(request)))


def closure(inner):
    return SimpleNamespace(agent_step=lambda **asked: inner.agent_step(**asked))


@pytest.mark.parametrize("make", [Shouting, lambda: Wrapper(Seven())])
def test_a_call_that_is_handed_on_through_complete_stays_whole(run, make):
    client = make()
    result = run(TYPED, llm_client=client)
    (request,) = getattr(client, "inner", client).requests
    assert (request.system, request.max_tokens, request.step) == ("Be exact.", 9, "a")
    assert request.schema and request.prompt.startswith("Count.")
    assert request.prompt.endswith("!") == isinstance(client, Shouting)
    assert (result.output, result.trace[1].data["usage"]) == (
        7,
        USAGE | {"model": "m", "cost_usd": None},
    )


def test_another_call_that_a_wrapper_makes_is_not_given_the_steps_schema(run):
    class Moderated(Wrapper):
        def complete(self, model, prompt):
            self.inner.complete("guard", "Is this safe?")
            return super().complete(model, prompt)

    client = Moderated(Seven())
    result = run(TYPED, llm_client=client)
    assert [bool(request.schema) for request in client.inner.requests] == [False, True]
    assert rt.compute_metrics(result.trace).input_tokens == 6


@pytest.mark.parametrize(("method", "reply"), [("complete", "8"), ("respond", rt.AgentTurn("8"))])
def test_a_mocked_method_is_the_one_that_is_called(run, method, reply):
    client = rt.DryRunClient()
    with mock.patch.object(client, method, return_value=reply):
        assert run(TYPED, llm_client=client).output == 8


@pytest.mark.parametrize(
    "wrap",
    [
        lambda dry: dry,
        Wrapper,
        RespondingWrapper,
        closure,
        lambda dry: Wrapper(RespondingWrapper(dry)),
        lambda dry: SimpleNamespace(agent_step=dry.agent_step),
    ],
)
def test_a_dry_run_leaves_out_an_undeclared_tool_and_says_so(run, wrap):
    tools = {"save": lambda text: pytest.fail("it was called")}
    with pytest.warns(UserWarning, match=r"save may have side effects.*side_effects=False"):
        result = run(AGENT, llm_client=wrap(rt.DryRunClient()), tools=tools)
    assert "save may have side effects" in result.output


def test_a_wrapped_dry_client_spares_a_tool_step_and_is_stored_as_dry(run, tmp_path):
    source = thread(
        'step p { tool pay {} } step a { llm "m" { "Thanks." } }',
        before="tool pay() -> string writes idempotent",
    )
    tools = {"pay": lambda: pytest.fail("it was called")}
    with rt.RunStore(tmp_path / "runs.db") as store:
        run(source, llm_client=Wrapper(rt.DryRunClient()), tools=tools, store=store, run_id="r")
        assert store.get_run("r").dry


def test_a_hidden_dry_client_cannot_finish_a_real_run(run, tmp_path):
    keywords = {"llm_client": closure(rt.DryRunClient()), "tools": {"save": lambda text: text}}
    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(rt.SetupError, match="DryRunClient made up"):
            run(AGENT, store=store, run_id="r", **keywords)
        assert "dry-run" not in str(store.load_events("r"))


def test_a_client_that_holds_a_real_one_too_is_real(run):
    client = Wrapper(rt.ScriptedClient({"a": [rt.ToolCall("", "save", {"text": "x"}), "done"]}))
    client.inner.dry_run, client.spare = False, rt.DryRunClient()
    saved = []
    run(AGENT, llm_client=client, tools={"save": lambda text: saved.append(text)})
    assert saved == ["x"]


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ({"mm": "new"}, "no step calls the model 'mm'.*: m"),
        ({"m": ""}, "must be a name"),
        ("new", "mapping"),
    ],
)
def test_a_replacement_that_could_not_apply_is_refused(run, models, cause):
    client = Replies()
    with pytest.raises(rt.SetupError, match=cause):
        run(TYPED, llm_client=client, models=models)
    assert client.prompts == []


@pytest.mark.parametrize(
    ("items", "reply", "kept"),
    [
        ("returns [int]", "I could not find it, so I guessed.\n[1]", True),
        ("returns [int]", "[1, 2]", False),
        ('expect { one_of "yes" }', "**Yes**", True),
        ("", " as it is ", False),
    ],
)
def test_the_trace_has_the_reply_when_the_output_differs(run, items, reply, kept):
    result = run(thread(f'step a {{ llm "m" {{ "p" {items} }} }}'), llm_client=Replies(reply))
    assert result.trace[1].data.get("reply") == (reply if kept else None)


def test_the_trace_has_a_routes_reply(run):
    source = thread('step a { route "m" { "p" on "bug" -> end } }')
    chose = run(source, llm_client=Replies("Bug.")).trace[1]
    assert (chose.data["label"], chose.data["reply"]) == ("bug", "Bug.")


def test_only_a_tool_that_failed_counts_as_an_error(run):
    def save(text):
        return "error: 3 lines matched" if text == "grep" else 1 / 0

    calls = [rt.ToolCall("", "save", {"text": text}) for text in ("grep", "other")]
    result = run(AGENT, llm_client=rt.ScriptedClient({"a": [*calls, "done"]}), tools={"save": save})
    metrics = rt.compute_metrics(result.trace)
    assert (metrics.tool_calls, metrics.tool_errors) == (2, 1)
