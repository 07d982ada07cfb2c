"""Programs and refusals recorded from threadlang 0.14.0, and oddities that it accepts."""

import json

import pytest

from tests.frontend.support import conformance, llm, plain
from threadlang.frontend import parse_program
from threadlang.source import ParseError
from threadlang.workflow_ir import (
    canonical_ir_bytes,
    compile_program,
    fingerprint_of,
    load_ir_bytes,
    program_from_ir,
    workflow_fingerprint,
)


def test_programs_give_the_recorded_ir_and_load_back():
    for case in conformance("programs.jsonl"):
        program = parse_program(case["source"])
        workflow = compile_program(program)
        assert canonical_ir_bytes(workflow) == case["ir"].encode()
        assert workflow_fingerprint(workflow) == fingerprint_of(program) == case["fingerprint"]
        assert program_from_ir(load_ir_bytes(case["ir"].encode())) == program


REJECTS = {case["name"]: case for case in conformance("rejects.jsonl")}
AGENT_CONTRACT = REJECTS.pop("expect on an agent")


def test_an_agent_now_takes_a_contract_which_version_1_cannot_hold():
    workflow = compile_program(parse_program(AGENT_CONTRACT["source"]))
    assert json.loads(canonical_ir_bytes(workflow))["ir_version"].endswith("2")


@pytest.mark.parametrize("case", REJECTS.values(), ids=REJECTS)
def test_a_refused_source_gives_one_error_on_the_recorded_line(case):
    with pytest.raises(ParseError) as caught:
        parse_program(case["source"])
    assert caught.value.line == case["line"]
    (error,) = caught.value.diagnostics
    assert error.hint


@pytest.mark.parametrize(
    ("rules", "encoded"),
    [
        ('one_of "", " ", " a"', [{"kind": "one_of", "values": ["", " ", " a"]}]),
        ("max_chars 007", [{"kind": "max_chars", "limit": 7}]),
        ("max_chars ٣nonempty", [{"kind": "max_chars", "limit": 3}, {"kind": "nonempty"}]),
        (f"max_chars {10**30}", [{"kind": "max_chars", "limit": 10**30}]),
        ('matches "" matches ""', [{"kind": "matches", "pattern": ""}] * 2),
        ('matches "[[a]"', [{"kind": "matches", "pattern": "[[a]"}]),
        ('matches "a\\\nb\r"\xa0\x1c', [{"kind": "matches", "pattern": "a\\\nb\r"}]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_contracts_stay_valid(rules, encoded):
    workflow = compile_program(parse_program(plain(llm("a", f'"p" expect {{ {rules} }}'))))
    assert json.loads(canonical_ir_bytes(workflow))["steps"][0]["expect"] == encoded


@pytest.mark.parametrize("name", ["let", "if", "step", "emit", "then", "yield", "steps", "x²", "_"])
def test_no_word_is_reserved_outside_variables(name):
    text = f"""thread {name} {{ context {{ {name} = "" }} steps {{
      step first {{ agent "" {{ tools [ {name} ] then -> {name} context.{name} }} }}
      step {name} {{ llm "m" {{ inputs.{name} then -> end }} }}
    }} emit text {{ steps.{name}.output? }} }}"""
    workflow = compile_program(parse_program(text))
    assert (workflow.name, workflow.ir_version) == (name, "threadlang.ir/v1")
