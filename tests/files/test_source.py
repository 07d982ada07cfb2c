"""`file` and `attach` in source: what the checker refuses, and what older programs still mean."""

import json

import pytest

import runtime_support as rt
from tests.files.samples import SCAN, with_files
from tests.support import Replies, load_module, thread
from threadlang import ParseError, parse_program, run_program
from threadlang.execir.attached import reads_file_names
from threadlang.syntax.formatter import format_source
from threadlang.workflow_ir import compile_program, load_ir_bytes

DECLARED = """type Order { scan: file }
tool ocr(scan: file) -> string
tool fetch(url: string) -> Order"""


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ('llm "m" { inputs.scan }', "a file cannot be used as text"),
        ('llm "m" { "Read " + inputs.scan }', "with `attach`"),
        ('llm "m" { """${inputs.order}""" }', "`Order` holds a file"),
        ('llm "m" { "p"  system { inputs.scan } }', "cannot be used as text"),
        ('llm "m" { join([inputs.scan], ",") }', "cannot be used as text"),
        ("approve { inputs.scan }", "cannot be used as text"),
        ('llm "m" { "p"  returns [Order] }', "a reply cannot hold a file"),
        ('agent "m" { "p"  tools [ ocr ] }', "an agent cannot call `ocr`"),
        ('agent "m" { "p"  tools [ fetch ] }', "an agent cannot call `fetch`"),
        ('llm "m" { "p"  attach "/home/me/scan.png" }', "a source cannot name a path"),
        ('llm "m" { "p"  attach inputs.scan.name }', "give the input the type `file`"),
        ('llm "m" { "p"  attach inputs.order }', "attach the field"),
        ('llm "m" { "p"  attach inputs.scan, inputs.scan }', "`attach` again"),
        ('tool ocr { scan = "scan.png" }', "must be `file`"),
        ('tool ocr { scan = file(name = "a", media_type = "b") }', "cannot make a file"),
        ('llm "m" { inputs.scan.data }', "use one of `name`, `media_type`"),
    ],
)
def test_a_file_is_never_text_and_never_from_a_model_or_the_source(step, problem):
    source = with_files(f"step s {{ {step} }}", inputs="scan: file, order: Order", before=DECLARED)
    with pytest.raises(ParseError, match=problem):
        parse_program(source)


def test_a_file_cannot_be_emitted_as_text():
    with pytest.raises(ParseError, match="cannot be used as text"):
        parse_program(with_files("", "text { inputs.scan }"))
    with pytest.raises(ParseError, match="beside the prompt of a model step"):
        parse_program(with_files("", 'llm "m" { "p"  attach inputs.scan }'))


@pytest.mark.parametrize("guess", ["image", "pdf", "[Image]", "File"])
def test_a_guess_at_the_type_gets_a_hint(guess):
    with pytest.raises(ParseError, match="write `file`"):
        parse_program(with_files("", inputs=f"scan: {guess}"))


def test_a_record_called_file_wins():
    source = with_files("", "text { inputs.scan }", before="type file { path: string }")
    assert load_module(source).run({"scan": {"path": "a"}}).output == '{"path":"a"}'


@pytest.mark.parametrize("rest", ["", '+ ""', "retries 1", 'system { "" }', "then -> end"])
def test_a_variable_called_attach_is_still_a_prompt(rest):
    steps = f'let attach = "p"  step s {{ llm "m" {{ attach {rest} }} }}'
    program = parse_program(thread(steps, "text { steps.s.output }"))
    assert run_program(program, {}, Replies()).output == "p"
    assert b'"attach":' not in compile_program(program).canonical


def test_attach_survives_the_formatter_and_workflow_ir():
    body = 'attach   [inputs.scan] "p" attach (inputs.other ?? inputs.scan)'
    source = with_files(f'step s {{ llm "m" {{ {body} }} }}', inputs="scan: file, other: file?")
    document = compile_program(parse_program(format_source(source))).canonical
    assert len(json.loads(document)["steps"][0]["attach"]) == 2
    client = rt.ScriptedClient({"s": "ok"})
    run_program(load_ir_bytes(document).program, {"scan": SCAN}, client)
    assert client.requests[0].files == [SCAN, SCAN]


@pytest.mark.parametrize(("field", "is_read"), [("name", True), ("media_type", False)])
def test_a_files_name_is_seen_to_be_read_through_a_tested_union(field, is_read):
    types = "type Scan { page: file } type Note { text: string } type Order { proof: Scan | Note }"
    steps = f"if inputs.order.proof is Scan {{ return inputs.order.proof.page.{field} }}"
    source = with_files(steps, 'text { "none" }', inputs="order: Order", before=types)
    assert reads_file_names(parse_program(source)) is is_read


@pytest.mark.parametrize("checked", [True, False])
def test_a_check_that_is_given_a_file_can_read_its_name(checked):
    expect = "expect { check fits(scan = inputs.scan) }" * checked
    step = f'step s {{ llm "m" {{ "p" attach inputs.scan {expect} }} }}'
    tool = "tool fits(reply: string, scan: file) -> string"
    source = with_files(step, "text { steps.s.output }", inputs="scan: file", before=tool)
    assert reads_file_names(parse_program(source)) is checked
