"""Sources above the execution IR that they lower to."""

from textwrap import dedent

import pytest

from tests.support import thread
from threadlang import parse_program
from threadlang.execir import Overlap, dump, lower
from threadlang.execir.nodes import walk


def lowered(steps):
    return lower(parse_program(thread(steps, 'text { "" }', before="tool t(x: string) -> string")))


def body(steps):
    return dedent(dump(lowered(steps)).partition("  body\n")[2]).replace('(prompt = text("p"))', "")


def test_steps_sit_inside_the_arms_where_the_graph_nests():
    source = """
        step r { route "m" { "p" on "x" -> a on "y" -> b on "z" -> b else -> c } }
        step a { llm "m" { "p" then -> c } }
        step b { llm "m" { "p" } }
        step c { llm "m" { "p" } }
    """
    assert body(source) == dedent("""\
        match steps.r = agent r
        case "x"
          steps.a = agent a
        case "y" | "z"
          steps.b = agent b
        case else
        steps.c = agent c
        emit text ""
    """)


def test_a_step_that_paths_share_but_can_skip_is_guarded():
    source = """
        step r { route "m" { "p" on "x" -> a on "y" -> b else -> end } }
        step a { llm "m" { "p" } }
        step b { llm "m" { "p" } }
    """
    assert body(source) == dedent("""\
        let <next_step>0 = ""
        match steps.r = agent r
        case "x"
          steps.a = agent a
          let <next_step>0 = "b"
        case "y"
          let <next_step>0 = "b"
        case else
        if (<next_step>0 == "b")
          steps.b = agent b
        emit text ""
    """)


def test_the_digest_ignores_positions_and_nothing_else():
    source = 'step a { llm "m" { "p" expect { max_chars 5 } } }'
    digest = lowered(source).digest()
    assert lowered(f"\n\n  # moved\n{source}").digest() == digest
    edits = [source.replace(*edit) for edit in [('"m"', '"n"'), ('"p"', '"q"'), ("5", "6")]]
    assert len({digest, *(lowered(edit).digest() for edit in edits)}) == 4


def llm(name, *reads):
    prompt = " + ".join(['"p"', *(f"steps.{each}.output" for each in reads)])
    return f'step {name} {{ llm "m" {{ {prompt} }} }} '


@pytest.mark.parametrize(
    ("steps", "groups"),
    [
        (llm("a") + llm("b") + llm("c", "a", "b"), ["ab"]),
        (llm("a") + llm("b", "a") + llm("c", "b"), []),
        (llm("a") + llm("b", "a") + llm("c"), ["bc"]),
        (llm("a") + llm("b", "a") + llm("c") + llm("d", "c"), ["abcd"]),
        (llm("a") + 'step x { agent "m" { "p" } }' + llm("b"), []),
        (llm("a") + 'step x { tool t { x = "" } }' + llm("b"), []),
        (llm("a") + 'step x { approve { "p" } }' + llm("b"), []),
        (llm("a") + 'step x { route "m" { "p" on "y" -> b } }' + llm("b"), []),
        (llm("a") + 'step x { llm "m" { "p" expect { check t } } }', []),
        (llm("a") + "if true {" + llm("b") + llm("c") + "}" + llm("d"), ["bc"]),
    ],
)
def test_only_independent_llm_steps_overlap(steps, groups):
    found = [node for node in walk(lowered(steps).body) if isinstance(node, Overlap)]
    assert ["".join(step.step for step in group.steps) for group in found] == groups
