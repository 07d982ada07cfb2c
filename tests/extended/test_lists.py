"""`for n, x`, and the functions on lists and text."""

import pytest

import runtime_support as rt
from tests.frontend.support import only_error, output_type, typed
from tests.support import Replies, thread
from threadlang import compile_program, load_ir_bytes, parse_program

INPUTS = "inputs { xs: [string], ns: [int], none: [int]?, text: string? }"
GIVEN = {"xs": ["a", "b", "c"], "ns": [1, 2, 3]}

VALUES = {
    'join(inputs.xs, ", ")': "a, b, c",
    'join([[1], null, []], "-")': "[1]--[]",
    'join(inputs.none, "-")': "",
    'contains(inputs.xs, "b")': "true",
    'contains(["ab"], "a")': "false",
    'contains("ab", "a")': "true",
    'contains(inputs.text, "")': "false",
    "first(inputs.xs) + last(inputs.xs)": "ac",
    "first(inputs.none) ?? last([]) ?? -1": "-1",
    "take(inputs.ns, 2)": "[1,2]",
    "take(inputs.ns, 9)": "[1,2,3]",
    "take(inputs.ns, -1)": "[]",
    "flatten([inputs.ns, inputs.none, [4]])": "[1,2,3,4]",
    "flatten([[[1]], [[2]]])": "[[1],[2]]",
    "sum(inputs.ns)": "6",
    "sum([first(inputs.none), 2, -1])": "1",
    "sum([])": "0",
    "sum([1e16, 1, -1e16])": "1.0",
}


def test_the_functions(run):
    listed = ", ".join(f'"" + ({expression})' for expression in VALUES)
    output = run(thread("", f"value {{ [{listed}] }}", inside=INPUTS), GIVEN).output
    assert dict(zip(VALUES, output, strict=True)) == VALUES


@pytest.mark.parametrize("loop", ["for", "parallel for"])
def test_a_loop_counts_from_one(run, loop):
    steps = f'let lines = {loop} n, x in inputs.xs {{ yield """[${{n}}] ${{x}}""" if n != 2 }}'
    source = thread(steps, 'text { join(lines, " ") }', inside=INPUTS)
    assert run(source, GIVEN).output == "[1] a [3] c"
    program = parse_program(source)
    assert load_ir_bytes(compile_program(program).canonical).program == program


@pytest.mark.parametrize("numbers", ["9223372036854775807, 1", "1e308, 1e308"])
def test_a_sum_stays_within_its_type(run, numbers):
    source = thread(f'step a {{ llm "m" {{ sum([{numbers}]) }} }}')
    with pytest.raises(rt.LimitError, match=r"a sum .*in step 'a'"):
        run(source, llm_client=Replies())


def test_lists_and_texts_cannot_grow_without_end():
    with pytest.raises(rt.LimitError, match="flattened list"):
        rt.flatten([[0] * 2**20] * 9)
    with pytest.raises(rt.LimitError, match="a text"):
        rt.join_items([""] * 100, "x" * 2**20)


def test_a_users_own_names_win(run):
    before = "type first { sum: int }"
    source = thread("let sum = first(sum = 2)", "value { sum([sum.sum, 1]) }", before=before)
    assert run(source).output == 3


@pytest.mark.parametrize(
    ("expression", "type_"),
    [
        ("first([inputs.note]).level", '"low" | "high"?'),
        ("take(inputs.some, 1)", "[int]"),
        ("flatten([inputs.ns, [0.5]])", "[float]"),
        ("sum(inputs.some)", "int"),
        ("sum([inputs.n, inputs.f])", "float"),
    ],
)
def test_result_types(expression, type_):
    assert output_type("", expression) == type_


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("let x = sum(inputs.xs)", "a list of numbers"),
        ("let x = take(list = inputs.xs, count = 1)", "is a function"),
        ("let x = sum(1, 2)", "takes 1 value"),
        ("let x = flatten(inputs.xs)", "a list of lists"),
        ('let x = join(", ", inputs.xs)', "a list first"),
        ("let x = take(inputs.xs, 1.5)", "an `int`"),
        ("let x = contains(inputs.xs, 1)", "can never be equal"),
        ("let x = contains(inputs.s, 1)", "must be `string`"),
        ('let x = contains([inputs.note.level], "mid")', "is not one of"),
        ("for x, x in inputs.ns { }", "duplicate"),
        ('let n = "" for n, x in inputs.ns { }', "cannot take `int`"),
    ],
)
def test_misuse_is_refused(statement, said):
    assert said in only_error(typed(statement)).message
