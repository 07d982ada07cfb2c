"""What the front end understands of any text: a program, its extents and an index of its names."""

import builtins
import dataclasses
import os
import random

import pytest

from tests.frontend.support import EVERYTHING, llm, mutated, plain, scrambled, typed
from tests.support import effort
from threadlang.check import check, facts_of
from threadlang.check.relations import describe
from threadlang.frontend import analyze, analyze_file
from threadlang.source import FileReader, ParseError, Source, line_of
from threadlang.syntax import nodes as n
from threadlang.syntax.lexer import Lexer, string_value
from threadlang.syntax.parser import parse

ODD = EVERYTHING.replace("Which?", "👩‍👩‍👧 Which? 𝒳").replace("notes", "笔记").replace("\n", "\r\n")
FILES = {
    "/nowhere/rate.thread": """type Mark { grade: "good" | "bad", why: string }
tool log(line: string) -> bool
thread Rate {
  inputs {
    /// What to rate.
    text: string
  }
  steps { step rate { llm "m" { inputs.text returns Mark } } }
  emit value { steps.rate.output }
}""",
    "/nowhere/main.thread": """import "rate.thread"
tool log(line: string) -> bool
thread Main {
  steps {
    step rate { call Rate { text = "🙂" + inputs.text + inputs.text } }
    let mark = steps.rate.output
    if mark.grade == "bad" { let mark = Mark(grade = "good", why = mark.why) }
    step note { tool log { line = mark.why } }
  }
  emit value { mark }
}""",
}


def analyze_main(files=FILES):
    return analyze_file("/nowhere/main.thread", reader=FileReader(files))


def cut(text, span):
    return text[span.start : span.end]


def children(node):
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, n.Node) and not isinstance(part, n.Program):
                yield part


def descendants(node):
    for child in children(node):
        yield child
        yield from descendants(child)


def within(inner, outer):
    return outer.start <= inner.start <= inner.end <= outer.end


def assert_coherent(analysis):
    for file in analysis.files:
        for node in (file, *descendants(file)):
            assert within(node.anchor, node.span), node
            assert all(within(child.span, node.span) for child in children(node)), node
    mentions = [*analysis.mentions()]
    defined = {mention.symbol for mention in mentions if mention.definition}
    for symbol, source, span, definition in mentions:
        assert symbol in defined
        assert not definition or within(span, definition.extent)
        written = cut(source.text, span)
        is_quoted = symbol.kind == "label" or (symbol.kind == "tool" and written.startswith('"'))
        if not is_quoted:
            assert written == symbol.name
        elif symbol.kind == "tool" or not analysis.errors:
            assert string_value(Lexer(Source(written)).tokens[0]) == symbol.name


@pytest.mark.parametrize("text", [EVERYTHING, ODD], ids=["plain", "emoji and CRLF"])
def test_any_prefix_or_damage_gives_a_coherent_result(text):
    rng = random.Random(len(text))
    for end in rng.sample(range(len(text.rstrip())), 100):
        analysis = analyze(text[:end])
        assert analysis.errors or ("thread" not in text[:end] and not analysis.program.has_thread)
        assert_coherent(analysis)
    for _ in range(effort(50)):
        assert_coherent(analyze(mutated(text, rng)))


def test_a_prefix_keeps_each_step_that_it_holds_whole():
    for step in descendants(analyze(ODD).program):
        if isinstance(step, n.Step):
            analysis = analyze(ODD[: step.span.end])
            assert step in descendants(analysis.files[-1])
            assert len(analysis.errors) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_text_of_a_node_parses_to_that_node(seed):
    text = scrambled(ODD, random.Random(seed)).replace("///", "//") if seed else ODD
    places = [
        (n.Statement, "thread T { steps { %s\n} emit text { 0 } }"),
        (n.Expr, "thread T { emit value { %s } }"),
        (n.Emit, "thread T { %s }"),
        (n.Rule, plain(llm("a", "0 expect { %s }"))),
        (n.Arm | n.Setting, plain('step a { route "m" { 0 %s } }')),
        (n.Argument, plain("step a { tool t { %s } }")),
        (n.Yield, plain("for x in [] { %s }")),
        (n.Clause, plain("%s")),
        (n.TypeNode, "tool t() -> %s " + plain()),
        (n.RecordDecl | n.ToolDecl, "%s " + plain()),
        (n.Member, "thread T { inputs { %s } emit text { 0 } }"),
        (n.ContextValue, "thread T { context { %s } emit text { 0 } }"),
    ]
    for node in descendants(analyze(text).program):
        written = cut(text, node.span)
        if isinstance(node, n.Name):
            assert written.strip('"') == node.text
            continue
        assert written == written.strip()
        again = parse(
            Source(next(form for kind, form in places if isinstance(node, kind)) % written)
        )
        assert not any(found.is_error for found in again.remarks.diagnostics)
        expected = dataclasses.replace(node, doc="") if getattr(node, "doc", "") else node
        assert expected in descendants(again.program)


@pytest.mark.parametrize("files", [FILES, {"/nowhere/main.thread": ODD}], ids=["imports", "all"])
def test_renaming_the_mentions_of_any_symbol_leaves_a_sound_program(files):
    analysis = analyze_main(files)
    assert analysis.diagnostics == ()
    assert_coherent(analysis)
    for symbol in {mention.symbol for mention in analysis.mentions()}:
        renamed = dict(files)
        for _, source, span, _ in reversed([*analysis.mentions(symbol)]):
            text, new = renamed[source.path], '"Fresh"' if symbol.kind == "label" else "Fresh"
            renamed[source.path] = text[: span.start] + new + text[span.end :]
        after = analyze_main(renamed)
        assert after.diagnostics == (), symbol
        assert len([*after.mentions()]) == len([*analysis.mentions()])


@pytest.mark.parametrize(
    ("at", "kind", "places"),
    [
        ("Rate {", "workflow", "rate:3 main:5"),
        ("text = ", "input", "rate:6 rate:8 main:5"),
        ("text + ", "input", "main:5 main:5"),
        ("rate.output", "step", "main:5 main:6"),
        ("mark }", "variable", "main:6 main:7 main:7 main:7 main:8 main:10"),
        ("grade ==", "field", "rate:1 main:7 main:7"),
        ('"bad"', "label", "rate:1 main:7"),
        ("Mark(", "record", "rate:1 rate:8 main:7"),
        ("log {", "tool", "rate:2 main:2 main:8"),
        ("line =", "parameter", "rate:2 main:2 main:8"),
    ],
)
def test_a_name_leads_to_its_definition_and_uses_across_files(at, kind, places):
    analysis = analyze_main()
    symbol = analysis.mention_at(FILES["/nowhere/main.thread"].index(at)).symbol
    found = [*analysis.mentions(symbol)]
    assert symbol.kind == kind
    assert found[0].definition
    assert places.split() == [
        f"{source.path[9:13]}:{line_of(source.text, span.start)}" for _, source, span, _ in found
    ]


def test_a_definition_has_its_extent_type_and_description():
    mention = next(one for one in analyze_main().mentions() if one.symbol.kind == "input")
    extent, type_, doc = mention.definition
    assert cut(mention.source.text, extent) == "text: string"
    assert (describe(type_), doc) == ("`string`", "What to rate.")


def test_bindings_are_one_variable_only_where_they_meet():
    arms = 'if inputs.b { let x = null } else { let x = "s" }'
    for emit, variables in [("text { x }", 1), ('text { "" }', 2)]:
        found = analyze(typed(arms, emit)).mentions()
        assert len({one.symbol for one in found if one.symbol.name == "x"}) == variables


@pytest.mark.parametrize(
    "broken",
    [
        "let half = ",
        "let half = inputs.note.",
        "let half = [inputs.n, inputs.]",
        'step half { llm "m" { inputs.note.\nreturns Note } }',
        "let half = steps.first.",
        "step half { tool fetch { path = } }",
        "step half { tool fetch { path } }",
        'step half { llm "m" { "p" + } }',
        'step half { llm "m" { "p" returns } }',
        "step half { approve { inputs. } }",
    ],
)
@pytest.mark.parametrize("after", ["", "\nlet next = 1", "\n" + llm("next"), "\nif true {}"])
def test_a_half_typed_statement_is_kept_and_the_rest_is_still_checked(broken, after):
    steps = llm("first", '"p" returns Note') + f"if inputs.b {{ {broken}{after} }}"
    analysis = analyze(typed(steps, "value { [steps.first.output.line] }"))
    assert len(analysis.diagnostics) == 1
    assert analysis.program is None
    assert "half" in {one.symbol.name for one in analysis.mentions() if one.definition}
    assert describe(check(analysis.files[-1]).facts.output) == "`[int?]`"
    with pytest.raises(ParseError):
        facts_of(analysis.files[-1])


def test_a_keyword_on_the_line_after_a_dot_can_be_a_name():
    assert analyze(plain(emit="text { inputs.\nlimit }")).diagnostics == ()


@pytest.mark.parametrize("text", ["", "\ud800", "#" * 300_000], ids=["empty", "surrogate", "large"])
def test_text_that_is_no_source_still_gives_a_program(text):
    analysis = analyze(text)
    assert len(analysis.errors) == 1
    assert analysis.files[-1].steps == ()
    assert analysis.mention_at(0) is None


def test_a_broken_import_is_reported_in_its_own_file_alone():
    rate = FILES["/nowhere/rate.thread"]
    for token in Lexer(Source(rate)).tokens[:-1]:
        broken = rate[: token.start] + "@ " + rate[token.end :]
        analysis = analyze_main(FILES | {"/nowhere/rate.thread": broken})
        assert {found.source.path for found in analysis.errors} == {"/nowhere/rate.thread"}, token
        assert_coherent(analysis)


def test_an_unsaved_file_hides_the_saved_one(tmp_path):
    (tmp_path / "rate.thread").write_text("broken")
    main, unsaved = FILES["/nowhere/main.thread"], FILES["/nowhere/rate.thread"]
    assert analyze(main, tmp_path / "main.thread").errors
    reader = FileReader({str(tmp_path / "." / "rate.thread"): unsaved})
    assert analyze(main, tmp_path / "main.thread", reader).diagnostics == ()


def test_only_the_reader_touches_files(monkeypatch):
    class InMemory(FileReader):
        real_path = staticmethod(str)

    reader = InMemory(FILES)
    with monkeypatch.context() as patch:
        for module, name in [(builtins, "open"), (os, "stat"), (os, "lstat")]:
            patch.setattr(module, name, None)
        analysis = analyze_file("/nowhere/main.thread", reader=reader)
    assert [file.name for file in analysis.files] == ["Rate", "Main"]
