"""Definitions, references and the outline, from the checker's index of names."""

from collections.abc import Mapping
from typing import NamedTuple

from lsprotocol import types as lsp
from lsprotocol.types import SymbolKind as Icon

from ..check import check
from ..check.index import Kind, Mention, Symbol
from ..check.relations import UNKNOWN, spell
from ..source import Span
from ..syntax import nodes as n
from ..syntax.walk import statements_in
from .project import Document, Project
from .text import Text

_ICONS: Mapping[Kind, Icon] = {
    "workflow": Icon.Class,
    "model": Icon.Module,
    "record": Icon.Struct,
    "tool": Icon.Method,
    "context": Icon.Constant,
    "step": Icon.Function,
    "variable": Icon.Variable,
    "field": Icon.Field,
    "parameter": Icon.Field,
    "input": Icon.Property,
}


class References(NamedTuple):
    mentions: dict[tuple[str, Span], tuple[Text, Mention]]
    """By URI and place."""
    documents: list[Document]
    """Those whose analyses hold them."""


def step_around(document: Document, offset: int) -> n.Step | None:
    for step in statements_in(document.file.steps):
        if isinstance(step, n.Step) and step.span.touches(offset):
            return step
    return None


def definitions_of(document: Document, mention: Mention) -> list[Mention]:
    """A label or a tool may have several. Then those in the file itself come first."""
    if mention.definition and mention.definition.type is not UNKNOWN:
        return [mention]
    found = [each for each in document.analysis.mentions(mention.symbol) if each.definition]
    return found[::-1] if mention.symbol.kind in ("label", "tool") else found


def definitions(project: Project, document: Document, offset: int) -> list[lsp.Location]:
    texts = project.texts(document)
    if mention := document.analysis.mention_at(offset):
        found = definitions_of(document, mention)
        return [texts[each.source.path].location(each.span) for each in found]
    return [
        texts[node.program.source.path].location(node.program.anchor)
        for node in document.file.imports
        if node.program.source and node.span.touches(offset)
    ]


def references(project: Project, document: Document, symbol: Symbol) -> References:
    """All mentions in the files that imports connect to this one.

    Two files that share no mention may each have a symbol of their own that looks the same.
    """
    is_private = symbol.kind in ("step", "variable", "context")
    waiting = [document, *(() if is_private else project.importers(document))]
    found, symbols, size = References({}, []), {symbol}, -1
    while size != (size := len(found.mentions) + len(symbols)):
        for each in waiting:
            mentions = _mentions(project, each, symbols)
            if each is document or not mentions.keys().isdisjoint(found.mentions):
                found.mentions.update(mentions)
                if not any(each is known for known in found.documents):
                    found.documents.append(each)
                symbols |= _read_with(each, symbols)
    return found


def _mentions(
    project: Project, document: Document, symbols: set[Symbol]
) -> dict[tuple[str, Span], tuple[Text, Mention]]:
    mentions = [each for each in document.analysis.mentions() if each.symbol in symbols]
    texts = project.texts(document) if mentions else {}
    placed = ((texts[each.source.path], each) for each in mentions)
    return {(text.uri, each.span): (text, each) for text, each in placed}


def _read_with(document: Document, symbols: set[Symbol]) -> set[Symbol]:
    """The fields of other records that a union's field makes one with these."""
    groups = (g for file in document.analysis.files for g in check(file).declared.index.shared)
    return {symbol for group in groups if not symbols.isdisjoint(group) for symbol in group}


def outline(document: Document) -> list[lsp.DocumentSymbol]:
    """Each definition is a child of the one whose text it is in."""
    text, file = document.text, document.file
    top: list[lsp.DocumentSymbol] = []
    around: list[tuple[int, list[lsp.DocumentSymbol]]] = [(len(text.source) + 1, top)]
    for (kind, name, _), _, span, definition in document.report.declared.index.mentions:
        if definition is None or kind not in _ICONS:
            continue
        extent, type_, _ = definition
        if kind == "workflow":
            extent = Span(file.anchor.start, extent.end)
        elif (kind == "input" and file.inputs is None) or (kind == "tool" and type_ is UNKNOWN):
            continue  # A use that stands in for a declaration.
        elif kind == "variable" and not text.source.startswith("let", extent.start):
            extent = span
        while around[-1][0] <= span.start:
            around.pop()
        children: list[lsp.DocumentSymbol] = []
        detail = None if type_ is UNKNOWN or kind in ("record", "model") else spell(type_, True)
        whole = text.range(Span(min(extent.start, span.start), max(extent.end, span.end)))
        around[-1][1].append(
            lsp.DocumentSymbol(
                name, _ICONS[kind], whole, text.range(span), detail=detail, children=children
            )
        )
        around.append((extent.end, children))
    return top
