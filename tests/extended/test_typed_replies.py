"""`returns`, `check` and `retries`, and typed values in and out."""

import asyncio
import dataclasses
import json

import pytest

import runtime_support as rt
from runtime_support.contracts.replies import ReplyType
from runtime_support.contracts.shapes import Shape
from runtime_support.contracts.values import plain
from tests.support import Replies, load_module, thread

FINDING = """
/// One problem.
type Finding {
  severity: "low" | "high"
  /// What is wrong.
  note: string
  from: float?
}
tool vet(finding: Finding) -> string
"""
GOOD = {"severity": "low", "note": "use ```code``` and }", "from": 1.0}


def typed(extra="", kind="llm"):
    step = f'step a {{ {kind} "m" {{ "p" returns Finding {extra} }} }}'
    return thread(step, "value { steps.a.output }", before=FINDING)


@pytest.mark.parametrize(
    "wrapping",
    ["%s", "```json\n%s\n```", "```%s```", "See [1]: %s.\nDone {ok}", "Odd [ text\n```\n%s\n```"],
)
def test_json_is_found_among_prose(run, wrapping):
    output = run(typed(), llm_client=Replies(wrapping % json.dumps(GOOD))).output
    assert (type(output).__name__, output.from_, plain(output)) == ("Finding", 1.0, GOOD)
    with pytest.raises(dataclasses.FrozenInstanceError):
        output.note = ""


@pytest.mark.parametrize(
    ("reply", "violation"),
    [
        (json.dumps(GOOD | {"severity": "hgih"}), "at `$.severity`"),
        (json.dumps(GOOD | {"from": "one"}), "at `$.from`"),
        ('{"severity": "low"}', "missing required field `note`"),
        (json.dumps(GOOD)[:-9], "no valid JSON"),
        (json.dumps(GOOD) + "\nor\n" + json.dumps(GOOD | {"note": ""}), "more than one"),
    ],
)
def test_a_bad_reply_is_retried_once_with_its_fault(run, reply, violation):
    client = Replies(reply, json.dumps(GOOD))
    assert plain(run(typed(), llm_client=client).output) == GOOD
    assert violation in client.prompts[1] and reply in client.prompts[1]


def test_the_prompt_has_system_text_first_and_the_schema_last(run):
    client = Replies(json.dumps(GOOD))
    run(typed('system { "Be brief." }'), llm_client=client)
    opening, _, schema = client.prompts[0].partition("JSON schema: ")
    assert opening.startswith("Be brief.\n\np\n\n")
    schema = json.loads(schema)
    assert schema["description"] == "One problem."
    assert schema["properties"]["note"] == {"type": "string", "description": "What is wrong."}
    assert schema["required"] == ["severity", "note", "from"]


def test_a_check_sees_the_record_and_retries_are_counted(run):
    client = Replies(*[json.dumps(GOOD)] * 9)
    tools = {"vet": lambda finding: f"{finding.severity} is too low"}
    with pytest.raises(rt.ContractError, match="all 4 replies.*low is too low"):
        run(typed("expect { check vet } retries 3"), llm_client=client, tools=tools)
    assert len(client.prompts) == 4


def test_an_agent_mends_its_typed_answer(run):
    client = Replies(rt.AgentTurn("no idea"), rt.AgentTurn(json.dumps(GOOD)))
    assert plain(run(typed("max_iters 1", "agent"), llm_client=client).output) == GOOD
    assert "violated the output contract" in client.messages[-1]["content"]


def test_a_dry_run_gives_a_valid_value(run):
    assert run(typed(), llm_client=rt.DryRunClient()).output.severity in ("low", "high")


def test_a_checkpoint_gives_back_the_same_class(tmp_path):
    module = load_module(typed())
    with rt.RunStore(tmp_path / "runs.db") as store:
        first = module.run({}, llm_client=Replies(json.dumps(GOOD)), store=store)
        again = module.run({}, llm_client=Replies(), store=store, run_id=first.run_id)
    assert again == first
    assert type(again.output) is type(again.step_outputs["a"]) is module.Finding


def test_declared_inputs_are_validated_filled_in_and_shown(run):
    declared = "inputs { f: Finding, n: float = 1, tags: [string] = [], note: string? }"
    emit = 'text { inputs.n + " " + inputs.tags + inputs.note + inputs.f }'
    source = thread("", emit, inside=declared, before=FINDING)
    finding = {"severity": "low", "note": "é"}
    assert run(source, {"f": finding}).output == '1.0 []{"severity":"low","note":"é","from":null}'
    for inputs, problem in [
        ({"f": finding, "n": True}, "at `n`"),
        ({"f": finding, "n": float("nan")}, "at `n`"),
        ({"f": finding, "tags": [1]}, r"at `tags\[0\]`"),
        ({"f": finding | {"form": 1}}, "unknown field `form`"),
        ({"f": finding, "m": 1}, "unknown input: m"),
    ]:
        with pytest.raises(rt.InputError, match=problem):
            run(source, inputs)


@pytest.mark.parametrize("reasoning", ["<think>Hm.</think>", "Let me see.</think>\n\n"])
@pytest.mark.parametrize(
    "step",
    [
        'llm "m" { "p" }',
        'llm "m" { "p" expect { max_chars 3 } }',
        'llm "m" { "p" expect { one_of "yes", "no" } }',
        'llm "m" { "p" returns "yes" | "no" }',
        'route "m" { "p" on "yes" -> end }',
        'agent "m" { "p" }',
    ],
)
def test_a_plain_clients_reasoning_is_no_part_of_an_output(run, step, reasoning):
    reply = rt.AgentTurn(f"{reasoning}yes") if "agent" in step else f"{reasoning}yes"
    source = thread(f"step a {{ {step} }}", 'llm "m" { steps.a.output }')
    result = run(source, llm_client=Replies(reply, f"{reasoning}done"))
    assert (result.step_outputs["a"], result.output) == ("yes", "done")


@pytest.mark.parametrize(("opening", "withdrawn"), [("<think>", []), ("", ["Hm.</think>\n\nyes"])])
def test_reasoning_does_not_stand_in_a_stream(opening, withdrawn):
    module = load_module(thread('step a { llm "m" { "p" } }', "text { steps.a.output }"))
    client = rt.ScriptedClient({"a": f"{opening}Hm.</think>\n\nyes"})

    async def collect():
        return [event async for event in module.astream({}, llm_client=client)]

    events = asyncio.run(collect())
    assert [event.text for event in events if isinstance(event, rt.Withdrawn)] == withdrawn
    assert [event.text for event in events if isinstance(event, rt.Delta)] == [*withdrawn, "yes"]


def test_a_run_whose_prompt_had_a_bare_schema_is_replayed(tmp_path, monkeypatch):
    source = thread('step a { llm "m" { "p" returns [int] } }', "value { steps.a.output }")
    with rt.RunStore(tmp_path / "runs.db") as store:
        with monkeypatch.context() as as_in_1_0:
            as_in_1_0.setattr(ReplyType, "schema", Shape(list[int]).schema)
            old = load_module(source).run({}, llm_client=Replies("[1]"), store=store)
        assert old.trace[0].data["prompt"].endswith('{"type":"integer"}}')
        client = rt.ReplayClient(store, old.run_id)
        assert load_module(source).run({}, llm_client=client).output == [1]
