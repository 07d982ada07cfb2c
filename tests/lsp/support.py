"""An editor in this process. In a source, `§` marks the cursor."""

import re

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from threadlang.lsp.project import Project

SHARED = """\
model fast = openai "gpt-5-mini" { fallback strong }
model strong = anthropic "claude-sonnet-4-5"
type Team = "refund" means "Wants money back" | "bug"
/// What a *customer* asks for.
type Ticket {
  /// Who takes it.
  team: Team,
  score: int min 1 max 5
}
type Answer { text: string, source: string }
type Refusal { text: string }
type Reply = Answer | Refusal
/// Finds an order.
tool lookup(order: string, deep: bool?) -> Ticket
tool "delete-file"(path: string) -> string writes
"""
CHILD = """\
thread Child {
  inputs { topic: string }
  steps { step think { llm "m" { inputs.topic  expect { nonempty } } } }
  emit text { steps.think.output }
}
"""
MAIN = """\
import "shared.thread"
import "child.thread"

thread Main {
  inputs { question: string, past: [Message], scans: [file] }
  context { tone = "calm 😀" }
  steps {
    let note = "none"
    step read { llm fast { "😀 Be " + context.tone + ": " + inputs.question  returns Ticket } }
    step pick {
      route "m" {
        inputs.question
        on "easy" -> quick
        else -> slow
      }
    }
    step quick { call Child { topic = inputs.question  then -> end } }
    step slow {
      agent strong {
        history inputs.past
        tools [ lookup, "delete-file" approve if path != "" ]
        \"\"\"Team: ${steps.read.output.team}\"\"\"
        returns Reply
      }
    }
    for scan in inputs.scans limit 4 {
      try {
        step look { llm fast { "Read it."  attach scan } }
      } catch problem {
        let note = problem.message
      }
    }
    if steps.read.output.team == "bug" && steps.pick.output == "easy" {
      step find { tool lookup { order = note } }
    }
  }
  emit text { steps.slow.output?.text ?? note }
}
"""


class Editor:
    def __init__(self, folder):
        self.folder = folder
        self.project = Project(PositionCodec().client_num_units, [folder])
        for name, text in {"shared": SHARED, "child": CHILD, "main": MAIN}.items():
            (folder / f"{name}.thread").write_text(text, "utf-8")

    def uri(self, name):
        return (self.folder / f"{name}.thread").as_uri()

    def open(self, marked, name="main"):
        """The document, and the cursor's offset."""
        self.project.change(self.uri(name), marked.replace("§", ""))
        return self.project.document(self.uri(name)), marked.find("§")


def marking(text, marked):
    """`text`, with the cursor where the excerpt `marked` has it."""
    assert marked.replace("§", "") in text
    return text.replace(marked.replace("§", ""), marked, 1)


def offset_of(text, position):
    """As an editor counts: in UTF-16 units, with lines that end at CR, LF or both."""
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    units = lines[position.line].rstrip("\r\n").encode("utf-16-le")
    assert 2 * position.character <= len(units)
    before = units[: 2 * position.character].decode("utf-16-le")
    return len("".join(lines[: position.line])) + len(before)


def position_of(text, offset):
    *lines, last = re.split(r"\r\n|\r|\n", text[:offset])
    return lsp.Position(len(lines), len(last.encode("utf-16-le")) // 2)


def excerpt(text, where):
    return text[offset_of(text, where.start) : offset_of(text, where.end)]


def edited(text, edits):
    for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
        start, end = offset_of(text, edit.range.start), offset_of(text, edit.range.end)
        text = text[:start] + edit.new_text + text[end:]
    return text
