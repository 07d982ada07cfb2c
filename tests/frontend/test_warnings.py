"""Warnings, and the valid programs that must not get them."""

import pytest

from tests.frontend.support import EVERYTHING, llm, plain, warnings

ROUTE = 'step r { route "m" { "p" on "x" -> a on "y" -> b } }\n'


def test_a_sound_workflow_has_none():
    assert warnings(EVERYTHING) == []


def test_an_arm_that_falls_into_its_sibling():
    (found,) = warnings(plain(ROUTE + llm("a") + llm("more") + llm("b")))
    assert found.message == "step `more` falls through into `b`, another arm of `r`"
    assert found.notes == ('path: `r` on "x" -> a, and on into `b`',)
    assert found.line == 5


@pytest.mark.parametrize(
    "steps",
    [
        llm("a", '"p" then -> end') + llm("b"),
        llm("a", '"p" then -> b') + llm("b"),
        llm("a") + llm("b", "steps.a.output?"),
        llm("a") + 'return ""' + llm("b"),
    ],
    ids=["ends", "says so", "reads the arm", "returns"],
)
def test_a_deliberate_join_is_no_fall(steps):
    assert warnings(plain(ROUTE + steps)) == []


def test_a_plain_read_of_a_step_that_a_jump_skips():
    steps = ROUTE + llm("a", '"p" then -> end') + llm("b")
    (found,) = warnings(plain(steps, "text { steps.b.output + steps.a.output? + steps.r.output }"))
    assert "step `b` may not have run" in found.message
    assert found.notes == ('path: `r` on "x" -> a, `a` then -> end',)


def test_end_in_a_loop_goes_to_the_yield():
    body = 'step r { route "m" { "p" on "x" -> a else -> end } }' + llm("a")
    (found,) = warnings(plain(f"let all = for i in [1] {{ {body} yield steps.a.output }}"))
    assert found.notes == ("path: `r` else -> end",)


def test_unreachable_statements():
    found = warnings(plain(llm("a", '"p" then -> end') + llm("b") + "if true { let x = 1 }"))
    assert [one.message for one in found] == ["step `b` is unreachable", "this is unreachable"]
    assert {one.notes for one in found} == {("step `a` jumps past it, and nothing jumps to it",)}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('"Hi ${inputs.name} ${x}"', 1),
        ('"${ x }"', 1),
        ('"echo ${HOME} ${{ inputs.name }} ${steps}"', 0),
        ('"""${x} \\${x}"""', 0),
    ],
)
def test_a_plain_string_that_looks_as_if_it_were_filled_in(text, count):
    found = warnings(plain("let x = 1" + llm("a", text)))
    assert ["is not filled in" in one.message for one in found] == [True] * count


def test_an_unused_context_value():
    (found,) = warnings('thread T { context { a = "" b = "" } emit text { context.a } }')
    assert found.message == "the context value `b` is never read"


@pytest.mark.parametrize(
    ("rules", "satisfiable"),
    [
        ('one_of "long", "longer" max_chars 3', False),
        ('one_of "long", "ok" max_chars 3', True),
        ('one_of "a", "b" matches "[0-9]"', False),
        ('one_of "a", "1" matches "[0-9]"', True),
        ('one_of " " nonempty', False),
        ('matches "[0-9]{5}" max_chars 4', False),
        ('matches "[0-9]{4,}" max_chars 4', True),
        ('matches "a{1,2}" matches "a{3}"', False),
        ('matches "" nonempty', False),
    ],
)
def test_a_contract_that_nothing_satisfies(rules, satisfiable):
    found = warnings(plain(llm("a", f'"p" expect {{ {rules} }}')))
    assert ["no reply can satisfy" in one.message for one in found] == [True] * (not satisfiable)


def test_a_pattern_that_never_finishes_proves_nothing():
    body = f'"p" expect {{ one_of "{"a" * 60}!" matches "(a+)+" }}'
    assert warnings(plain("".join(llm(f"s{i}", body) for i in range(100)))) == []
