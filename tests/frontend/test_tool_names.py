import pytest

import runtime_support as rt
import threadlang
from tests.frontend.support import only_error, plain
from tests.support import load_module
from threadlang.syntax.formatter import format_source
from threadlang.workflow_ir import (
    canonical_ir_bytes,
    compile_program,
    load_ir_bytes,
    program_from_ir,
)

SOURCE = """tool "delete-file"(path: string) -> string writes
tool "2.check"(text: string) -> string

thread T {
  steps {
    step drop { tool "delete-file" { path = "a" } }
    step act { agent "m" { tools [ "delete-file", "fs.list", echo ]  steps.drop.output } }
    step say { llm "m" { steps.act.output  expect { check "2.check" } } }
  }
  emit text { steps.say.output }
}
"""


class Tools:
    def delete_file(self, path: str) -> str:
        return f"deleted {path}"


def test_quoted_names_run_on_both_engines_and_survive_the_ir_and_the_formatter():
    assert format_source(SOURCE) == SOURCE
    saved = canonical_ir_bytes(compile_program(threadlang.parse_program(SOURCE)))
    program = program_from_ir(load_ir_bytes(saved))
    tools = {"delete_file": Tools().delete_file, "fs.list": lambda: "b", "2.check": lambda text: ""}

    def client():
        act = [rt.ToolCall("c", "fs.list"), lambda r: r.prompt + r.messages[-1]["content"]]
        return rt.ScriptedClient({"act": act, "say": lambda request: request.prompt[:10]})

    interpreted = threadlang.run_program(program, {}, client(), tools)
    compiled = load_module(SOURCE).run({}, llm_client=client(), tools=tools)
    assert compiled.output == "deleted ab" and compiled.trace == interpreted.trace


def test_quotes_that_are_not_needed_change_no_fingerprint():
    quoted = SOURCE.replace("echo", '"echo"')
    assert load_module(quoted).FINGERPRINT == load_module(SOURCE).FINGERPRINT


@pytest.mark.parametrize(
    ("name", "hint"),
    [("delete-file", "quotes"), ('""', "letters"), ('"a\\nb"', "letters")],
)
def test_a_bad_name_is_explained(name, hint):
    assert hint in only_error(plain(f'step a {{ agent "m" {{ tools [ {name} ]  "p" }} }}')).hint
