"""Syntax from other languages gets a hint that names what to write instead."""

import pytest

from tests.frontend.support import errors, plain, typed, warnings
from threadlang.frontend import analyze


@pytest.mark.parametrize(
    ("guess", "instead"),
    [
        ("let x = inputs.xs[0]", "`first(list)`"),
        ("let x = inputs.n - 1", "`sum([a, -1])`"),
        ("let x = inputs.n-1", "`sum([a, -1])`"),
        ("if inputs.n -1 > 0 { }", "`sum([a, -1])`"),
        ("let x = inputs.n * 2", "`tool`"),
        ("let x = 0  x += 1", "sum([n, 1])"),
        ("let x = inputs.xs.length", "`len(list)`"),
        ("let x = inputs.s.length", "`len(list)`"),
        ("let x = length(inputs.s)", "`len(list)`"),
        ('let x = inputs.xs.join(", ")', "`join(list"),
        ("let x = inputs.s.upper()", "`tool` step"),
        ('let x = fetch("a")', "tool fetch"),
        ("let x = str(inputs.n)", '`"" + value`'),
        ('if "a" in inputs.xs { }', "`contains("),
        ('let x = "a" in inputs.xs', "`contains("),
        ('if "a" not in inputs.xs { }', "`!contains("),
        ("if inputs.b and inputs.b { }", "`a && b`"),
        ("let x = inputs.b or inputs.b", "`a || b`"),
        ("step a { tool fetch { path = inputs.s or inputs.s } }", "`a ?? b`"),
        ("if not inputs.b { }", "`!condition`"),
        ("let x = not inputs.b", "`!condition`"),
        ("if inputs.b { } elif inputs.b { }", "`else if`"),
        ("if inputs.n === 1 { }", "`==`"),
        ("let x = inputs.b ? 1 : 2", "each arm"),
        ("let x = 1 if inputs.b else 2", "each arm"),
        ("let x = inputs.maybe?.text", "`value.field`"),
        ("for x in inputs.xs { break }", "`then -> end`"),
        ("for x of inputs.xs { }", "`for item in list"),
        ("for n, x in enumerate(inputs.xs) { }", "`for n, item in list"),
        ("for n in range(3) { }", "`while"),
        ("let ys = [x for x in inputs.xs]", "`let kept = for x"),
        ('step a { llm "m" { "p" attach { inputs.s } } }', "no braces"),
        ('step a { llm "m" { "p" images inputs.s } }', "`attach inputs.name`"),
        ("enum Size { small }", '`type Size = "small"'),
        ("const x = 1", "`let name"),
        ('let x = f"Hi {inputs.s}"', "${name}"),
    ],
)
def test_a_guess_at_a_statement(guess, instead):
    assert instead in analyze(typed(guess)).errors[0].hint


@pytest.mark.parametrize(
    ("guess", "instead"),
    [
        ("str", "`string`"),
        ("list[string]", "`[string]`"),
        ("Array<string>", "`[string]`"),
        ("string[]", "`[string]`"),
        ("Optional[string]", "`string?`"),
        ("dict[string, int]", "`type Name"),
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        'thread T { inputs { x: %s } emit text { "" } }',
        plain('step a { llm "m" { "p" returns %s } }'),
    ],
)
def test_a_guess_at_a_type(place, guess, instead):
    assert instead in analyze(place % guess).errors[0].hint


@pytest.mark.parametrize(
    ("text", "instead"),
    [
        ('"Hi {x}"', "${x}"),
        ('"Hi {{ x }}"', "${x}"),
        ('"""Hi {x.text}"""', "${x.text}"),
        ('"Hi {inputs.s}"', "${inputs.s}"),
        ('"Hi {xs}"', "${inputs.xs}"),
    ],
)
def test_braces_in_a_string_are_not_filled_in(text, instead):
    (found,) = warnings(typed("let x = inputs.note", f"text {{ {text} }}"))
    assert instead in found.hint


@pytest.mark.parametrize("text", [r'"{\"x\": 1}"', '"Keep {other} as is"', r'"""\${x}"""'])
def test_other_braces_are_text(text):
    assert warnings(typed("let x = 1", f"text {{ {text} }}")) == []


def test_the_words_of_other_languages_are_still_names():
    assert errors(plain("let and = true  let not = and  let elif = not  let f = elif")) == []
