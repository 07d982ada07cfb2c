"""What the compiler carries from one declaration to both engines and to `plan`."""

import pytest

from tests.support import load_module, thread
from threadlang import ParseError, compile_program, load_ir_bytes, parse_program, run_program
from threadlang.analysis.plan import plan_of
from threadlang.check.functions import FUNCTIONS
from threadlang.check.types import Scalar
from threadlang.engine import workflow_of


def test_a_row_of_the_table_is_a_whole_function(monkeypatch):
    truth = FUNCTIONS["len"]._replace(returns=lambda _: Scalar.BOOL, python="bool")
    monkeypatch.setitem(FUNCTIONS, "any_text", truth)
    source = thread(
        "if any_text(inputs.note) { step w { tool pay {} } }",
        "value { any_text(inputs.note) }",
        inside="inputs { note: string? }",
        before="tool pay() -> bool writes",
    )
    program, module = parse_program(source), load_module(source)
    assert load_ir_bytes(compile_program(program).canonical).program == program
    assert plan_of(program).unapproved_writes == ["pay"]
    for note in (None, "", "x"):
        given = {"tools": {"pay": lambda: True}}
        assert module.run({"note": note}, **given).output is bool(note)
        assert run_program(program, {"note": note}, **given).output is bool(note)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        ("len()", "`len` takes 1 value, and this call has 0"),
        ('len("a", "b")', "`len` takes 1 value, and this call has 2"),
        ('lenn("a")', "did you mean `len`"),
    ],
)
def test_a_wrong_call_is_refused(call, says):
    with pytest.raises(ParseError, match=says):
        parse_program(thread("", f"value {{ {call} }}"))


def test_an_inputs_description_reaches_both_engines_and_no_hash():
    inside = 'inputs {\n/// The "text".\ntext: string\n/// How many.\nAnnotated: int? }'
    source = thread("", inside=inside)
    program = parse_program(source)
    expected = {"text": 'The "text".', "Annotated": "How many."}
    workflow = load_module(source).WORKFLOW
    assert workflow.inputs.descriptions == workflow_of(program).inputs.descriptions == expected
    described, bare = plan_of(program), plan_of(parse_program(source.replace("///", "//")))
    assert {name: each.description for name, each in described.inputs.items()} == expected
    assert (described.fingerprint, described.digest) == (bare.fingerprint, bare.digest)
