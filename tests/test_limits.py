"""Each stated limit from both sides: at it passes, and one past it is refused by name.

Nesting, regex time and HTTP bodies are tested beside their features.
"""

import codecs
import json

import pytest

import runtime_support as rt
from tests.frontend.support import errors, only_error
from tests.support import Replies, thread
from threadlang import IRCompileError, compile_program, load_ir_bytes, parse_program
from threadlang.frontend import analyze_file

MIB = 2**20


@pytest.mark.parametrize(
    ("steps", "limit", "named"),
    [
        (lambda n: f'step a {{ agent "m" {{ max_iters {n} "p" }} }}', 32, "32"),
        (lambda n: f'step a {{ llm "m" {{ "p" expect {{ matches "{"é" * n}" }} }} }}', 512, "512"),
        (lambda n: f'step a {{ llm "m" {{ "{"é" * n}" }} }}', 65_536, "65,536"),
        (lambda n: f'step a {{ llm "m" {{ """{"é" * n}""" }} }}', 65_536, "65,536"),
        (lambda n: f"for x in [1] limit {n} {{}}", 100_000, "100,000"),
        (lambda n: f"parallel for x in [1] limit {n} {{}}", 100_000, "100,000"),
        (lambda n: f"while false limit {n} {{}}", 100_000, "100,000"),
        (lambda n: "for x in [1] {" * (n % 12) + "if true {" * 12 + "}" * n, 12, "limit of 12"),
    ],
    ids=["max_iters", "regex", "string", "block string", "for", "parallel", "while", "blocks"],
)
def test_a_limit_in_source(steps, limit, named):
    assert errors(thread(steps(limit))) == []
    assert named in only_error(thread(steps(limit + 1))).message


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_the_size_of_a_source(tmp_path, mark):
    path, full = tmp_path / "flow.thread", thread("").encode().ljust(256 * 1024)
    path.write_bytes(mark + full)
    assert analyze_file(path).program == parse_program((mark + full).decode())
    path.write_bytes(mark + full + b" ")
    assert "limit of 256 KiB" in analyze_file(path).errors[0].message
    assert "limit of 256 KiB" in only_error((mark + full + b" ").decode()).message


def ir_of_size(size):
    """A canonical document that long context values fill."""
    names = " ".join(f'c{n} = ""' for n in range(128))
    program = parse_program(thread("", inside=f"context {{ {names} }}"))
    empty = compile_program(program).canonical
    document, room = json.loads(empty), size - len(empty)
    for entry in document["context"]:
        entry["value"] = "x" * min(room, 65_536)
        room -= len(entry["value"])
    return json.dumps(document, separators=(",", ":")).encode()


def test_the_size_of_workflow_ir(tmp_path):
    path, full, over = tmp_path / "flow.json", ir_of_size(8 * MIB), ir_of_size(8 * MIB + 1)
    assert load_ir_bytes(full).canonical == full and len(full) == 8 * MIB
    with pytest.raises(IRCompileError, match="limit of 8 MiB"):
        load_ir_bytes(over)
    path.write_bytes(full)
    assert analyze_file(path, from_ir=True).program
    path.write_bytes(over)
    assert "limit of 8 MiB" in analyze_file(path, from_ir=True).errors[0].message


@pytest.mark.parametrize(
    "source",
    [
        thread('step a { llm "m" { inputs.x + "." } }', "text { steps.a.output }"),
        thread('step a { agent "m" { inputs.x + "." } }', "text { steps.a.output }"),
        thread("", 'llm "m" { inputs.x + "." }'),
        thread("", 'text { inputs.x + "." }'),
    ],
    ids=["llm", "agent", "emit llm", "emit text"],
)
def test_the_length_of_a_prompt_or_an_output(run, source):
    text, client = "x" * (16 * MIB - 1), Replies()
    assert len(run(source, {"x": text}, llm_client=Replies()).output) == 16 * MIB
    with pytest.raises(rt.LimitError, match="16,777,216 characters"):
        run(source, {"x": text + "x"}, llm_client=client)
    assert client.prompts == []


@pytest.mark.parametrize(("stated", "limit"), [("", 1_000), ("limit 100000", 100_000)])
def test_the_passes_of_a_loop(run, stated, limit):
    steps = f"let all = for x in inputs.xs {stated} {{ yield x }}"
    source = thread(steps, "value { len(all) }", inside="inputs { xs: [int] }")
    assert run(source, {"xs": [0] * limit}).output == limit
    with pytest.raises(rt.LimitError, match=f"limit of {limit:,}"):
        run(source, {"xs": [0] * (limit + 1)})


def test_an_agent_gets_its_last_turn_and_no_more(run):
    source = thread('step a { agent "m" { tools [echo] max_iters 32 "p" } }')
    call, answer = rt.AgentTurn("", [rt.ToolCall("", "echo", {"text": "x"})]), rt.AgentTurn("end")
    assert run(source, llm_client=Replies(*[call] * 31, answer)).step_outputs == {"a": "end"}
    client = Replies(*[call] * 32, answer)
    with pytest.raises(rt.WorkflowError, match="max_iters.*32"):
        run(source, llm_client=client)
    assert client.replies == [answer]
