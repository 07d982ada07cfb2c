"""Tests with `is` and against `null` let a value be used as what it was shown to be."""

import pytest

import runtime_support as rt
from tests.frontend.support import errors
from tests.support import load_module, mypy_errors, thread
from threadlang import compile_source, parse_program, run_program
from threadlang.check import facts_of
from threadlang.check.relations import spell

BEFORE = """type Order { id: string?, n: int? }
type A { a: string } type B { b: string } type C { c: string }
type U = A | B | C
type AB = A | B
type Holder { u: U? }
tool use(text: string) -> string
tool all(texts: [string]) -> string
tool pair(u: AB?) -> string
tool find() -> Order?
"""
INPUTS = "inputs { s: string?, o: Order?, xs: [string?], u: U, us: [U], h: Holder }"
GIVEN = {
    "s": "s",
    "o": {"id": "s", "n": 2},
    "xs": [None, "s"],
    "u": {"type": "B", "b": "s"},
    "us": [{"type": "A", "a": "a"}, {"type": "B", "b": "s"}],
    "h": {"u": {"type": "B", "b": "s"}},
}
TOOLS = {
    "use": lambda text: text,
    "all": lambda texts: "".join(texts),
    "pair": lambda u: u.b,
    "find": lambda: {"id": "s"},
}
MAYBE_FIND = "if len(inputs.xs) > 0 { step f { tool find { } } }"


def use(value, tool="use", parameter="text"):
    return f"step t {{ tool {tool} {{ {parameter} = {value} }} }} return steps.t.output"


def source(steps, emit='text { "" }'):
    return thread(steps, emit, before=BEFORE, inside=INPUTS)


NARROWED = [
    f"if inputs.s != null {{ {use('inputs.s')} }}",
    f'if null == inputs.s {{ return "" }} else {{ {use("inputs.s")} }}',
    f'if !(inputs.s != null) {{ return "" }} {use("inputs.s")}',
    f"if inputs.o.id != null {{ {use('inputs.o.id')} }}",
    "if inputs.o.n != null && inputs.o.n > 1 && inputs.s != null { return inputs.s }",
    'if inputs.o.n == null || inputs.o.n < 1 || inputs.s == null { return "" } return inputs.s',
    f"let x = inputs.s while x != null limit 2 {{ {use('x')} }}",
    f'let x = inputs.s if x == null {{ let x = "" }} {use("x")}',
    f"if inputs.s != null {{ let x = inputs.s let y = x let x = null {use('y')} }}",
    f"if inputs.s != null {{ if inputs.s != null {{ {use('null ?? inputs.s')} }} }}",
    f"let ys = for x in inputs.xs {{ yield x if x != null }} {use('ys', 'all', 'texts')}",
    f"if inputs.s != null {{ let ys = [inputs.s] {use('ys', 'all', 'texts')} }}",
    f"step f {{ tool find {{ }} }} if steps.f.output.id != null {{ {use('steps.f.output.id')} }}",
    f"{MAYBE_FIND} if steps.f.output?.id != null {{ {use('steps.f.output.id')} }}",
    "if inputs.s != null { let ys = parallel for x in [1] { step t { tool use { text = inputs.s } }"
    ' yield steps.t.output } return join(ys, "") }',
    'let x = inputs.s if x == null { return "" } try { step b { tool use { text = x } }'
    ' let x = null } catch { return x } return steps.b.output ?? ""',
    f"if inputs.u is B {{ {use('inputs.u.b')} }}",
    "if inputs.u is A { return inputs.u.a } else if inputs.u is C { return inputs.u.c }"
    " return inputs.u.b",
    f"if inputs.u is AB {{ {use('inputs.u', 'pair', 'u')} }}",
    f"let u = inputs.h.u while !(u is C) limit 1 {{ {use('u', 'pair', 'u')} }}",
    f'if inputs.h.u is B && inputs.h.u.b == "s" {{ {use("inputs.h.u.b")} }}',
    "let bs = for u in inputs.us { yield u if u is B } for b in bs { return b.b }",
    'let u = A(a = "") if inputs.s != null { let u = B(b = inputs.s) } if u is B { return u.b }',
    'if inputs.u is B { step p { llm "m" { inputs.u.b } }'
    ' step q { llm "m" { steps.p.output + inputs.u.b } } step r { llm "m" { "" } }'
    " return inputs.u.b }",
]


@pytest.mark.parametrize("steps", NARROWED)
def test_a_tested_value_can_be_used(steps):
    keywords = {"tools": TOOLS, "llm_client": rt.DryRunClient()}
    assert run_program(parse_program(source(steps)), GIVEN, **keywords).output == "s"
    assert load_module(source(steps)).run(GIVEN, **keywords).output == "s"


def test_mypy_agrees(tmp_path):
    for number, steps in enumerate(NARROWED):
        (tmp_path / f"case_{number}.py").write_text(compile_source(source(steps)), "utf-8")
    assert mypy_errors(tmp_path) == []


def test_a_step_takes_the_narrowed_value():
    code = compile_source(source(NARROWED[3]))
    assert "async def t(ctx: rt.Run, id: str)" in code
    assert "rt.present" not in code


@pytest.mark.parametrize(
    "steps",
    [
        f"if inputs.s == null {{ {use('inputs.s')} }}",
        f"if inputs.s != null || true {{ {use('inputs.s')} }}",
        f'if inputs.s == null && true {{ return "" }} {use("inputs.s")}',
        f"if inputs.s != null {{ let y = 1 }} {use('inputs.s')}",
        f"if inputs.o != null {{ {use('inputs.o.id')} }}",
        f"let x = inputs.s if x != null {{ let x = inputs.o.id {use('x')} }}",
        f"let o = inputs.o if o.id != null {{ let o = Order() {use('o.id')} }}",
        f"let x = inputs.s while x == null limit 1 {{ let y = 1 }} {use('x')}",
        "let x = inputs.s if x != null { for i in [1, 2] {"
        " step t { tool use { text = x } } let x = null } }",
        f"let x = inputs.s if x != null {{ for x in inputs.xs {{ let y = 1 }} {use('x')} }}",
        'step r { route "m" { "p" on "a" -> t on "b" -> s } } step s { llm "m" { "p" } }'
        f' if inputs.s == null {{ return "" }} {use("inputs.s")}',
        'let x = inputs.s if x == null { return "" } try { let x = null step f { tool find { } } }'
        " catch { return x }",
        "if inputs.u is A { return inputs.u.a } return inputs.u.b",
    ],
)
def test_a_test_that_proves_nothing_admits_nothing(steps):
    assert len(errors(source(steps))) == 1


def test_what_needs_no_narrowing_keeps_its_types():
    steps = """let ys = for x in inputs.xs { yield x if x != null }
    for y in ys { if y == null { return [null] } }"""
    assert spell(facts_of(parse_program(source(steps, "value { ys }"))).output) == "[string?]"
