"""Renames a symbol in every file, or refuses if the program would then mean something else."""

from collections.abc import Sequence

from lsprotocol import types as lsp

import runtime_support as rt

from ..check import check
from ..check.index import Mention, Symbol
from ..check.relations import UNKNOWN
from ..frontend import Analysis, analyze
from ..source import Source, Span, line_of, quote
from ..syntax import nodes as n
from ..syntax.lexer import Lexer, flattened, string_literal
from ..syntax.names import is_name, is_tool_name
from ..syntax.walk import nodes_in
from .navigation import references
from .project import Document, Project, Refusal
from .text import Text


def rename(
    project: Project, document: Document, offset: int, name: str
) -> lsp.WorkspaceEdit | None:
    mention = document.analysis.mention_at(offset)
    if mention is None:
        return None
    found = references(project, document, mention.symbol)
    mentions = [each for _, each in found.mentions.values()]
    if _is_built_in(mention.symbol, mentions):
        raise Refusal(f"{quote(mention.symbol.name)} is built in")
    written = _written(mention.symbol, name)
    places: dict[str, tuple[Text, list[Span]]] = {}
    for (uri, span), (text, _) in sorted(found.mentions.items()):
        places.setdefault(uri, (text, []))[1].append(span)
    changed = {uri: _replaced(text.source, spans, written) for uri, (text, spans) in places.items()}
    reader = project.reader_with(changed)
    for each in found.documents:
        _refuse_if_hidden(each.analysis, mention)
        after = analyze(changed.get(each.text.uri, each.text.source), each.path, reader)
        _refuse_if_changed(each.analysis, after, name)
    edits = {
        uri: [text.edit(span, written) for span in spans] for uri, (text, spans) in places.items()
    }
    return lsp.WorkspaceEdit(edits)


def _is_built_in(symbol: Symbol, mentions: Sequence[Mention]) -> bool:
    types = [each.definition.type for each in mentions if each.definition]
    if symbol.kind == "tool" and symbol.name in rt.BUILT_IN:  # An agent's list does not declare it.
        return all(each is UNKNOWN for each in types)
    return not types


def _written(symbol: Symbol, name: str) -> str:
    if symbol.kind in ("label", "tool") and len(name) > 1 and name[0] == name[-1] == '"':
        name = name[1:-1]
    if symbol.kind == "label" or (
        symbol.kind == "tool" and is_tool_name(name) and not is_name(name)
    ):
        return string_literal(name)
    if not is_name(name):
        raise Refusal(f"{quote(name)} is not a valid name: use letters, digits and `_`")
    return name


def _replaced(text: str, spans: Sequence[Span], written: str) -> str:
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return written.join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _refuse_if_changed(before: Analysis, after: Analysis, name: str) -> None:
    if len(after.errors) > len(before.errors):
        old = {error.message for error in before.errors}
        error = next((each for each in after.errors if each.message not in old), after.errors[0])
        raise Refusal(f"renaming it to {quote(name)} would cause an error: {error.message}")
    if _grouping(before) != _grouping(after):
        raise Refusal(f"{quote(name)} is already in use, and the two would be mixed up")


def _grouping(analysis: Analysis) -> list[int]:
    """Which mentions are of one symbol, whatever it is called."""
    numbers: dict[Symbol, int] = {}
    return [numbers.setdefault(each.symbol, len(numbers)) for each in analysis.mentions()]


def _refuse_if_hidden(analysis: Analysis, mention: Mention) -> None:
    """The index may lack a use, which would be left behind with the old name."""
    kind, name, _ = mention.symbol
    for file in analysis.files:
        report, text = check(file), file.source.text if file.source else ""
        doubtful: list[Span] = []
        why = "a syntax error hides what it means there"
        if report.incomplete:
            tokens = flattened(Lexer(Source(text)).tokens)
            doubtful = [t.span for t in tokens if t.text in (name, string_literal(name))]
        elif kind == "label":
            why = "it is plain text there, which may or may not stand for this label"
            doubtful = [
                node.span
                for node in nodes_in(file.inputs, file.context, file.steps, file.emit)
                if isinstance(node, n.Constant | n.ContextValue) and node.value == name
            ]
        known = {each.span for each in report.declared.index.mentions}
        if span := next((each for each in doubtful if each not in known), None):
            where = f"line {line_of(text, span.start)}"
            if file.source and file.source.path:
                where += f" of {file.source.path}"
            raise Refusal(f"{quote(name)} is also on {where}, and {why}")
