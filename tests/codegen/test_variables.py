"""Variables in generated code: their names, and their types as mypy sees them."""

from tests.support import mypy_errors, thread
from threadlang import compile_source

INPUTS = 'inputs { texts: [string], labels: ["a" | "b"], drafts: [Draft] }'
STEPS = [
    "let x = null for d in inputs.drafts { if d.score > x.score ?? 0 { let x = d } }",
    "let x = [] for each in x { let y = each.score } let x = inputs.drafts",
    "let x = inputs.texts for x in [inputs.labels] { }",
    "let x = [1] for each in [] { let x = each.scores let y = each }",
]


def test_the_modules_pass_mypy(tmp_path):
    for number, steps in enumerate(STEPS):
        source = thread(steps, "value { x }", inside=INPUTS, before="type Draft { score: int }")
        (tmp_path / f"case_{number}.py").write_text(compile_source(source), "utf-8")
    assert mypy_errors(tmp_path) == []


def test_a_variable_keeps_a_name_that_an_input_has_too():
    steps = 'step a { llm "m" { inputs.text } } let text = steps.a.output'
    code = compile_source(thread(steps, "text { text }"))
    assert 'text = await a(ctx, inputs["text"])' in code and "text_input: str" in code
