"""Declaring models, and files that hold only declarations."""

import json
import sys

import pytest

from tests.support import load_module, mypy_errors, thread
from threadlang import compile_program, load_ir_bytes, parse_program
from threadlang.frontend import analyze
from threadlang.syntax.formatter import format_source

SHARED = """\
model fast = openai "mini" { temperature 1  reasoning "low"  fallback strong }
model strong = anthropic "big" { timeout 300 }
type Verdict { ok: bool }
tool note(verdict: Verdict) -> string
"""
JUDGE = """import "../lib/shared.thread"
thread NAME {
  steps {
    step judge { llm fast { "p"  returns Verdict } }
    step keep { tool note { verdict = steps.judge.output } }
  }
  emit value { steps.judge.output }
}
"""


@pytest.mark.parametrize(
    ("before", "step", "message", "hint"),
    [
        ("", "llm fast", "unknown model `fast`", "declare `model fast"),
        ('model fast = "x"', "llm fasst", "unknown model", "did you mean `fast`"),
        ('model a = "x" { fallback a }', "llm a", "cycle", "remove one `fallback`"),
        ('model a = "x" { fallback b } model b = "y" { fallback a }', "llm a", "cycle", "remove"),
        ('model a = "x" model a = "y"', "llm a", "duplicate model", "remove one"),
        ('model a = ""', "llm a", "empty id", "gpt-5-mini"),
        ('model a = "x" { temperature 3 }', "llm a", "from 0 to 2", "temperature 2"),
        ('model a = "x" { timeout 0 }', "llm a", "`timeout` must be", "timeout"),
        ('model a = "x" { reasoning low }', "llm a", "double quotes", 'reasoning "low"'),
        ('model a = "x" { base_url "u" }', "llm a", "expected a setting", "--provider NAME=URL"),
        ('model a = "x"', 'llm "a"', "in quotes", "remove the quotes"),
        ("", 'llm openai "gpt"', "only a model's declaration", 'model name = openai "gpt"'),
        ("", "llm gpt-5", "double quotes", 'llm "model"'),
    ],
)
def test_a_mistake_gets_one_message_that_says_what_to_write(before, step, message, hint):
    (found,) = analyze(thread(f'step s {{ {step} {{ "p" }} }}', before=before)).diagnostics
    assert message in found.message and hint in found.hint


def test_a_long_row_of_fallbacks_is_refused():
    row = "".join(f'model m{n} = "x" {{ fallback m{n + 1} }}\n' for n in range(3000))
    assert "fallbacks in a row" in analyze(row + 'model m3000 = "x"').errors[0].message


def test_the_new_words_still_name_variables():
    names = ["temperature", "reasoning", "timeout", "fallback", "model"]
    steps = "".join(
        f'let {name} = "x" step {name} {{ llm "m" {{ {name} max_tokens 5 then -> end }} }}'
        for name in names
    )
    program = parse_program(thread(steps))
    assert [step.prompt.name for step in program.steps[1::2]] == names


def test_a_model_is_a_named_constant_and_survives_workflow_ir():
    source = thread('step a { llm fast { timeout 1.5 "p" } }', 'llm strong { "q" }', before=SHARED)
    module = load_module(source)
    assert module.FAST.fallback is module.STRONG
    ir = compile_program(parse_program(source))
    assert load_ir_bytes(ir.canonical).program == ir.program
    whole_numbers = ir.canonical.replace(b'"timeout":300.0', b'"timeout":300')
    assert whole_numbers != ir.canonical == load_ir_bytes(whole_numbers).canonical


def test_the_index_knows_a_models_definition_and_uses():
    source = thread('step a { llm strong { "p" } }', before=SHARED)
    analysis = analyze(source)
    symbol = analysis.mention_at(source.rindex("strong")).symbol
    assert [bool(each.definition) for each in analysis.mentions(symbol)] == [False, True, False]


def test_a_file_of_declarations_is_shared(cli, write, spawn, folder):
    assert format_source(SHARED) == SHARED
    write("src/lib/shared.thread", SHARED)
    for name in ("one", "two"):
        write(f"src/{name}/judge.thread", JUDGE.replace("NAME", name.title()))
    assert cli("check", "--strict", "src").code == cli("compile", "src", "-o", "out").code == 0
    assert cli("compile", "src/one", "-o", "out/one", "--check").code == 0
    assert cli("verify", "src/one/judge.thread", "out/one/judge_flow.py").code == 0
    plan = json.loads(cli("plan", "--json", "src/one/judge.thread").out)
    assert (plan["models"], plan["providers"]) == (["big", "mini"], ["anthropic", "openai"])
    write(
        "app.py",
        "import runtime_support as rt\n"
        "from out.lib.shared_flow import Verdict\n"
        "from out.one import judge_flow as one\n"
        "from out.two import judge_flow as two\n"
        "class Tools:\n"
        "    def note(self, verdict: Verdict) -> str: return ''\n"
        "clients = {'*': rt.DryRunClient()}\n"
        "assert type(one.run({}, llm_client=clients, tools=Tools()).output) is Verdict\n"
        "assert type(two.run({}, llm_client=clients, tools=Tools()).output) is Verdict\n",
    )
    assert spawn(sys.executable, "app.py") == (0, "", "")
    assert mypy_errors(folder) == []


@pytest.mark.parametrize("command", ["run", "plan", "graph"])
def test_a_file_of_declarations_cannot_be_run(cli, write, command):
    outcome = cli(command, write("shared.thread", SHARED))
    assert outcome.code == 2 and "only declarations" in outcome.err


def test_a_fingerprint_does_not_depend_on_the_path_of_declarations(write):
    def ir(path):
        write(path, SHARED)
        source = JUDGE.replace("../lib/shared.thread", path)
        return compile_program(parse_program(source, "judge.thread")).canonical

    assert ir("a.thread") == ir("b/c.thread") == load_ir_bytes(ir("a.thread")).canonical


def test_two_imports_of_one_name_are_ambiguous(write):
    write("a/models.thread", 'model fast = "a"')
    write("b/models.thread", 'model fast = "b"')
    imports = 'import "a/models.thread" import "b/models.thread"'
    (error,) = analyze(thread("", 'llm fast { "p" }', before=imports), "t.thread").errors
    assert "`a/models.thread` and `b/models.thread` both declare it" in error.message
