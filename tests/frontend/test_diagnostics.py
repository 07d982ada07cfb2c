"""What an error says, how it is shown, and that one mistake gives one error."""

import pickle
import random

import pytest

from tests.frontend.support import EVERYTHING, errors, llm, mutated, only_error, plain
from tests.support import effort
from threadlang.frontend import analyze, analyze_file, parse_program
from threadlang.source import ParseError
from threadlang.workflow_ir import compile_program, load_ir_bytes


def test_an_error_shows_its_place_line_caret_and_hint():
    text = plain(llm("draft"), 'text {\t"你好" + steps.drfat.output }')
    with pytest.raises(ParseError) as caught:
        parse_program(text, path="flow.thread")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.column) == (6, 20)
    assert str(error) == (
        "flow.thread:6:20: error: unknown step `drfat`\n"
        '  6 | emit text {    "你好" + steps.drfat.output }\n'
        "    |                         ^^^^^^^^^^^^^^^^^^\n"
        "  hint: did you mean `draft`?"
    )


def test_a_long_line_is_windowed_and_control_characters_are_escaped():
    text = plain(emit=f'text {{ "{"a" * 5000}\x1b[2J\u202e" + nope + "{"b" * 5000}" }}')
    _, line, caret, _ = str(only_error(text)).split("\n")
    assert len(line) < 130
    assert "\\x1b[2J\\u202e" in line
    assert line[caret.index("^") :].startswith("nope")


def test_syntax_and_semantic_errors_come_together_in_order():
    steps = llm("a", '"p" +') + llm("b", "context.nope") + llm("c", "steps.a.output then -> zz")
    found = analyze(plain(steps + "let x = 1 < ")).errors
    assert [error.line for error in found] == [3, 4, 5, 7]


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ('"Which?"', "“Which?”", "typographic"),
        ('"Which?"', '"Which?”', "typographic"),
        ('"Which?"', "'Which?'", "double quotes"),
        ('"Which?"', '"Which?', "never closed"),
        ('"Which?"', '"Which\n one?"', '`"""`'),
        ('"Which?"', '"Which?" "one"', "with `+`"),
        ('"Which?"', '"Which?";', "nothing ends a statement"),
        ('"Which?"', '"Which?"\u200b', "ZERO WIDTH SPACE"),
        ('"Which?"', '/* c */ "Which?"', "a comment starts with"),
        ('llm "m" { "l"', 'llm "m { "l"', "never closed"),
        ("${file}", "${file +}", "expected an expression"),
        ("max_iters 3", "max_iters ²", "digits 0 to 9"),
        ("max_iters 3", "max_iter 3", "did you mean `max_iters`"),
        ("max_iters 3", "max_iters " + "9" * 5000, "too long"),
        ('"\\d+"', '"a{99999999999}"', "regular expression"),
        ('"\\d+"', '"' + "(" * 500 + '"', "regular expression"),
        ("step dig {", "setp dig {", "did you mean `step`"),
        ("step get {", "step get", "expected `{`"),
        ("step get {", "step get { {", "doubled"),
        ("path = file } }", "path = file }", "expected `}`"),
        ("path = file } }", "path = file } } }", "a `}` on line 30 closes"),
        ("let again = true", "again = true", "let name = value"),
        ("again limit 3", "again", "states its most passes"),
        ('output == "a"', 'output = "a"', "compare with `==`"),
        ("ratio > 1", "ratio > 1 > 0", "do not chain"),
        ("steps.gate.output", "steps.gate", "`steps.gate.output`"),
        ("yield steps.read.output", "yield steps.read.", "expected `output`"),
        ("line: int?", "line int?", "expected `:`"),
        ("ratio: float", "ratio: number", "write `float`"),
        ("= 1.5", "= 01.5", "leading zero"),
        ("context.tone", "context.tnoe", "did you mean `tone`"),
        ("context.tone", "tone", "did you mean `context.tone`"),
        ('on "dig" -> dig', 'on "dig" -> digg', "did you mean `dig`"),
    ],
    ids=lambda text: text[:24],
)
def test_one_mistake_gives_one_error_and_no_warning(right, wrong, says):
    assert right in EVERYTHING
    (found,) = analyze(EVERYTHING.replace(right, wrong, 1)).diagnostics
    assert found.is_error
    assert says in str(found)


def test_a_missing_brace_is_traced_to_its_opener():
    text = EVERYTHING.replace("        else -> draft\n      }\n", "        else -> draft\n")
    assert only_error(text).hint == "close the `{` on line 20"


def test_garbage_stops_early():
    assert errors("@ " * 100_000)[-1] == "stopped after 200 syntax errors"


def test_damaged_sources_are_refused_with_hints_or_round_trip():
    accepted = 0
    for seed in range(effort(200)):
        analysis = analyze(mutated(EVERYTHING, random.Random(seed)))
        assert all(found.hint and "\0" not in str(found) for found in analysis.diagnostics)
        assert (analysis.program is None) == bool(analysis.errors)
        if analysis.program:
            accepted += 1
            assert (
                load_ir_bytes(compile_program(analysis.program).canonical).program
                == analysis.program
            )
    assert accepted


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (plain().encode("utf-16"), ":1:1: error: the file is UTF-16"),
        (plain().encode("utf-16-le"), ":1:1: error: the file is UTF-16"),
        (plain("# café").encode("latin-1"), ":3:6: error: the byte 0xE9 is not valid UTF-8"),
        (b"#" * 300_000, ": error: the source is larger than the limit of 256 KiB"),
        (b'{"ir_version": "threadlang.ir/v1"}', ":1:1: error: expected `thread`"),
        (None, ": error: cannot read the file: No such file"),
    ],
    ids=["utf-16", "no mark", "latin-1", "large", "json", "missing"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, says):
    path = tmp_path / "flow.thread"
    if content is not None:
        path.write_bytes(content)
    (found,) = analyze_file(path).diagnostics
    assert str(found).startswith(f"{path}{says}")


def test_a_directory_and_a_lone_surrogate_are_errors(tmp_path):
    assert "it is a directory" in analyze_file(tmp_path).errors[0].message
    assert "surrogate" in str(only_error(plain("# \ud800"))).encode().decode()


def test_carriage_returns_alone_are_named_where_they_break_a_file():
    source = 'thread T {\r  emit text { "x" }\r}\r'
    assert not analyze(source).diagnostics
    assert "carriage return" in str(analyze(f"# A comment.\r{source}").errors[0])


def test_is_and_plus_in_turn_cannot_make_a_deep_tree():
    (found,) = analyze("type K { a: int = " + "b is K + " * 2000 + "1 }").diagnostics
    assert found.message == "`+` binds tighter than `is`"
