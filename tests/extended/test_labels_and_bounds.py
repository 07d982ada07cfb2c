"""Labels with meanings or from a list, and `min` and `max`."""

import json

import pytest

import runtime_support as rt
from tests.frontend.support import only_error
from tests.support import Replies, load_module, thread
from threadlang import canonical_ir_bytes, compile_program, load_ir_bytes, parse_program
from threadlang.analysis.plan import plan_of

TEAM = 'type Team = "refund" means "Wants money back" | "bug" means "Something is broken"\n'
MEANINGS = "refund: Wants money back\nbug: Something is broken"
PLAN = "type Plan { tasks: [string] min 1 max 3, score: int min 1 max 5, title: string? max 4 }\n"
GOOD = {"tasks": ["a"], "score": 5, "title": "café"}
PLANNED = thread(
    'step a { llm "m" { "Plan" returns Plan } }', "text { steps.a.output }", before=PLAN
)
CHOSEN = thread(
    "step teams { tool teams { } }"
    ' step a { llm "m" { "Which?" expect { one_of steps.teams.output } } }',
    "text { steps.a.output }",
    before="tool teams() -> [string]",
)


def schema_in(prompt):
    return json.loads(prompt.partition("schema: ")[2])


def test_labels_reach_the_model_in_order_with_their_meanings(run):
    before = TEAM + 'type R {\n/// Who.\nteam: Team, x: "a" | "b"?, y: "b" | "a"?, z: ["b" | "a"] }'
    client = Replies('{"team": "Bug", "x": null, "y": "a", "z": []}')
    source = thread(
        'step a { llm "m" { "p" returns R } }', "text { steps.a.output.team }", before=before
    )
    assert run(source, llm_client=client).output == "bug"
    team, x, y, z = schema_in(client.prompts[0])["properties"].values()
    assert team == {"type": "string", "enum": ["refund", "bug"], "description": f"Who.\n{MEANINGS}"}
    orders = [x["anyOf"][0]["enum"], y["anyOf"][0]["enum"], z["items"]["enum"]]
    assert orders == [["a", "b"], ["b", "a"], ["b", "a"]]


@pytest.mark.parametrize(
    "step",
    [
        'llm "m" { "p" returns Team }',
        'llm "m" { "p" expect { one_of "refund" means "Wants money back", '
        '"bug" means "Something is broken" } }',
        'route "m" { "p" on "refund" means "Wants money back" -> end '
        'on "bug" means "Something is broken" -> end }',
    ],
)
def test_a_ticket_is_classified_into_described_labels(run, step):
    source, client = (
        thread(f"step a {{ {step} }}", "text { steps.a.output }", before=TEAM),
        Replies("Bug."),
    )
    assert run(source, llm_client=client).output == "bug"
    assert MEANINGS in client.prompts[0].replace("\\n", "\n")


def test_a_ticket_is_classified_into_labels_from_a_database(run):
    client, tools = Replies("ops", "**sales, EU**"), {"teams": lambda: ["Support", "Sales, EU"]}
    assert run(CHOSEN, llm_client=client, tools=tools).output == "Sales, EU"
    assert 'exactly one of: "Support", "Sales, EU".' in client.prompts[0]
    assert run(CHOSEN, llm_client=rt.DryRunClient(), tools=tools).output == "Support"


@pytest.mark.parametrize(
    ("labels", "fault"),
    [([], "is empty"), (["a", "a"], "'a' twice"), (["a", "A "], "only in case"), ([" "], "blank")],
)
def test_an_unusable_list_is_refused_before_the_call(run, labels, fault):
    client = Replies()
    with pytest.raises(rt.ContractError, match=fault) as caught:
        run(CHOSEN, llm_client=client, tools={"teams": lambda: labels})
    assert (caught.value.step, client.prompts) == ("a", [])


def test_a_plan_of_four_tasks_is_asked_for_again(run):
    client = Replies(json.dumps(GOOD | {"tasks": [*"abcd"]}), json.dumps(GOOD))
    assert json.loads(run(PLANNED, llm_client=client).output) == GOOD
    tasks = schema_in(client.prompts[0])["properties"]["tasks"]
    assert (tasks["minItems"], tasks["maxItems"]) == (1, 3)
    assert "length <= 3 - at `$.tasks`" in client.prompts[1]
    assert json.loads(run(PLANNED, llm_client=rt.DryRunClient()).output)["score"] == 1


@pytest.mark.parametrize("change", [{"tasks": []}, {"score": 0}, {"score": 6}, {"title": "12345"}])
def test_bounds_hold_wherever_a_record_comes_from(change):
    bad, before = GOOD | change, PLAN + "tool make() -> Plan"
    given = load_module(thread("", before=before, inside="inputs { p: Plan }"))
    with pytest.raises(rt.InputError, match=next(iter(change))):
        given.run({"p": bad})
    with pytest.raises(rt.ToolError, match=next(iter(change))):
        load_module(thread("step a { tool make { } }", before=before)).run(
            {}, tools={"make": lambda: bad}
        )


def test_inputs_and_constructed_records_are_bounded(run):
    inside = "inputs {\n/// How good.\nn: int min -1 max 9 = 2, f: float? max 0.5 }"
    source = thread(
        "", 'value { Plan(tasks = ["a"], score = inputs.n) }', before=PLAN, inside=inside
    )
    assert run(source, {"f": 0.5}).output.score == 2
    for given in ({"n": -2}, {"f": 0.6}):
        with pytest.raises(rt.InputError, match="Expected `"):
            run(source, given)
    with pytest.raises(rt.ContractError, match="`score` of Plan is 9, and its `max` is 5"):
        run(source, {"n": 9})


@pytest.mark.parametrize("source", [PLANNED, CHOSEN, thread("", before=TEAM)])
def test_workflow_ir_holds_them(source):
    program = parse_program(source)
    assert load_ir_bytes(canonical_ir_bytes(compile_program(program))).program == program


@pytest.mark.parametrize(
    ("before", "steps", "message"),
    [
        ("type R { n: int min 3 max 1 }", "", "no value has"),
        ("type R { n: int min 1, max 3 }", "", "must follow its type"),
        ("", 'step a { llm "m" { "p" expect { one_of a, b } } }', "in double quotes"),
        ("type R { n: int min 0.5 }", "", "must be an `int`"),
        ("type R { n: string min -1 }", "", "is a length"),
        ("type R { n: bool max 1 }", "", "but this is `bool`"),
        ("tool t(n: int max 1) -> int", "", "this is a parameter"),
        (PLAN, "let p = Plan(tasks = [], score = 1)", "has a length of 0, and its `min` is 1"),
        ("", 'step a { llm "m" { "p" returns [string] max 3 } }', "bounds a field or an input"),
        (TEAM, 'step a { llm "m" { "p" expect { one_of Team } } }', "this is a type"),
        ("", 'step a { llm "m" { "p" expect { one_of [1] } } }', "must be `string`"),
        ("", 'step a { llm "m" { "p" expect { one_of ["a", "A"] } } }', "only in case"),
    ],
)
def test_mistakes_are_explained(before, steps, message):
    assert message in only_error(thread(steps, before=before)).message


def test_the_new_words_are_still_names(run):
    before = "type R { n: int  min: int  max: int  is: int  means: int }"
    steps = "let is = 1  let r = R(n = is  is = 2  min = 3  max = 4  means = 5)"
    assert run(thread(steps, "value { r.is }", before=before)).output == 2


def test_a_field_does_not_hide_the_marks_of_another(run):
    before = 'type R { rt: int?  Annotated: int?  n: int? max 1  k: "b" | "a"? }'
    output = run(thread("", "text { R(rt = 2, n = 1) }", before=before)).output
    assert json.loads(output) == {"rt": 2, "Annotated": None, "n": 1, "k": None}


def test_a_plan_shows_the_bounds_of_an_input():
    program = parse_program(thread("", inside="inputs { n: int min 0 max 3 }"))
    assert plan_of(program).inputs["n"].type == "int min 0 max 3"
