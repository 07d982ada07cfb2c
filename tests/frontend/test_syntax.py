"""Strings, precedence, documentation comments and the limits on nesting."""

import pytest

from tests.frontend.support import EVERYTHING, errors, llm, only_error, plain, typed
from threadlang.frontend import analyze, parse_program
from threadlang.syntax import nodes as n
from threadlang.workflow_ir import compile_program, load_ir_bytes


def value(expression):
    return parse_program(typed(emit=f"value {{ {expression} }}")).emit.value


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r'"a\n\t\"\\\d ${x}"', 'a\n\t"\\\\d ${x}'),
        ('"""\n    a\n      b\n\n    c\n    """', "a\n  b\n\nc"),
        ('"""\r\n\ta\r\n\r\n\tb\r\n"""', "a\n\nb"),
        ('"""\n\n  a\n\n  """', "\na\n"),
        ('"""a\n   b"""', "a\nb"),
        ('""" a """', " a "),
        ('"""say "hi" and ""so"" # {x} $5 \\${x}"""', 'say "hi" and ""so"" # {x} $5 ${x}'),
        ('"""ends in "quotes""""', 'ends in "quotes"'),
        ('"""\n  \\ta\\n  b\n  c\n  """', "\ta\n  b\nc"),
        ('""""""', ""),
        ('"""\n"""', ""),
    ],
)
def test_string_values(written, text):
    assert value(written) == n.Constant(text)


@pytest.mark.parametrize(
    ("sugar", "meaning"),
    [
        ('"""\n  ${inputs.s}\n    b ${"}"}\n  """', 'inputs.s + "\\n  b " + "}"'),
        ('"""a${inputs.s + "b"}""" + ("c" + "d")', '"a" + inputs.s + "b" + "c" + "d"'),
        ("true || true && 1 < 2", "true || (true && (1 < 2))"),
        ('"a" + inputs.maybe.text ?? "b" == "c"', '("a" + (((inputs.maybe).text) ?? "b")) == "c"'),
        ("!!!inputs.b ?? true", "(!inputs.b) ?? true"),
        ("[1, 2,]", "[1, 2]"),
    ],
)
def test_sugar_and_precedence(sugar, meaning):
    assert value(sugar) == value(meaning)


def test_a_program_that_is_v1_without_its_sugar_has_v1_ir():
    sugared = parse_program(plain(llm("a", '"""${inputs.x}"""'), 'text { ("""a${inputs.x}""") }'))
    bare = parse_program(plain(llm("a", "inputs.x"), 'text { "a" + inputs.x }'))
    assert sugared == bare
    assert compile_program(sugared).ir_version == "threadlang.ir/v1"


def test_documentation_comments_belong_to_what_follows():
    program = parse_program(
        "/// One.\n///\n///   Two.\n// not this\n"
        "type A { /// first\n a: int /// trailing\n b: int }\n"
        "////////\n/// Tool.\ntool t(\n/// Path.\np: string) -> int\n"
        '/// plain\nthread T { inputs {\n/// plain\nx: int } emit text { "" } }'
    )
    (record,), (tool,) = program.records, program.tools
    assert [record.doc, *(field.doc for field in record.fields)] == ["One.\n\n  Two.", "first", ""]
    assert (tool.doc, tool.parameters[0].doc, program.inputs[0].doc) == ("Tool.", "Path.", "")


def test_a_byte_order_mark_crlf_and_tabs_change_nothing():
    saved = "\ufeff" + EVERYTHING.replace("\n", "\r\n").rstrip()
    assert parse_program(saved) == parse_program(EVERYTHING)


@pytest.mark.parametrize(
    "nest",
    [
        lambda depth: plain("if true {" * depth + "}" * depth),
        lambda depth: plain("let x = " + "(" * depth + "1" + ")" * depth),
        lambda depth: plain("let x = " + "[" * depth + "1" + "]" * depth),
        lambda depth: f"tool t() -> {'[' * depth}int{']' * depth}\n{plain()}",
    ],
)
def test_nesting_is_limited(nest):
    assert errors(nest(12)) == []
    for depth in (13, 5000):
        assert "limit of 12" in only_error(nest(depth)).message


def test_records_and_inferred_lists_count_toward_nesting():
    def chain(depth):
        links = "".join(f"type R{i} {{ a: R{i + 1} }}\n" for i in range(1, depth))
        return f"{links}type R{depth} {{ a: int }}\n{plain()}"

    assert errors(chain(12)) == []
    assert "limit of 12" in only_error(chain(13)).message
    wraps = "let v0 = 1\n" + "".join(f"let v{i + 1} = [v{i}]\n" for i in range(40))
    assert "limit of 12" in only_error(plain(wraps)).message


def test_the_deepest_tree_within_the_limits_round_trips():
    expression = "true"
    for _ in range(12):
        expression = f'true || true && "" == "" + null ?? !!R(a = {expression}).a'
    step = f"step s {{ tool t {{ a = {expression} }} }}"
    text = "type R { a: bool } tool t(a: bool) -> int " + plain("if true {" * 12 + step + "}" * 12)
    workflow = compile_program(parse_program(text))
    assert load_ir_bytes(workflow.canonical) == workflow


@pytest.mark.parametrize(
    "steps",
    [
        'let x = ""' + " + 1" * 5000,
        "let x = " + "!" * 5000 + "true",
        "if true {} else " * 5000 + "{}",
    ],
    ids=["plus", "not", "else if"],
)
def test_a_long_chain_is_one_level(steps):
    workflow = compile_program(parse_program(plain(steps)))
    assert load_ir_bytes(workflow.canonical) == workflow


def test_size_limits():
    assert analyze(plain(emit='text { "' + "\\n" * 65_536 + '" }')).program
    assert "65,536" in only_error(plain(emit='text { "' + "a" * 65_537 + '" }')).message
    assert "256 KiB" in only_error(plain() + "#" + "é" * 140_000).message


def test_a_program_refuses_a_change_that_its_next_run_would_miss():
    program = parse_program('thread T { steps { step a { llm "m" { "x" } } } emit text { "x" } }')
    for node in (program, program.steps[0]):
        with pytest.raises(AttributeError):
            node.name = "other"
