"""`+` joins text, and is refused where it reads as adding numbers or combining lists."""

import pytest

from tests.frontend.support import errors, only_error, typed
from threadlang import compile_program, load_ir_bytes, parse_program, run_ir, run_program
from threadlang.workflow_ir import fingerprint_of

TOTAL = "thread Total { inputs { net: int, tax: int? } emit text { %s } }"


@pytest.mark.parametrize(
    ("expression", "marked", "word"),
    [
        ("inputs.n + inputs.f", None, "`sum`"),
        ("1 + 2", None, "`sum`"),
        ("len(inputs.s) + 1", None, "`sum`"),
        ("inputs.note.line + inputs.maybe.line", None, "`sum`"),
        ("inputs.note.line ?? 0 + 1", None, "`sum`"),
        ("1 + 2 + 3", "1 + 2", "`sum`"),
        ('1 + 2 + " items"', "1 + 2", "`sum`"),
        ('"Total: " + (1 + 2)', "1 + 2", "`sum`"),
        ('"""Total: ${1 + 2}"""', "1 + 2", "`sum`"),
        ("inputs.n + 1 > 3", "inputs.n + 1", "`sum`"),
        ("inputs.xs + inputs.ns", None, "`flatten`"),
        ("inputs.some + []", None, "`flatten`"),
        ("[1] + [2] + [3]", "[1] + [2]", "`flatten`"),
    ],
)
def test_two_numbers_or_two_lists_are_refused(expression, marked, word):
    text = typed(emit=f"value {{ {expression} }}")
    found = only_error(text)
    assert text[found.span.start : found.span.end] == (marked or expression)
    assert word in found.hint
    assert "${a}${b}" in found.hint


@pytest.mark.parametrize(
    "expression",
    [
        '"x" + 1 + 2',
        '1 + "x" + 2',
        '("" + 1) + 2',
        '"""${1}${2}"""',
        '"""${1}""" + 2',
        '1 + """${2}"""',
        '"""${inputs.xs}${inputs.ns}"""',
        "inputs.n + inputs.xs",
    ],
)
def test_text_is_still_joined(expression):
    assert errors(typed(emit=f"text {{ {expression} }}")) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("inputs.net + inputs.tax", '"""${inputs.net}${inputs.tax}"""'),
        ('inputs.net + inputs.tax + "!"', '"""${inputs.net}${inputs.tax}""" + "!"'),
        ('"""= ${inputs.net + inputs.tax}"""', '"""= ${inputs.net}${inputs.tax}"""'),
    ],
)
def test_what_was_stored_still_runs_and_the_rewrite_keeps_its_fingerprint(old, new):
    stored, rewritten = parse_program(TOTAL % old, stored=True), parse_program(TOTAL % new)
    assert fingerprint_of(stored) == fingerprint_of(rewritten)
    saved, inputs = load_ir_bytes(compile_program(stored).canonical), {"net": 100, "tax": 19}
    assert "10019" in run_ir(saved, inputs).output
    assert run_ir(saved, inputs).output == run_program(rewritten, inputs).output


def test_an_old_source_can_be_compared_with_its_rewrite(cli, write):
    old = write("old.thread", TOTAL % "inputs.net + 1")
    new = write("new.thread", TOTAL % '"""${inputs.net}${1}"""')
    assert "the fingerprint is the same" in cli("plan", new, "--against", old).out
