"""Short ways to write a workflow and read its diagnostics, and seeded random programs."""

import json
import random
from pathlib import Path

from threadlang.check import facts_of
from threadlang.check.relations import describe
from threadlang.frontend import analyze, parse_program
from threadlang.source import Source
from threadlang.syntax.lexer import Lexer

CONFORMANCE = Path(__file__).parents[1] / "conformance"

DECLARATIONS = """type Note { level: "low" | "high", text: string, line: int? }
tool fetch(path: string, depth: int?) -> string
tool scale(by: float, all: [float]?) -> float
tool judge(note: Note) -> string
"""
INPUTS = (
    "inputs { s: string, n: int, f: float, b: bool, xs: [string], ns: [int], "
    "note: Note, maybe: Note?, some: [int]? }"
)

EVERYTHING = '''# Every construct.
/// A remark.
type Note {
  level: "low" | "high"
  /// What is wrong.
  text: string  // trailing
  line: int?
}

/// Fetches a file.
tool fetch(path: string, depth: int?) -> string
tool post(body: string) -> bool writes idempotent
tool judge(note: Note) -> string

thread Everything {
  inputs { files: [string] = ["a", "b"], ratio: float = 1.5, loud: bool = false }
  context { tone = "calm" }
  steps {
    step pick {
      route "m" {
        system { "Be " + context.tone }
        "Which?"
        on "dig" -> dig
        else -> draft
      }
    }
    step dig { agent "m" { tools [ fetch, echo ]  max_iters 3  "Dig"  then -> draft } }
    step draft { llm "m" { steps.dig.output ?? "x"  expect { matches "\\d+"  max_chars 9 } } }
    let notes = parallel for file in inputs.files limit 20 {
      step get { tool fetch { path = file } }
      step read {
        llm "m" {
          """
          File: ${file}
            ${steps.get.output} \\${kept}

          Done.
          """
          returns Note
          retries 2
          max_tokens 100
          expect { check judge }
        }
      }
      yield steps.read.output if steps.read.output.level == "high"
    }
    parallel {
      step left { llm "m" { "l"  expect { one_of "a", "b"  nonempty } } }
      let right = !inputs.loud && (inputs.ratio > 1 || len(notes) == 0)
    }
    let again = true
    while again limit 3 {
      step gate { approve { "Go on?" } }
      let again = !steps.gate.output
    }
    if right {
      return [Note(level = "low", text = "none")]
    } else if steps.left.output == "a" {
      for note in notes { step say { tool post { body = note.text + (note.line ?? -1) } } }
    } else {
      return []
    }
  }
  emit value { notes }
}
'''


def conformance(name):
    lines = (CONFORMANCE / name).read_text(encoding="utf-8").split("\n")
    return [json.loads(line) for line in lines if line]


def typed(steps="", emit='text { "" }'):
    """A workflow with a record, tools and an input of each type."""
    return f"{DECLARATIONS}thread T {{\n{INPUTS}\nsteps {{\n{steps}\n}}\nemit {emit}\n}}"


def plain(steps="", emit='text { "" }'):
    return f"thread T {{\nsteps {{\n{steps}\n}}\nemit {emit}\n}}"


def llm(name, body='"p"'):
    return f'step {name} {{ llm "m" {{ {body} }} }}\n'


def errors(text):
    return [found.message for found in analyze(text).errors]


def only_error(text):
    (found,) = analyze(text).errors
    assert found.hint
    return found


def warnings(text):
    analysis = analyze(text)
    assert analysis.errors == ()
    return list(analysis.warnings)


def output_type(steps, expression):
    program = parse_program(typed(steps, f"value {{ {expression} }}"))
    return describe(facts_of(program).output).strip("`")


def words(text):
    return [token.text for token in Lexer(Source(text)).tokens[:-1]]


def scrambled(text, rng: random.Random):
    """The same tokens, with random space and comments between them."""
    gaps = [" "] * rng.choice([5, 60, 600]) + ["\n", "\n\n\n", "\t", "\r\n"]
    gaps += [" # c{}\n", "\n/// d{}\n", " /// t{}  \n", '\n\n// "{}\n\n']
    return "".join(rng.choice(gaps).format(i) + word for i, word in enumerate([*words(text), ""]))


def mutated(text, rng: random.Random):
    """The text with a few tokens dropped, doubled or replaced."""
    tokens = Lexer(Source(text)).tokens[:-1]
    odd = ['"', '"""', "${", "“", "\\", "²", "\0", "-", "1e999", "null", "[]", "??", "!", "end"]
    for token in sorted(rng.sample(tokens, rng.randint(1, 3)), key=lambda token: -token.start):
        other = rng.choice(tokens).text
        similar = rng.choice([t.text for t in tokens if t.kind == token.kind])
        new = rng.choice(["", other, similar, similar, f"{token.text} {other}", rng.choice(odd)])
        text = text[: token.start] + new + text[token.end :]
    return text
