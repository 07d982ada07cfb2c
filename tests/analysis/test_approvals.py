"""Which writes a run can reach though no approval was granted."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import examples, thread
from threadlang import parse_program, run_program
from threadlang.analysis.plan import plan_of

TOOLS = """
type Small { n: int max 2 }
tool post() -> bool writes
tool vet(text: string) -> string writes
"""
INPUTS = "inputs { b: bool, c: bool, xs: [int] }"
WORDS = {
    "ASK": 'step g { approve { "?" } }',
    "POST": "step w { tool post {} }",
    "OK": "steps.g.output",
    "SMALL": "Small(n = len(inputs.xs))",
}


def source(steps, before="", emit='text { "" }'):
    for word, text in WORDS.items():
        steps = steps.replace(word, text)
    return thread(steps, emit, inside=INPUTS, before=before + TOOLS)


def unapproved(steps):
    return plan_of(parse_program(source(steps))).unapproved_writes


@pytest.mark.parametrize(
    "steps",
    [
        "ASK if OK { POST }",
        "ASK if !OK { } else { POST }",
        "ASK if inputs.b && OK { POST }",
        "ASK if !(!OK || inputs.b) { POST }",
        "ASK if OK == true { POST }",
        "ASK if OK != false { POST }",
        'ASK if !OK { return "" } POST',
        "ASK let ok = inputs.b let ok = ok && OK if ok { POST }",
        "let ok = false ASK if OK { let ok = true } if ok { POST }",
        "if inputs.b { ASK } if OK ?? false { POST }",
        "if inputs.b { ASK } if OK? == true { POST }",
        "ASK if OK ?? true { POST }",
        "ASK while OK limit 2 { POST }",
        "ASK for x in inputs.xs { for y in inputs.xs { if OK { POST } } }",
        "let ok = false while !ok limit 3 { ASK let ok = OK } if ok { POST }",
        "parallel { ASK } if OK { POST }",
        "try { ASK if OK { let s = SMALL } } catch { POST }",
    ],
)
def test_protected(steps):
    assert unapproved(steps) == []


@pytest.mark.parametrize(
    "steps",
    [
        "POST",
        "ASK POST",
        "POST ASK",
        "ASK if !OK { POST }",
        "ASK if OK { } else { POST }",
        "ASK if OK || inputs.b { POST }",
        "ASK if OK == inputs.b { POST }",
        "ASK if OK == OK { POST }",
        'ASK if OK { return "" } POST',
        'ASK if !OK && inputs.b { return "" } POST',
        'ASK for x in inputs.xs { if !OK { return "" } } POST',
        "ASK let ok = OK if inputs.b { let ok = true } if ok { POST }",
        "ASK let ok = OK for x in inputs.xs { if ok { POST } let ok = true }",
        "ASK let ok = OK for ok in [true] { if ok { POST } }",
        "if inputs.b { ASK } if OK ?? true { POST }",
        "if inputs.b { ASK } if (false && OK) ?? true { POST }",
        "if inputs.b { ASK } if OK? != false { POST }",
        "let ok = false while !ok limit 3 { ASK let ok = OK } POST",
        'step r { route "m" { "?" on "a" -> g on "b" -> z } } ASK if !OK { return "" }'
        'step z { llm "m" { "" } } POST',
        'step a { agent "m" { "" tools [post] } }',
        "try { let s = SMALL } catch { POST }",
        "try { step g { approve { SMALL } } } catch { POST }",
        'try { step q { ask { "?" default SMALL returns Small } } } catch { POST }',
        "try { for s in [SMALL] { } } catch { POST }",
        "let ok = false try { let s = for ok in [true] { yield SMALL } } catch { if ok { POST } }",
    ],
)
def test_not_protected(steps):
    assert unapproved(steps) == ["post"]


def test_checks_and_undeclared_tools_count():
    steps = (
        'step a { llm "m" { "" expect { check vet } } } step b { agent "m" { "" tools [find] } }'
    )
    assert unapproved(steps) == ["find", "vet"]
    assert unapproved(f"ASK if OK {{ {steps} }}") == ["find"]  # Nobody saw its arguments.


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ("POST", "CALL", ["Inner.w"]),
        ("POST", "ASK if OK { CALL }", []),
        ("if inputs.c { POST }", "CALL", []),
        ("if inputs.b { POST }", "CALL", ["Inner.w"]),
        ("ASK return OK", "CALL if steps.s.output { POST }", []),
        ("ASK if len(inputs.xs) > 0 { return OK }", "CALL if steps.s.output { POST }", ["w"]),
    ],
)
def test_approval_crosses_calls(write, inner, outer, expected):
    write("inner.thread", source(inner, emit="value { true }").replace("thread T", "thread Inner"))
    call = (
        'step h { approve { "?" } } step s { call Inner { b = true c = steps.h.output xs = [] } }'
    )
    text = source(outer.replace("CALL", call), 'import "inner.thread"\n')
    tools = plan_of(parse_program(text, path=write("main.thread", text))).tools
    assert tools["post"].unapproved_steps == expected


def gated_steps(rng):
    """Statements that are thick with approvals, copies of them and writes."""
    numbers, gates = itertools.count(), []

    def condition(depth=2):
        if depth and rng.randint(0, 1):
            operator = rng.choice(["&&", "||", "==", "!="])
            return (
                f"{rng.choice(['', '!'])}({condition(depth - 1)} {operator} {condition(depth - 1)})"
            )
        answers = [f"(steps.{g}.output ?? {rng.choice(['true', 'false'])})" for g in gates[-3:]]
        return rng.choice(["p", "q", "inputs.b", "inputs.c", *answers])

    def statement(depth):
        name = f"s{next(numbers)}"
        match rng.randint(0, 9 if depth else 4):
            case 0:
                gates.append(name)
                return f'step {name} {{ approve {{ "?" }} }}'
            case 1:
                return f"if {condition()} {{ step {name} {{ tool post {{}} }} }}"
            case 2:
                return f"let {rng.choice('pq')} = {condition()}"
            case 3:
                return f'if {condition()} {{ return "" }}'
            case 4:
                return "let s = SMALL"
            case 5:
                return f"try {{ {block(depth - 1)} }} catch {{ {block(depth - 1)} }}"
            case 6:
                return f"for x in inputs.xs {{ {block(depth - 1)} }}"
            case 7:
                return f"while {condition()} limit 3 {{ {block(depth - 1)} }}"
        return f"if {condition()} {{ {block(depth - 1)} }} else {{ {block(depth - 1)} }}"

    def block(depth):
        return "\n".join(statement(depth) for _ in range(rng.randint(1, 4)))

    gates.append("g")
    return f"ASK let p = OK let q = false try {{ {block(2)} {block(2)} }} catch {{ }}"


@examples(25)
@given(st.randoms(use_true_random=False).map(gated_steps))
def test_a_run_with_every_approval_refused_makes_only_the_listed_writes(steps):
    program = parse_program(source(steps))
    listed = {step for tool in plan_of(program).tools.values() for step in tool.unapproved_steps}
    for b, c, xs in itertools.product([True, False], [True, False], [[], [1, 2, 3]]):
        inputs, tools = {"b": b, "c": c, "xs": xs}, {"post": lambda: True}
        result = run_program(program, inputs, None, tools, approver=lambda _: False)
        assert {event.data["step"] for event in result.trace if event.phase == "tool"} <= listed
