"""Imports, and calls of what they bring in."""

import json

import pytest

from tests.frontend.support import only_error, plain
from threadlang.check import facts_of
from threadlang.frontend import analyze, analyze_file
from threadlang.workflow_ir import compile_program, fingerprint_of, load_ir_bytes


def thread(name, *imports, above="", body='emit text { "" }'):
    lines = "".join(f'import "{path}"\n' for path in imports)
    return f"{lines}{above}\nthread {name} {{ {body} }}"


def load(directory, **files):
    for name, text in files.items():
        path = directory / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return analyze_file(directory / "main")


def calling(arguments):
    steps = f"steps {{ step s {{ call Sub {{ {arguments} }} }} }}"
    return thread("Main", "sub", body=f"{steps} emit value {{ steps.s.output }}")


def test_paths_are_relative_to_the_importer_and_stay_out_of_the_ir(tmp_path):
    flat = load(tmp_path / "1", main=thread("M", "a"), a=thread("A", "b"), b=thread("B"))
    deep = load(tmp_path / "2", main=thread("M", "x/a"), x__a=thread("A", "../c"), c=thread("B"))
    assert fingerprint_of(flat.program) == fingerprint_of(deep.program)
    edited = load(tmp_path / "1", b=thread("B", body='emit text { "!" }'))
    assert fingerprint_of(edited.program) != fingerprint_of(flat.program)


def test_a_diamond_holds_each_workflow_once(tmp_path):
    def layer(depth):
        return [f"w{depth}_{i}" for i in range(4)] if depth < 12 else []

    files = {name: thread(name, *layer(d + 1)) for d in range(12) for name in layer(d)}
    program = load(tmp_path, main=thread("Main", *layer(0), "./w0_0"), **files).program
    first, second, *_ = (node.program for node in program.imports)
    assert first.imports[0].program is second.imports[0].program
    workflow = compile_program(program)
    assert len(json.loads(workflow.canonical)["workflows"]) == 48
    assert load_ir_bytes(workflow.canonical) == workflow


def test_a_call_has_the_type_of_its_callee_and_round_trips(tmp_path):
    body = "inputs { r: R, n: float = 1, s: string? } emit value { inputs.r }"
    sub = thread("Sub", above="type R { a: int }", body=body)
    program = load(tmp_path, main=calling("r = R(a = 1)"), sub=sub).program
    assert facts_of(program).output == facts_of(program).imports["Sub"].records[0]
    assert load_ir_bytes(compile_program(program).canonical).program == program


UNDECLARED = thread("Sub", body='steps { if inputs.a == "" { let x = inputs.b } } emit text { "" }')
RECORD, TOOL = "type R { a: int }", "tool t(a: int) -> int"


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"main": calling('b = ""'), "sub": UNDECLARED}, "needs the input `a`"),
        ({"main": calling("a = 1"), "sub": UNDECLARED}, "must be `string`"),
        ({"main": calling('a = "" c = ""'), "sub": UNDECLARED}, "has no input `c`"),
        ({"main": calling("")}, "there is no file"),
        ({"main": calling('a = ""'), "sub": "thread Sub { emit text { inputs.a + } }"}, "sub:1:37"),
        ({"main": thread("M", "main")}, "cycle"),
        ({"main": thread("M", "a"), "a": thread("A", "b"), "b": thread("B", "a")}, "cycle"),
        ({"main": thread("M", "a\\0\0")}, "there is no file"),
        ({"main": thread("M", "a"), "a": thread("M")}, "second workflow named `M`"),
        ({"main": thread("M", "a", "b"), "a": thread("A"), "b": thread("A")}, "second workflow"),
        (
            {"main": thread("M", "a", above="tool t() -> int"), "a": thread("A", above=TOOL)},
            "declare the tool `t` differently",
        ),
        (
            {
                "main": thread("M", "a", "b", above="tool u() -> R"),
                "a": thread("A", above=RECORD),
                "b": thread("B", above=RECORD),
            },
            "is ambiguous",
        ),
        (
            {
                "main": thread("M", "a", above="tool u() -> R"),
                "a": thread("A", "b"),
                "b": thread("B", above=RECORD),
            },
            "unknown type `R`",
        ),
        (
            {"main": thread("M", "f1"), "f13": thread("W")}
            | {f"f{i}": thread(f"W{i}", f"f{i + 1}") for i in range(1, 13)},
            "limit of 12",
        ),
    ],
)
def test_import_errors(tmp_path, files, says):
    (found,) = load(tmp_path, **files).errors
    assert says in str(found)


def test_a_local_record_shadows_and_equal_tools_may_repeat(tmp_path):
    main = thread("M", "a", above=f"type R {{}} {TOOL}", body="emit value { R() }")
    program = load(tmp_path, main=main, a=thread("A", above=f"{RECORD} {TOOL}")).program
    assert facts_of(program).output.workflow == "M"


def test_import_needs_a_path():
    text = 'import "x"\n' + plain("step s { call X {} }")
    assert "`path=`" in only_error(text).hint


def test_a_comment_cannot_hide_declarations_in_a_file_whose_lines_end_in_a_carriage_return():
    (error,) = analyze("type A { x: int }\r# Next:\rtype B { x: int }\r").errors
    assert "carriage return" in error.message
