"""What may be written at a place. The parser and the checker answer that: see `syntax/caret.py`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, assert_never

from lsprotocol import types as lsp
from lsprotocol.types import CompletionItemKind as Icon

from runtime_support import BUILT_IN, KNOWN_PROVIDERS

from ..check import Report, check
from ..check.functions import FUNCTIONS
from ..check.index import Kind
from ..check.relations import UNKNOWN, spell
from ..check.types import FILE, Record, Type
from ..files import files_under
from ..frontend import analyze
from ..source import Source, Span
from ..syntax import nodes as n
from ..syntax.caret import CARET, Wanted
from ..syntax.lexer import Lexer, Token, flattened, string_literal
from ..syntax.names import VALUE_WORDS, is_name
from ..syntax.walk import statements_in
from .project import Document, Project

STARTS = (".", '"', "${")
"""After these, an editor offers completions without being asked."""

_CLOSERS = ("", " {}", ")", "]", ") {}")
"""What a half-typed construct may still lack, without which the checker would not get to see it."""
_WORD = re.compile(r"\w*")
_NAME_AND_DOT = re.compile(r"(\w+)\s*\.\s*$")
_TAKES_A_LABEL = re.compile(r"(?:[=,\[]|\?\?|\bdefault)\s*$")


class Choice(NamedTuple):
    label: str
    icon: Icon
    detail: str = ""
    written: str = ""
    """What goes in the source, if that is more than the label."""


def completions(project: Project, document: Document, offset: int) -> list[lsp.CompletionItem]:
    source = document.text.source
    string = _string_at(source, offset)
    if string:
        span = Span(string.start, string.end if _is_closed(string) else offset)
    else:
        start = offset - _word_length(source[:offset][::-1])
        span = Span(start, offset + _word_length(source[offset:]))
    place = _Place(project, document, span)
    choices = place.in_quotes() if string else place.choices()
    items = []
    for rank, choice in enumerate({each.label: each for each in choices}.values()):
        written = choice.written or choice.label
        items.append(
            lsp.CompletionItem(
                choice.label,
                kind=choice.icon,
                detail=choice.detail or None,
                sort_text=f"{rank:05}",
                filter_text=written if string else None,
                text_edit=document.text.edit(span, written),
            )
        )
    return items


def _word_length(text: str) -> int:
    return found.end() if (found := _WORD.match(text)) else 0


def _string_at(source: str, offset: int) -> Token | None:
    """The one-line string that a cursor is inside."""
    for token in flattened(Lexer(Source(source)).tokens):
        if token.kind == "string" and token.start < offset <= token.end:
            is_past = offset == token.end and _is_closed(token)
            return None if is_past or "\n" in token.text else token
    return None


def _is_closed(string: Token) -> bool:
    return string.text[1:].endswith('"')


class _Place:
    """The word or string that is being typed, and what could take its place."""

    def __init__(self, project: Project, document: Document, span: Span) -> None:
        source = document.text.source
        self._before, self._after = source[: span.start], source[span.end :]
        self._file, self._path, self._reader = document.file, document.path, project.reader
        self._report = self._with(CARET)
        if not self._report.remarks.caret.wanted and "${" in self._before.rpartition("}")[2]:
            self._after = "}" + self._after
            self._report = self._with(CARET)
        self._caret = self._report.remarks.caret

    def _with(self, written: str) -> Report:
        text = self._before + written + self._after
        return check(analyze(text, self._path, self._reader).files[-1])

    def _offered(self, written: str) -> Mapping[Kind, Mapping[str, Type | None]]:
        for closer in _CLOSERS:
            is_known = written + closer == CARET
            report = self._report if is_known else self._with(written + closer)
            if report.declared.index.offered or not report.incomplete:
                return report.declared.index.offered
        return {}

    def choices(self) -> Iterator[Choice]:
        caret = self._caret
        if caret.wanted:
            yield from self._names(caret.wanted)
        words = [word for word in caret.keywords if word not in caret.used]
        if "messages" in words and self._reads_step_without_model():
            words.remove("messages")
        yield from (Choice(word, Icon.Keyword) for word in words)

    def _reads_step_without_model(self) -> bool:
        read = _NAME_AND_DOT.search(self._before[-200:])
        return read is not None and any(
            step.name.text == read[1] and not isinstance(step, n.ModelStep)
            for step in statements_in(self._file.steps)
            if isinstance(step, n.Step)
        )

    def in_quotes(self) -> Iterator[Choice]:
        wanted = self._caret.wanted
        found = self._labels() if wanted == "value" else ()
        if wanted in ("tool", "agent's tool", "path"):
            found = self._names(wanted)
        return (each._replace(written=string_literal(each.label)) for each in found)

    def _names(self, wanted: Wanted) -> Iterator[Choice]:
        declared, facts = self._report.declared, self._report.facts
        match wanted:
            case "value":
                yield from self._values()
            case "field":
                yield from _typed(self._offered(CARET).get("field", {}), Icon.Field)
            case "argument":
                written = CARET if self._after.lstrip().startswith("=") else f"{CARET} = null"
                for names in self._offered(written).values():
                    for each in _typed(names, Icon.Field):
                        yield each._replace(written=each.label + " = " * (written != CARET))
            case "step":
                rest = "" if self._after.startswith(".") else ".output"
                for each in _typed(self._offered(CARET + rest).get("step", {}), Icon.Function):
                    yield each._replace(written=each.label + rest)
            case "input":
                yield from _typed(facts.inputs, Icon.Property)
            case "context":
                yield from (Choice(name, Icon.Constant, "string") for name in declared.context)
            case "target":
                later = self._offered(CARET).get("step", {n.END: None})
                yield from _typed(later, Icon.Function)
            case "type":
                yield from (Choice(name, Icon.Struct) for name in declared.visible_types())
            case "record":
                yield from _typed(self._offered(CARET).get("record", {}), Icon.Struct)
            case "model":
                yield from (Choice(k, Icon.Module, model.id) for k, model in facts.models.items())
            case "provider":
                yield from (Choice(name, Icon.Module) for name in KNOWN_PROVIDERS)
            case "tool" | "agent's tool":
                for name, tool in declared.tools.items():
                    written = name if is_name(name) else string_literal(name)
                    yield Choice(name, Icon.Method, tool.doc.partition("\n")[0], written)
                if wanted == "agent's tool":
                    yield from (Choice(name, Icon.Method, "built in") for name in BUILT_IN)
            case "workflow":
                yield from (Choice(name, Icon.Class) for name in declared.callees)
            case "path":
                yield from self._neighbours()
            case _:
                assert_never(wanted)

    def _values(self) -> Iterator[Choice]:
        offered = self._offered(CARET)
        yield from (Choice(each.written, each.icon) for each in self._labels())
        yield from _typed(offered.get("variable", {}), Icon.Variable)
        for step in _typed(offered.get("step", {}), Icon.Function):
            yield step._replace(label=f"steps.{step.label}.output")
        for root, wanted in (("inputs", self._names("input")), ("context", self._names("context"))):
            yield from (each._replace(label=f"{root}.{each.label}") for each in wanted)
        yield from (Choice(word, Icon.Keyword) for word in sorted(VALUE_WORDS))
        for name, function in FUNCTIONS.items():
            parameters = ", ".join(each.name for each in function.parameters)
            yield Choice(name, Icon.Function, f"{name}({parameters})")
        yield from self._records()

    def _labels(self) -> Iterator[Choice]:
        if _TAKES_A_LABEL.search(self._before[-200:]):
            for label in self._offered(string_literal(CARET)).get("label", ()):
                yield Choice(label, Icon.EnumMember, written=string_literal(label))

    def _records(self) -> Iterator[Choice]:
        for name, type_ in self._report.declared.visible_types().items():
            if isinstance(type_, Record) and type_ is not FILE:
                yield Choice(name, Icon.Struct)

    def _neighbours(self) -> Iterator[Choice]:
        """The sources in this one's folder and under it."""
        if self._path:
            own = Path(self._path)
            for path in files_under(own.parent, ".thread", skip_unreadable=True):
                if path != own:
                    name = path.relative_to(own.parent).as_posix()
                    yield Choice(name, Icon.File, written=string_literal(name))


def _typed(names: Mapping[str, Type | None], icon: Icon) -> Iterator[Choice]:
    for name, type_ in names.items():
        if name != CARET:
            yield Choice(
                name, icon, "" if type_ is None or type_ is UNKNOWN else spell(type_, True)
            )
