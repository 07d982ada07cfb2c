"""Unions of records: their JSON, their replies, and `is`."""

import json
from dataclasses import dataclass

import pydantic
import pytest

import runtime_support as rt
from tests.frontend.support import only_error
from tests.support import Replies, load_module, thread

TYPES = """
type Answer { text: string, id: int? }
type Refusal { reason: string, id: int? }
type Reply = Answer | Refusal
type Box { one: Reply?, many: [Reply], plain: Answer }
"""
ANSWER = {"type": "Answer", "text": "Yes", "id": 1}
REFUSAL = {"type": "Refusal", "reason": "No", "id": None}
BARE = {"text": "Yes", "id": 1}
ASK = 'step ask { llm "m" { "Question"  returns Reply } }\n'
ASKED = thread(ASK, "text { steps.ask.output }", before=TYPES)


def test_a_result_or_a_refusal_is_branched_on(run):
    steps = (
        ASK + 'let reply = steps.ask.output\nif reply is Refusal { return "No: " + reply.reason }'
    )
    source = thread(steps, "text { reply.text }", before=TYPES)
    for reply, output in ((ANSWER, "Yes"), (REFUSAL, "No: No")):
        assert run(source, llm_client=Replies(json.dumps({"value": reply}))).output == output
    assert run(source, llm_client=rt.DryRunClient()).output == "dry-run"


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(REFUSAL),
        "{'reason': 'No', 'Type': 'refusal',}",
        'Sorry:\n```json\n{"value": {"type": "Refusal", "reason": "No"}}\n```',
        '{"reason": "No"}',
    ],
)
def test_a_reply_with_one_reading_is_read(reply):
    assert json.loads(load_module(ASKED).run({}, llm_client=Replies(reply)).output) == REFUSAL


@pytest.mark.parametrize(
    "reply",
    [
        '{"text": "Yes", "reason": "No"}',
        '{"id": 1}',
        "{}",
        '{"type": "Answer", "reason": "No"}',
        '{"type": "Other", "reason": "No"}',
        '{"type": null, "reason": "No"}',
        '{"type": "Answer", "type": "Refusal", "text": "Yes", "reason": "No"}',
        '{"Refusal": {"reason": "No"}}',
        "Refusal",
        f"{json.dumps(ANSWER)}\n{json.dumps(REFUSAL)}",
    ],
)
def test_any_other_reply_is_asked_for_again(reply):
    client = Replies(reply, json.dumps(ANSWER))
    assert json.loads(load_module(ASKED).run({}, llm_client=client).output) == ANSWER
    assert len(client.prompts) == 2


def test_json_has_the_type_only_where_the_union_is_declared(run):
    steps = """let a = Answer(text = "Yes", id = 1)
    let both = [a, Refusal(reason = "No")]
    let box = Box(one = a, many = both, plain = a)"""
    emit = 'text { "[" + a + "," + both + "," + box + "," + box.one + "," + join(both, ",") + "]" }'
    box = {"one": ANSWER, "many": [ANSWER, REFUSAL], "plain": BARE}
    found = json.loads(run(thread(steps, emit, before=TYPES)).output)
    assert found == [BARE, [ANSWER, REFUSAL], box, ANSWER, ANSWER, REFUSAL]


def test_text_has_the_type_of_a_union_inside_a_union(run):
    before = TYPES + "type Held { reply: Reply }  type Outer = Held | Refusal"
    source = thread("", "text { inputs.o }", before=before, inside="inputs { o: Outer }")
    given = {"type": "Held", "reply": ANSWER}
    assert json.loads(run(source, {"o": given}).output) == given


def test_a_stored_run_keeps_the_type_everywhere(run, tmp_path):
    steps = """step pass { tool relay { reply = inputs.reply } }
    step gate { approve { "Go on?" } }
    if steps.pass.output is Answer { return Refusal(reason = "No") }"""
    before = TYPES + "tool relay(reply: Reply) -> Reply"
    source = thread(
        steps, "value { inputs.reply }", before=before, inside="inputs { reply: Reply }"
    )
    seen = []

    def relay(reply):
        seen.append(type(reply).__name__)
        return reply

    with rt.RunStore(tmp_path / "runs.db") as store:
        keywords = {"tools": [relay], "store": store, "run_id": "r"}
        with pytest.raises(rt.Suspended):
            run(source, {"reply": ANSWER}, **keywords)
        for _ in range(2):
            result = run(source, {"reply": ANSWER}, approver=lambda _: True, **keywords)
            assert (result.output.reason, result.step_outputs["pass"].text) == ("No", "Yes")
        record = store.get_run("r")
    assert (seen, record.inputs, record.output) == (["Answer"], {"reply": ANSWER}, REFUSAL)


def test_an_input_is_a_record_or_json_that_names_one():
    module = load_module(thread("", "text { inputs.b }", before=TYPES, inside="inputs { b: Box }"))
    assert module.Reply == module.Answer | module.Refusal
    answer = module.Answer("Yes", 1)
    given = {"one": answer, "many": [REFUSAL, answer], "plain": answer}
    found = json.loads(module.run({"b": given}).output)
    assert found == {"one": ANSWER, "many": [REFUSAL, ANSWER], "plain": BARE}
    with pytest.raises(rt.InputError, match=r"`type` - at `b.one`"):
        module.run({"b": given | {"one": BARE}})


def test_records_with_the_same_fields_stay_apart(run):
    @dataclass
    class Yes:
        why: str

    @dataclass
    class No:
        why: str

    class Result(pydantic.BaseModel):
        why: str

    def flip(vote: Yes | No):
        return Result(why=type(vote).__name__)

    before = """type Yes { why: string } type No { why: string } type Result { why: string }
    tool flip(vote: Yes | No) -> Yes | Result"""
    steps = """step a { llm "m" { "p" returns Yes | No } }
    step b { tool flip { vote = steps.a.output } }"""
    source = thread(steps, "text { steps.b.output + steps.a.output.why }", before=before)
    client = rt.ScriptedClient({"a": No("!")})
    assert run(source, llm_client=client, tools=[flip]).output == '{"type":"Result","why":"No"}!'
    with pytest.raises(rt.ToolError, match="which of Yes, Result"):
        run(source, llm_client=client, tools={"flip": lambda vote: {"why": ""}})


@pytest.mark.parametrize(
    ("before", "steps", "message"),
    [
        ("type U = Answer | string", "", "a union is of records"),
        ("type U = Answer | null", "", "null is not one of the choices"),
        ("type U = Reply | Answer", "", "`Answer` twice"),
        ("type K { type: string } type U = Answer | K", "", "a field called `type`"),
        ("type U = Answer | V  type V { next: U? }", "", "would contain itself"),
        ("type U = [string]", "", "names labels or a union"),
        ("", "let a = Reply()", "is not a record"),
        ("", ASK + "let a = steps.ask.output.text", "not a field of every record"),
        ("", ASK + "let a = steps.ask.output is Box", "`Reply` is never `Box`"),
        ("", ASK + "let a = steps.ask.output is null", "which record of a union"),
        ("", 'let a = "x" is Answer', "but this is `string`"),
    ],
)
def test_mistakes_are_explained(before, steps, message):
    assert message in only_error(thread(steps, before=TYPES + before)).message


RELAYED = thread(
    ASK + "step pass { tool relay { replies = inputs.replies } }",
    "value { flatten([steps.pass.output, [steps.ask.output]]) }",
    before=TYPES + "tool relay(replies: [Reply]) -> [Reply]",
    inside="inputs { replies: [Reply] }",
)


def relay_client():
    return rt.ScriptedClient({"ask": json.dumps(ANSWER)})


def test_verify_tries_each_record(cli, write):
    steps = ASK + "if steps.ask.output is Refusal && steps.ask.output.id == 7 { return 1 }"
    write("t.thread", thread(steps, "value { 0 }", before=TYPES))
    cli("compile", "t.thread", "-o", "out")
    assert "4 of 4" in cli("verify", "t.thread", "out/t_flow.py").out


def test_a_list_of_unions_that_sharing_makes_vast_is_refused(run):
    steps = "let xs = for n in inputs.ns { yield Box(one = inputs.r, many = [], plain = inputs.a) }"
    inside = "inputs { ns: [int], r: Reply, a: Answer }"
    source = thread(steps, "value { xs }", before=TYPES, inside=inside)
    inputs = {"ns": [0] * 1000, "r": REFUSAL | {"reason": "x" * 10**6}, "a": BARE}
    with pytest.raises(rt.LimitError, match="over the limit"):
        run(source, inputs)


def test_mixed_records_keep_their_order_and_their_files(run):
    before = TYPES + "type Scan { page: file, reply: Reply? } type Any = Scan | Box | Refusal"
    source = thread("", "value { inputs.all }", before=before, inside="inputs { all: [Any?] }")
    page = rt.File(b"text", name="a.txt")
    box = {"type": "Box", "one": None, "many": [REFUSAL, ANSWER, REFUSAL], "plain": BARE}
    scan = {"type": "Scan", "page": page, "reply": ANSWER}
    result = run(source, {"all": [box, None, scan, REFUSAL, box]})
    assert result.output[2].page == page
    traced = [box, None, scan | {"page": page.reference()}, REFUSAL, box]
    assert result.trace[-1].data["output"] == traced
