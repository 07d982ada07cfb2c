"""`verify` passes what the compiler made, and finds what a person changed."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis import shapes
from tests.equivalence.engines import loaded, parsed
from tests.equivalence.programs import cases_from, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.support import examples, module_from_code, thread
from threadlang import compile_source, parse_program
from threadlang.verify import verify

EXAMPLES = Path(__file__).parents[2] / "examples"

SOURCE = """
type Item { price: int, tag: string? }
tool fetch(id: string) -> Item
tool vet(text: string) -> string
tool pay(amount: int) -> string writes idempotent
thread Shop {
  inputs { ids: [string], who: string, rush: bool = false }
  steps {
    step kind { route "m" { inputs.who on "buy" -> note on "ask" -> help else -> end } }
    step help { agent "m" { "Help" tools [fetch] max_iters 3 then -> end } }
    step note { llm "m" { "Note" max_tokens 77 retries 2 expect { matches "[A-Z]{3}" check vet } } }
    let dear = for id in inputs.ids limit 40 {
      step item { tool fetch { id = id } }
      yield steps.item.output.price if steps.item.output.price > 250
    }
    if inputs.who == "boss" && inputs.rush && len(dear) >= 3 {
      step gate { approve { "Pay?" } }
      if steps.gate.output { step paid { tool pay { amount = len(dear) } } }
    }
    let again = inputs.rush
    while again limit 4 {
      step more { llm "m" { "More?" returns bool } }
      let again = steps.more.output
    }
  }
  emit text { steps.note.output? + inputs.rush }
}
"""


@pytest.fixture(scope="module")
def code():
    return compile_source(SOURCE)


def check(source, code=None):
    return verify(parse_program(source), vars(module_from_code(code or compile_source(source))))


@pytest.fixture
def few_moves(monkeypatch):
    monkeypatch.setattr("threadlang.verify.explorer.MAX_MOVES", 50)


def missed(report):
    return [each for coverage in report.coverage.values() for each in coverage.missed]


def test_everything_is_covered(code):
    report = check(SOURCE, code)
    assert (report.difference, missed(report)) == (None, [])
    assert {kind: each.total for kind, each in report.coverage.items()} == {
        **dict.fromkeys(["steps", "failures", "resume points"], 7),
        "arms": 3,
        "conditions": 12,
        "loops": 6,
        "retries": 3,
    }


@pytest.mark.parametrize(
    ("old", "new", "subject"),
    [
        ('"Pay?"', '"Pay now?"', "event"),
        ('case "ask"', 'case "asks"', "event"),
        ("> 250", ">= 250", "event"),
        (">= 3", "> 3", "event"),
        ('"boss" and', '"boss" or', "event"),
        ("limit=40", "limit=41", "event"),
        ("limit=4)", "limit=5)", "event"),
        ("retries=2", "retries=3", "event"),
        ("retries=2", "retries=1", "event"),
        ("max_tokens=77", "max_tokens=78", "the request of step note"),
        ('"rush": False', '"rush": True', "event"),
        ("writes=True", "writes=False", "the request|the declaration"),
        ("await WORKFLOW.arun(inputs,", "await WORKFLOW.arun({**inputs, 'who': ''},", "event"),
        ("return WORKFLOW.run(", "return 1 / 0 or WORKFLOW.run(", "an exception"),
        ('FINGERPRINT = "', 'FINGERPRINT = "0', "the fingerprint"),
    ],
)
def test_an_edit_is_found(code, old, new, subject):
    assert old in code
    difference = check(SOURCE, code.replace(old, new)).difference
    assert difference.subject.startswith(tuple(subject.split("|")))
    assert difference.module != difference.interpreter


def test_an_edited_default_that_no_run_reads():
    source = thread("", inside="inputs { unused: int = 41 }")
    edited = compile_source(source).replace('"unused": 41', '"unused": 42')
    assert check(source, edited).difference.subject == "the defaults of the inputs"


def test_an_edit_that_shows_only_on_resume():
    source = thread('step a { llm "m" { "a" } } step b { llm "m" { "b" } }')
    code = compile_source(source) + "\nWORKFLOW.steps['a'].restore = lambda ctx, saved: saved\n"
    assert "resumed" in check(source, code).circumstances


def test_what_cannot_be_reached_is_named():
    report = check(
        thread(
            "if inputs.n > 5 { if inputs.n < 2 { } }"
            'step a { llm "m" { "" expect { matches "a" matches "b" } } }',
            inside="inputs { n: int }",
        )
    )
    assert report.difference is None
    assert report.coverage["conditions"].missed == ["inputs.n < 2 being true (line 2)"]
    assert report.notes == ["no reply was found that satisfies the contract of step a"]


def test_endless_looking_loops_are_left_out(few_moves):
    loops = "while inputs.b limit 100000 { while inputs.b limit 100000 { } }"
    report = check(thread(loops, inside="inputs { b: bool }"))
    assert report.runs and report.difference is None and "cut short" in report.notes[0]


def test_a_run_that_is_always_long_is_compared_as_far_as_it_goes(few_moves):
    source = thread('while true limit 100000 { step a { llm "m" { "again" } } }')
    assert check(source).coverage["resume points"].missed == []
    assert check(source, compile_source(source).replace("again", "more")).difference


def test_no_run_is_no_pass(cli, write, few_moves):
    loops = "while true limit 100000 { while true limit 100000 { } }"
    cli("compile", write("t.thread", thread(loops)))
    done = cli("verify", "t.thread", "t_flow.py")
    assert done.code == 1 and "nothing was verified" in done.err


def test_an_emit_that_calls_a_model_is_covered():
    assert missed(check(thread("", 'llm "m" { "p" }'))) == []


@pytest.mark.parametrize("shape", [shapes.branching, shapes.tangled, shapes.conditional])
def test_runs_grow_with_arms_and_not_with_paths(shape):
    report = check(shape(90))
    assert report.runs < 2 * 90
    assert report.coverage["arms"].missed == report.coverage["conditions"].missed == []


@pytest.mark.parametrize("make", [v1_case, typed_case])
@examples(8)
@given(data=st.data())
def test_every_generated_module_passes(make, data):
    program = parsed(data.draw(cases_from(make)))
    report = verify(program, vars(loaded(program)))
    assert report.runs and report.difference is None


def test_the_command_leaves_the_package_and_its_tools_alone(cli, write):
    write("app/__init__.py", "raise SystemExit('the real tools were imported')")
    for name in ("review.thread", "summarize.thread"):
        shutil.copy(EXAMPLES / name, "app")
    assert cli("compile", "app").code == 0
    done = cli("verify", "app/review.thread", "app/review_flow.py")
    assert done.code == 0 and "resume points" in done.out and "not reached" not in done.out


def test_a_stale_module_fails_with_the_first_differing_event(cli, write):
    cli("compile", write("shop.thread", SOURCE))
    write("shop.thread", SOURCE.replace('"Help"', '"Assist"'))
    done = cli("verify", "shop.thread", "shop_flow.py")
    assert done.code == 1
    assert all(word in done.out for word in ("event 3", "Assist", "Help"))


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [(None, 2, "not a .py file"), ("x = 1", 2, "not a module that"), ("def (", 1, "SyntaxError")],
)
def test_a_bad_module(cli, write, text, code, cause):
    if text:
        write("x.py", text)
    done = cli("verify", write("shop.thread", SOURCE), "x.py")
    assert done.code == code and cause in done.err


def test_every_way_through_a_catch_is_taken():
    steps = """for x in [1, 2] {
      try {
        step a { llm "m" { "p" returns int } }
        step b { tool find { } }
      } catch problem {
        if problem.kind == "contract" { step c { llm "m" { "c" } } }
        else if problem.kind == "tool" { step d { llm "m" { "d" } } }
      }
    }"""
    report = check(thread(steps, before="tool find() -> string"))
    assert (report.difference, missed(report)) == (None, [])
