"""`format_source`."""

import random

import pytest

from tests.frontend.support import EVERYTHING, conformance, plain, scrambled
from tests.support import effort
from threadlang.frontend import parse_program
from threadlang.source import ParseError, Source
from threadlang.syntax.formatter import format_source
from threadlang.syntax.lexer import Lexer
from threadlang.workflow_ir import fingerprint_of


def comments(text):
    found = Lexer(Source(text)).comments.values()
    return [comment.text.rstrip() for group in found for comment in group]


def assert_safe(text):
    formatted = format_source(text)
    assert format_source(formatted) == formatted
    assert comments(formatted) == comments(text)
    assert fingerprint_of(parse_program(formatted)) == fingerprint_of(parse_program(text))


def test_tidy_text_is_left_alone_with_its_line_endings():
    assert format_source(EVERYTHING) == EVERYTHING
    windows = EVERYTHING.replace("\n", "\r\n")
    assert format_source(windows) == windows


def test_layout():
    text = (
        'import"missing"thread T{context{\n}steps{step a{llm"m"{"p"+inputs . x then->end}}# why\n'
        '\n\n\nstep b{llm"m"{\n"""\nHi\n  ${ nope }\n"""}}}emit text{steps.a.output ?}}'
    )
    assert format_source(text) == (
        'import "missing"\n'
        "\n"
        "thread T {\n"
        "  context {}\n"
        "  steps {\n"
        '    step a { llm "m" { "p" + inputs.x  then -> end } }  # why\n'
        "\n"
        "    step b {\n"
        '      llm "m" {\n'
        '        """\n'
        "        Hi\n"
        "          ${ nope }\n"
        '        """\n'
        "      }\n"
        "    }\n"
        "  }\n"
        "  emit text { steps.a.output? }\n"
        "}\n"
    )


def test_long_chains_and_lists_are_wrapped():
    chain, items = " + ".join(["inputs.name"] * 40), ", ".join(['"item"'] * 40)
    text = plain(f"let x = [{items}]", f"text {{ {chain} }}")
    assert max(map(len, format_source(text).splitlines())) <= 100
    assert_safe(text)


def test_any_layout_keeps_its_comments_and_fingerprint():
    sources = [case["source"] for case in conformance("programs.jsonl")]
    for seed in range(effort(60)):
        rng = random.Random(seed)
        assert_safe(scrambled(EVERYTHING if seed % 2 else rng.choice(sources), rng))


def test_any_long_text_keeps_its_value():
    pieces = ["\n", "\n", "\n  ", "  ", "\t", "a", "\\\n", "\r\n", "\r", "${1}", "${\n1\n}", '" ']
    for seed in range(effort(300)):
        rng = random.Random(seed)
        body = "".join(rng.choices(pieces, k=rng.randint(0, 8)))
        ending = rng.choice(["\n", "\r\n"])
        assert_safe(f"#{ending}" + plain(f'let x = """{body}"""'))


def test_a_line_break_at_the_start_of_a_hole_is_not_indented_again_each_time():
    assert_safe(plain('let x = """a ${\n1} b"""'))


def test_bad_syntax_is_refused():
    with pytest.raises(ParseError, match="flow.thread:3:"):
        format_source(plain("step {"), "flow.thread")


def test_a_file_is_never_formatted_past_the_size_limit():
    with pytest.raises(ParseError, match="once formatted"):
        format_source(plain("let x=1 " * 25_000))
