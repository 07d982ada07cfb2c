"""Definite assignment, the scopes of parallel work, and which inputs every run reads."""

import random

import pytest

from tests.frontend.support import errors, llm, only_error, output_type, plain, typed, warnings
from threadlang.check import facts_of
from threadlang.check.types import Nullable, Scalar
from threadlang.frontend import analyze, parse_program

A, B = llm("a"), llm("b")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("if inputs.b { let x = 1 } else if true { let x = 2 } else { let x = 3 }", "int"),
        ("if inputs.b { let x = 1 } else { return 2 }", "int"),
        ('if inputs.b { let x = null } else { let x = "s" }', "string?"),
        ("let x = null for each in inputs.xs { let x = x ?? each }", "string?"),
        ("let x = [] while inputs.b limit 2 { let x = for n in inputs.ns { yield n } }", "[int]"),
        ('if inputs.b { let x = inputs.note.level } else { let x = "s" }', "string"),
        ("if inputs.b { let x = [] } else { let x = for n in inputs.ns { yield n } }", "[int]"),
        ('if inputs.b { let x = 1 } else { let x = "s" } let x = true', "bool"),
        ("let x = 1.5 for n in inputs.ns { let x = n }", "float"),
        ("let x = 1.5 for x in inputs.ns {}", "float"),
        ("for x in inputs.ns {} for x in inputs.xs {} let x = true", "bool"),
        ("let x = [1.5] let x = for n in inputs.ns { yield n }", "[float]"),
        ("parallel { let x = for i in inputs.ns { yield i } let y = for i in [1] { yield i } }", "[int]"),
        (f"if inputs.b {{ {A} }} let x = steps.a.output ?? \"\"", "string"),
        (f'if inputs.b {{ {A} }} else {{ return "" }} let x = steps.a.output', "string"),
        (f"for n in inputs.ns {{ {A} }} let x = steps.a.output?", "string"),
        (f"parallel {{ {A} {B} }} let x = steps.a.output + steps.b.output", "string"),
    ],
)
def test_variables_that_exist(steps, expected):
    assert output_type(steps, "x") == expected
    assert warnings(typed(steps, "value { x }")) == []


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ("if inputs.b { let x = 1 } let y = x", "may be unbound"),
        ("for n in inputs.ns { let x = n } let y = x", "may be unbound"),
        ("while true limit 2 { let y = x let x = 1 }", "unknown variable"),
        ("if inputs.b { let x = 1 } else { let y = x }", "not bound here"),
        ('step r { route "m" { "" on "x" -> b on "y" -> a } }' + A + "let x = 1" + llm("b", "x"), "unbound"),
        ('if inputs.b { let x = 1 } else { let x = "s" } let y = x', "different types"),
        ('let x = 1 let x = "s"', "keeps the type"),
        ('let x = [] let x = [1] let x = ["s"]', "keeps the type"),
        ("let x = null let x = x.next", "has no field"),
        ("let x = 0 let x = x + 1", "`sum([a, b])`"),
        ("let x = 0 let x = inputs.f", "start it as a float"),
        ("let x = inputs.xs[0]", "no indexing"),
        ("let x = 1 for x in inputs.xs {}", "keeps its type"),
        ("let x = 1 let x = for n in inputs.ns { yield n }", "keeps its type"),
        ("let limit = 1", "is a keyword"),
        ("let x = for n in inputs.ns {}", "yields nothing"),
        ("for n in inputs.ns { yield n }", "nothing takes this `yield`"),
        (f"if inputs.b {{ {A} }} let x = steps.a.output", "may not have run"),
        (f"if inputs.b {{ {A} }} let x = null ?? steps.a.output", "may not have run"),
        (f"while true limit 1 {{ {A} }} let x = steps.a.output", "may not have run"),
        (f'while steps.a.output? == "" limit 1 {{ {A} }}', "before it has run"),
        (f"parallel for n in inputs.ns {{ {A} }} let x = steps.a.output?", "parallel work"),
        ("parallel for n in inputs.ns { let x = n } let y = x", "not bound here"),
        ("let x = 1 parallel for n in inputs.ns { if true { let x = n } }", "cannot rebind"),
        ("let n = 1 parallel for n in inputs.ns {}", "cannot rebind"),
        ('parallel for n in inputs.ns { if true { return "" } }', "cannot leave"),
        (f"parallel {{ {A} let x = steps.a.output ?? \"\" }}", "parallel work"),
        ("parallel { let x = 1 let y = x }", "not bound here"),
        ("parallel { let x = 1 let x = 1 }", "duplicate variable"),
        ("parallel { let x = 1 let y = for x in [1] { yield x } }", "duplicate variable"),
        ("let x = 1 parallel { let x = 2 }", "cannot rebind"),
        ("parallel { if true {} }", "only steps and `let`"),
        ("parallel {" + llm("a", '"" then -> b') + B + "}", "only to `end`"),
        ("if true {" + llm("a", '"" then -> b') + "}" + B, "not a later step of this block"),
        (f"if true {{ {A} }} else {{ {A} }}", "duplicate step"),
    ],
)
def test_flow_errors(steps, says):
    assert says in str(only_error(typed(steps)))


def test_bindings_that_meet_share_the_joined_type():
    text = typed(
        "if inputs.b { let x = null  let y = x } else { let x = 1  let y = 2.5 }",
        "value { [x, y] }",
    )
    program = parse_program(text)
    (branch,), type_of = program.steps, facts_of(program).type_of
    for x, y in (branch.clauses[0].body, branch.otherwise):
        assert type_of(x.name) == Nullable(Scalar.INT)
        assert type_of(y.name) == Nullable(Scalar.FLOAT)
    assert type_of(branch.clauses[0].body[1].value) == Nullable(Scalar.INT)


def test_a_name_local_to_each_arm_is_not_widened():
    assert errors(typed("if inputs.b { let x = 1  if x > 0 {} } else { let x = null }")) == []


def test_unreachable_code_is_typed_but_never_unbound():
    assert errors(typed('if inputs.b { let x = 1 } return "" let y = x')) == []
    assert "must be `bool`" in errors(typed('if inputs.b { let x = 1 } return "" if x {}'))[0]


@pytest.mark.parametrize(
    ("steps", "required"),
    [
        (llm("a", "inputs.a"), "az"),
        ('if inputs.a == "" { let x = inputs.b + inputs.c } else { let x = inputs.b }', "abz"),
        ('if inputs.a == "" { return inputs.b } let x = inputs.b', "ab"),
        ('if inputs.a == "" || inputs.b == "" {} else if inputs.c == "" {}', "az"),
        ("for x in [inputs.a] { let y = inputs.b }", "az"),
        ("parallel { let x = inputs.a let y = inputs.b ?? inputs.c }", "abz"),
        (f'if true {{ {A} }} let x = (inputs.a + steps.a.output + inputs.b) ?? ""', "az"),
        ('step r { route "m" { inputs.a on "x" -> b else -> end } }' + llm("b", "inputs.b"), "az"),
    ],
)
def test_required_inputs_are_read_on_every_path(steps, required):
    program = parse_program(plain(steps, "text { inputs.z }"))
    assert facts_of(program).required_inputs == set(required)


def test_skipped_and_unreachable_steps_match_an_enumeration_of_paths():
    for seed in range(150):
        rng = random.Random(seed)
        count = rng.randint(2, 7)
        edges = [rng.sample(range(i + 1, count + 1), min(count - i, rng.randint(1, 2))) for i in range(count)]
        names = [f"s{i}" for i in range(count)] + ["end"]
        steps = "\n".join(
            f'step s{i} {{ route "m" {{ "p" '
            + " ".join(f'on "{j}" -> {names[j]}' for j in edges[i])
            + " } }"
            for i in range(count)
        )
        paths, finished = [[0]], []
        while paths:
            path = paths.pop()
            if path[-1] == count:
                finished.append(path)
            else:
                paths += [[*path, following] for following in edges[path[-1]]]
        reads = " + ".join(f"steps.s{i}.output" for i in range(count))
        found = analyze(plain(steps, f"text {{ {reads} }}")).diagnostics
        for i in range(count):
            about = [one for one in found if one.message.startswith(f"step `s{i}`")]
            on = [i in path for path in finished]
            assert any("may not have run" in one.message for one in about) == (not all(on))
            assert any("unreachable" in one.message for one in about) == (not any(on))
            assert all(one.notes for one in about)
