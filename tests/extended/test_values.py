"""Values at the edges of their types."""

import enum
import types
from dataclasses import dataclass, make_dataclass

import pytest

import runtime_support as rt
from runtime_support.contracts.shapes import Shape
from runtime_support.contracts.values import plain
from tests.support import Replies, thread
from threadlang import compile_source, parse_program
from threadlang.execir import lower

NUMBER = thread("", "text { inputs.n }", inside="inputs { n: int }")


@pytest.mark.parametrize("number", [2**63 - 1, -(2**63)])
def test_an_int_has_64_bits(run, number):
    assert run(NUMBER, {"n": number}).output == str(number)
    for beyond in (number + number // abs(number), number * 10**5000):
        with pytest.raises(rt.InputError, match="Expected `int` [<>]="):
            run(NUMBER, {"n": beyond})


def test_a_reply_beyond_64_bits_is_asked_for_again(run):
    source = thread('step a { llm "m" { "p" returns int } }', "value { steps.a.output }")
    assert run(source, llm_client=Replies(str(2**63), "7")).output == 7


def test_an_enum_of_strings_is_its_value(run):
    tone = enum.Enum("Tone", {"CALM": "calm"}, type=str)
    source = thread('step a { llm "m" { "Be " + inputs.tone } }', "text { steps.a.output }")
    assert run(source, {"tone": tone.CALM}, llm_client=Replies()).output == "Be calm"


@pytest.mark.parametrize(("scores", "best"), [([], None), ([1, 3, 2], 3)])
def test_a_variable_that_starts_as_null_keeps_the_best(run, scores, best):
    steps = """
        let best = null
        for each in inputs.all { if each.score > best.score ?? 0 { let best = each } }
    """
    source = thread(
        steps,
        "value { best.score }",
        inside="inputs { all: [Draft] }",
        before="type Draft { score: int }",
    )
    assert run(source, {"all": [{"score": score} for score in scores]}).output == best


def test_fields_left_out_are_null_and_add_no_nodes(run):
    source = thread("", "value { R(b = 1) }", before="type R { a: int?, b: int, c: int? }")
    assert plain(run(source).output) == {"a": None, "b": 1, "c": None}
    assert [*lower(parse_program(source)).body[-1].value.fields] == ["b"]


def test_descriptions_reach_the_schema_when_python_drops_docstrings():
    record = "/// A bill.\ntype R {\n/// Who: the\n/// sender.\nfrom: string? }"
    code = compile_source(thread("", "value { R() }", before=record))
    module = types.ModuleType(__name__)
    exec(compile(code, "r_flow.py", "exec", optimize=2), vars(module))
    schema = Shape(module.R).schema
    assert "A bill." not in module.R.__doc__ and schema["description"] == "A bill."
    assert schema["properties"]["from"]["description"] == "Who: the sender."


@dataclass(frozen=True)
class Note:
    text: str | None
    scores: list[float]


def test_a_snapshot_is_a_copy_in_the_declared_type():
    shape, notes = Shape(list[Note]), [Note(None, [1])]
    kept = shape.snapshot(notes)
    for each in (notes, shape.convert(kept)):
        each[0].scores.append(2)
    assert repr(plain(kept)) == "[{'text': None, 'scores': [1.0]}]"
    assert shape.convert(kept) == [Note(None, [1.0])]


@pytest.mark.parametrize("note", [Note("x" * 10_000, []), Note(None, [1.0] * 100_000)])
def test_a_snapshot_refuses_a_value_that_sharing_makes_vast(note):
    with pytest.raises(rt.LimitError, match="over the limit"):
        Shape(list[list[Note]]).snapshot([[note] * 100] * 100)


def test_a_snapshot_refuses_records_that_share_records():
    kind, value = int, 1
    for _ in range(12):
        kind = make_dataclass("R", [(f"f{n}", kind) for n in range(100)], frozen=True)
        value = kind(*[value] * 100)
    with pytest.raises(rt.LimitError, match="over the limit"):
        Shape(kind).snapshot(value)
