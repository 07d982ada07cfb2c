"""The examples in the language reference."""

import json
import re
from pathlib import Path

from threadlang.frontend import analyze_file, parse_program
from threadlang.syntax.formatter import format_source
from threadlang.workflow_ir import compile_program

DOCS = Path(__file__).parents[2] / "docs"


def fenced(page, tag):
    return re.findall(rf"```{tag}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_examples_check_clean_and_are_formatted(tmp_path):
    examples = fenced("reference/language.md", "thread")
    assert len(examples) >= 4
    for text in examples:
        path = tmp_path / (re.search(r"thread (\w+) \{", text)[1].lower() + ".thread")
        path.write_text(text, encoding="utf-8")
        assert [str(found) for found in analyze_file(path).diagnostics] == []
        assert format_source(text) == text


def test_documents_are_what_their_sources_compile_to():
    sources, documents = (
        fenced("reference/workflow-ir.md", "thread"),
        fenced("reference/workflow-ir.md", "json"),
    )
    assert len(sources) == 2
    for text, document in zip(sources, documents, strict=True):
        assert json.loads(compile_program(parse_program(text)).canonical) == json.loads(document)
