from hypothesis import given, settings
from hypothesis import strategies as st

from runtime_support.cli.commands import parameters_of
from runtime_support.cli.parsing import read_plainly, read_with_typer
from threadlang.cli.compile import compile_
from threadlang.cli.run import run

VALUES = st.sampled_from(["x", "a=b", "7", "0", "1.5", "openai", "-", "--", "", "--trace", " é"])
FLAGS = {
    run: ["--input", "--backend", "--timeout", "--probe", "--store", "--trace", "--dry"],
    compile_: ["-o", "--output", "--check", "--strict", "--unknown", "-h"],
}


@st.composite
def lines(draw):
    command = draw(st.sampled_from([*FLAGS]))
    flag = st.sampled_from(FLAGS[command])
    pair = st.tuples(flag, VALUES)
    group = pair | pair.map(lambda both: ["=".join(both)]) | st.tuples(flag) | st.tuples(VALUES)
    groups = draw(st.permutations([["source"], *draw(st.lists(group, max_size=4))]))
    return [*parameters_of(command)], [word for group in groups for word in group]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(lines())
def test_a_line_read_without_typer_means_what_it_does_to_typer(line):
    parameters, words = line
    if (values := read_plainly(parameters, words)) is not None:
        assert repr(values) == repr(read_with_typer(parameters, words, "command", None))


def test_a_usual_line_needs_no_typer():
    words = ["--input", "a=b", "x.thread", "--input=c=d", "--backend", "openai", "--timeout", "5"]
    values = read_plainly([*parameters_of(run)], words)
    assert (values["source"], values["pairs"], values["timeout"]) == ("x.thread", ["a=b", "c=d"], 5)
