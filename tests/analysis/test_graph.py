"""The Mermaid flowchart."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis import shapes
from tests.support import examples, thread
from threadlang import parse_program
from threadlang.analysis.graph import label, mermaid


def shown(text):
    return re.sub(r"#(\d+);", lambda found: chr(int(found[1])), text)


def arrows(steps):
    """Each as the first line of its tail, its label, and the first line of its head."""
    chart = mermaid(parse_program(thread(steps, inside="inputs { b: bool }")))
    nodes = {node: shown(text) for node, text in re.findall(r'(n\d+)[^ \w"]+"([^"<]*)', chart)}
    found = re.findall(r'(n\d+) -\.?->(?:\|"(.*)"\|)? (n\d+)', chart)
    return {(nodes[tail], shown(text), nodes[head]) for tail, text, head in found}


def test_arms_jumps_and_falling_through():
    assert arrows(
        'step r { route "m" { "" on "x" -> a on "else" -> b else -> end } }'
        'step a { llm "m" { "" } } step b { llm "m" { "" then -> end } }'
    ) == {
        ("T", "", "r"),
        ("r", '"x"', "a"),
        ("r", '"else"', "b"),
        ("r", "else", "emit text"),
        ("a", "", "b"),
        ("b", "", "emit text"),
    }


def test_loops_forks_and_returns():
    test = "if !(inputs.b || false) && 1 < 2"
    assert arrows(
        "while inputs.b limit 2 {"
        'parallel { step a { llm "m" { "" } } step g { approve { "" } } } }'
        f'{test} {{ return "" }}'
    ) == {
        ("T", "", "while inputs.b"),
        ("while inputs.b", "true", "parallel"),
        *(("parallel", "", member) for member in "ag"),
        *((member, "", "join") for member in "ag"),
        ("join", "next", "while inputs.b"),
        ("while inputs.b", "done", test),
        (test, "true", 'return ""'),
        (test, "false", "emit text"),
    }


@examples(200)
@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1, max_size=80)
)
def test_a_label_shows_its_text_and_holds_no_syntax(text):
    inside = label(text)[1:-1]
    assert shown(inside) == text
    assert not set(re.sub(r"#\d+;", "", inside)) & set('"<>&#;:%`*$[]{}|\\~@')


@pytest.mark.parametrize("text", ["1. x", "- x", "_x_", "www.x.com", "direction TB", "a\nb\x1b"])
def test_words_that_mermaid_or_markdown_would_obey(text):
    assert text not in label(text) and label(text).isprintable()


def test_the_size_is_linear(cli, write):
    lines = cli("graph", write("big.thread", shapes.tangled(1000))).out.splitlines()
    assert lines[0] == "flowchart TD" and len(lines) == 1 + 1002 + 3001
