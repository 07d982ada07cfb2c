import pytest

from tests.lsp.support import MAIN, edited
from threadlang.lsp.completion import completions
from threadlang.source import Source
from threadlang.syntax.lexer import Lexer

HEAD = """import "shared.thread"
import "child.thread"
thread T {
  inputs { text: string, reply: Reply, tickets: [Ticket] }
  context { tone = "calm" }
  steps {
    step read { llm fast { "?"  returns Ticket } }
    let ticket = steps.read.output
"""
TAIL = """
    step later { llm fast { "?" } }
    let after = 1
  }
  emit text { "" }
}
"""


def offered(editor, marked):
    return {item.label: item for item in completions(editor.project, *editor.open(marked))}


@pytest.mark.parametrize("tail", [TAIL, ""], ids=["in a file", "at its end"])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("let x = steps.§", "read"),
        ("let x = steps.re§.output", "read"),
        ("if steps.§", "read"),
        ("let x = len(steps.§", "read"),
        ('let x = """a ${steps.§} b"""', "read"),
        ('let x = """a ${steps.§ """', "read"),
        (
            "let xs = parallel for t in [1] { step a { llm fast { t } } yield t } let x = steps.§",
            "read",
        ),
        ("let x = steps.read.§", "output messages"),
        ('step gate { approve { "?" } } let x = steps.gate.§', "output"),
        ("let x = steps.read.output.§", "team score"),
        ("for t in inputs.tickets { let x = t.sc§ }", "team score"),
        ("while ticket.§", "team score"),
        ("let x = inputs.reply.§", "text"),
        ("if inputs.reply is Answer { return inputs.reply.§ }", "text source"),
        ('try { step a { llm fast { "" } } } catch p { return p.§ }', "step kind message"),
        ("let x = inputs.text.§", ""),
        ("let x = inputs.§", "text reply tickets"),
        ("let x = context.§", "tone"),
        ('if ticket.team == "§" {}', "refund bug"),
        ('if ticket.team == "re§', "refund bug"),
        ('let x = Ticket(team = "§", score = 1)', "refund bug"),
        ('step r { route fast { "" on "a" -> end else -> end } } if steps.r.output == "§" {}', "a"),
        ('step a { ask { "?" returns Team default "§" } }', "refund bug"),
        ("let x = Ticket(score = 1, §)", "team"),
        ("step a { §", "llm agent route tool call approve ask"),
        ("step a { llm §", "fast strong"),
        ('step a { llm f§ { "" } }', "fast strong"),
        ("step a { tool §", "lookup delete-file"),
        ('step a { tool "§" {} }', "lookup delete-file"),
        ("step a { agent fast { tools [ lookup, § ] } }", "lookup delete-file echo calculator"),
        ("step a { tool lookup { § } }", "order deep then"),
        ("step a { call §", "Child"),
        ("if inputs.reply is §", "Answer Refusal"),
        ('step a { ask { "?" § returns Ticket } }', "default then"),
        ('step a { agent fast { "" tools [ lookup § ] } }', "approve"),
        ("step a { call Child { § } }", "topic then"),
        ('step a { llm fast { "" expect { § } } }', "one_of matches max_chars nonempty check"),
        ('try { step a { llm fast { "" } } } §', "catch"),
        ("§", "step let if for while parallel try return"),
        ("# steps.§", ""),
        ('let x = "steps.§"', ""),
        ('let x = """steps.§"""', ""),
        ("step §", ""),
    ],
)
def test_exactly_what_is_valid_here(editor, typed, expected, tail):
    assert set(offered(editor, HEAD + typed + tail)) == set(expected.split())


@pytest.mark.parametrize(
    ("typed", "present", "absent"),
    [
        (
            "let x = §",
            "ticket steps.read.output inputs.text context.tone len Ticket for",
            "after x",
        ),
        ("if §", "ticket true", "after steps.later.output step"),
        ("if true { let inner = 1 } let x = §", "ticket", "inner"),
        ("if ticket.team == §", '"refund" "bug" ticket', ""),
        ('step a { agent fast { "" tools [ lookup approve if § ] } }', "order deep ticket", ""),
        ("if true { } §", "else step", "yield"),
        ("for t in inputs.tickets { § }", "yield step", ""),
        (
            'step a { llm fast { "" § } }',
            "expect returns history attach temperature",
            "on tools len",
        ),
        ('step a { llm fast { § "" retries 1 } }', "system ticket", "retries"),
        ('step a { route fast { "" on "a" -> end § } }', "on else system", "returns then"),
        ('step a { agent fast { "" § } }', "tools max_iters", "on"),
        ('step a { llm fast { "" returns § } }', "Ticket Team Reply string Message", "ticket"),
        ('step a { llm fast { "" then -> § } }', "later end", "read a"),
        ('step a { route fast { "" on "x" -> § } }', "later end", "read a"),
        ('if true { step a { llm fast { "" then -> § } } }', "end", "later"),
    ],
)
def test_among_much_else(editor, typed, present, absent):
    found = set(offered(editor, HEAD + typed + TAIL))
    assert set(present.split()) - found == set()
    assert set(absent.split()) & found == set()


@pytest.mark.parametrize(
    ("typed", "present", "absent"),
    [
        ("§", "import model type tool thread", "step"),
        ('import "§"', "shared.thread child.thread", "main.thread"),
        ("model m = §", "openai anthropic ollama", ""),
        ('model m = "id" { timeout 3 § }', "fallback temperature", "timeout"),
        ("type A { n: int § }", "min max", ""),
        ("type A { n: [§] }", "int file A", ""),
        ("tool t() -> int §", "writes thread", ""),
        ('thread T { inputs {} § emit text { "" } }', "steps context", "inputs emit"),
        ("thread T { emit § }", "text llm value", ""),
    ],
)
def test_outside_the_steps(editor, typed, present, absent):
    found = set(offered(editor, typed))
    assert set(present.split()) - found == set()
    assert set(absent.split()) & found == set()


@pytest.mark.parametrize(
    ("typed", "label", "result"),
    [
        ('"😀" + steps.r§e + "!"', "read", '"😀" + steps.read.output + "!"'),
        ("steps.r§.output", "read", "steps.read.output"),
        ('ticket.team == "b§"', "bug", 'ticket.team == "bug"'),
        ("Ticket(t§)", "team", "Ticket(team = )"),
    ],
)
def test_a_choice_replaces_what_is_half_typed(editor, typed, label, result):
    marked = f"{HEAD}let x = {typed}{TAIL}"
    item = offered(editor, marked)[label]
    assert edited(marked.replace("§", ""), [item.text_edit]) == f"{HEAD}let x = {result}{TAIL}"


@pytest.mark.parametrize("name", ["main", "shared"])
def test_each_keyword_and_use_of_a_name_is_offered_where_it_stands(editor, name):
    document = editor.project.document(editor.uri(name))
    text = document.text.source
    for word in Lexer(Source(text)).tokens:
        mention = document.analysis.mention_at(word.start)
        is_bound = mention and (mention.definition or text.endswith("let ", 0, word.start))
        if word.kind == "name" and not is_bound:
            found = completions(editor.project, document, word.end)
            assert word.text in [item.label for item in found], text[: word.end]


def test_an_unsaved_import_counts(editor):
    editor.open('model local = "llama3"', "shared")
    assert [*offered(editor, MAIN.replace("llm fast", "llm §", 1))] == ["local"]
