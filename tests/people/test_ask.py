"""`ask`: a person gives a value of a declared type."""

import json
import shlex

import pytest

import runtime_support as rt
from tests.frontend.support import only_error
from tests.people.flows import DRAFT, EDITED, MAIL, REFUNDS, Shop
from tests.support import load_module, thread
from threadlang import compile_program, load_ir_bytes, parse_program, run_program
from threadlang.analysis.graph import mermaid
from threadlang.analysis.plan import plan_of
from threadlang.syntax.formatter import format_source
from threadlang.workflow_ir import canonical_ir_bytes

TYPES = """type Yes { n: int min 1 max 5 }  type No { why: "a" | "b" }  type Reply = Yes | No
type Pair { first: Reply?, second: Reply? }"""


def asking(items):
    return thread(f'step q {{ ask {{ "Q?" {items} }} }}', "value { steps.q.output }", before=TYPES)


def waiting(store, source):
    with pytest.raises(rt.Suspended, match="waits for an answer at"):
        run_program(parse_program(source), {}, store=store, run_id="r", upgrade=True)


def test_a_person_edits_a_drafted_mail_before_it_is_sent(run, store):
    shop = Shop()
    with pytest.raises(rt.Suspended):
        run(MAIL, shop, store=store, run_id="r")
    (question,) = store.questions("r")
    assert (question.site, question.default) == ("edit", DRAFT)
    assert question.schema["properties"]["body"]["maxLength"] == 200
    store.answer("r", "edit", {"to": "ann", "body": "Hello"})
    assert store.questions("r") == []
    assert run(MAIL, shop, store=store, run_id="r").output.body == "Hello"
    assert (shop.done, shop.asked) == ([("send", "Hello")], 1)


def test_an_answerer_may_edit_the_default_in_place(run):
    def edit(request):
        request.default["body"] = "Hello"
        return request.default

    result = run(MAIL, Shop(), answerer=edit)
    assert rt.plain(result.output) == EDITED
    assert [e.data["default"] for e in result.trace if e.phase == "approval"] == [DRAFT]


@pytest.mark.parametrize(
    ("returns", "wrong", "named", "right"),
    [
        ("string", True, "Expected `str`", ""),
        ("int", 1.5, "Expected `int`", 0),
        ("float", float("nan"), "Expected `float`", 2.5),
        ("bool", "yes", "Expected `bool`", False),
        ("[int]?", ["1"], r"\$\[0\]", None),
        ("Yes", {"n": 6}, r"<= 5 - at `\$.n`", {"n": 5}),
        ("Yes", {"n": 1, "m": 1}, "unknown field `m`", {"n": 1}),
        ("Reply", {"n": 1}, "`type`", {"type": "Yes", "n": 1}),
        ("Reply", {"type": "No", "why": "c"}, r"\$.why", {"type": "No", "why": "b"}),
        ("Pair", {"first": {"type": "Maybe"}}, "Maybe", {"first": None, "second": None}),
    ],
)
def test_a_wrong_value_is_refused_by_name_and_the_run_waits(store, returns, wrong, named, right):
    waiting(store, source := asking(f"returns {returns}"))
    with pytest.raises(rt.WrongAnswer, match=named):
        store.answer("r", "q", wrong)
    assert store.get_run("r").waiting == {"q": "Q?"}
    assert store.answer("r", "q", right) == store.answer("r", "q", right)
    run_program(parse_program(source), {}, store=store, run_id="r")
    assert store.get_run("r").output == right


def test_a_record_answers_for_its_union_and_the_first_answer_stands(store):
    flow = load_module(source := asking("returns Reply"))
    waiting(store, source)
    store.answer("r", "q", flow.Yes(n=2))
    with pytest.raises(rt.WrongState, match="answered already"):
        store.answer("r", "q", flow.Yes(n=3))
    assert flow.run({}, store=store, run_id="r").output == flow.Yes(n=2)


def test_a_wrong_value_from_an_answerer(run, store, caplog):
    with pytest.raises(rt.WrongAnswer, match="Expected `str`"):
        run(asking(""), answerer=lambda _: 1)
    with pytest.raises(rt.Suspended):
        run(asking(""), answerer=lambda _: 1, store=store, run_id="r")
    assert "Expected `str`" in caplog.text and store.get_run("r").waiting == {"q": "Q?"}


def test_an_answerer_takes_approvals_too_but_an_approver_takes_no_question(run):
    source = thread('step ok { approve { "Go?" } }', "value { steps.ok.output }")
    assert run(source, answerer=lambda asked: asked.schema == {"type": "boolean"}).output is True
    shop = Shop()
    with pytest.raises(rt.SetupError, match="answerer="):
        run(MAIL, shop, approver=lambda _: True)
    assert shop.asked == 0


@pytest.mark.parametrize("edited", ["returns float", "returns int default 2"])
def test_an_answer_does_not_carry_over_to_another_type_or_default(store, edited):
    waiting(store, asking("returns int"))
    store.answer("r", "q", 1)
    waiting(store, asking(edited))
    assert [each.site for each in store.questions("r")] == ["q"]


def test_the_printed_command_answers(cli, write):
    write("t.thread", asking("default Yes(n = 1) returns Reply"))
    code, _, err = cli("t.thread", "--store", "runs.db")
    assert code == 3 and 'default: {"type":"Yes","n":1}' in err
    words = shlex.split(err.partition("answer with: ")[2].partition("\n")[0])
    command = words[words.index("answer") : -1]
    assert command[-2:] == ["--site", "q"]
    for wrong, said in [("yes", "not valid JSON"), ('{"type":"Yes","n":9}', "$.n")]:
        code, _, err = cli(*command, wrong)
        assert code == 2 and said in err
    assert cli("approve", *command[1:])[0] == 2
    assert cli(*command, '{"type":"Yes","n":4}')[0] == 0
    assert '"n":4' in cli("show", command[1], "--store", "runs.db")[1]
    assert json.loads(cli("t.thread", "--store", "runs.db", "--resume", command[1])[1])["n"] == 4


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ("default 1", "the default"),
        ('default "a" default "b"', "second `default`"),
        ('"more"', "`default`, `returns`"),
        ("returns file", "an answer cannot hold a file"),
        ("returns int max 3", "bounds a field"),
    ],
)
def test_mistakes(items, said):
    assert said in only_error(asking(items)).message


def test_the_new_words_can_still_be_names(run):
    source = thread(
        'let default = "d"  step ask { ask { default  default default } }',
        "text { steps.ask.output }",
    )
    assert run(source, answerer=lambda asked: asked.question + asked.default).output == "dd"


@pytest.mark.parametrize("source", [MAIL, REFUNDS])
def test_formatting_and_workflow_ir_keep_the_program(source):
    ir = compile_program(parse_program(source))
    assert load_ir_bytes(canonical_ir_bytes(ir)) == ir
    assert compile_program(parse_program(format_source(source))) == ir


def test_a_question_is_no_approval_in_a_plan():
    plan = plan_of(program := parse_program(MAIL))
    assert (plan.questions, plan.approvals, plan.unapproved_writes) == (["edit"], [], ["send"])
    assert "ask" in mermaid(program)
