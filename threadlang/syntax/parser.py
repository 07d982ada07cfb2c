"""Parses a file: its imports, models, records and tools, and its thread."""

import re
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from ..source import Diagnostic, Source, Span
from ..source.diagnostics import Fix, in_source_order
from . import nodes as n
from .build import as_text
from .caret import CARET
from .cursor import EMITS, Abandon
from .expressions import placeholder
from .lexer import MAX_SYNTAX_ERRORS, Lexer, Template, Token
from .remarks import Remarks
from .settings import MODEL_SETTINGS
from .statements import StatementParser
from .steps import in_table_order

_DECLARATIONS = ("import", "model", "type", "tool", "thread")
_MODEL_ITEMS = (*MODEL_SETTINGS, "fallback")
_SECTIONS = ("inputs", "context", "steps", "emit")
_EMIT_FORM = '`emit text { ... }`, `emit llm "model" { ... }` or `emit value { ... }`'
_STRAY_DOC = "this `///` comment describes nothing, and no model will see it"
_STRAY_DOC_HINT = "write `//`, or put it on the line before a type, field, tool, parameter or input"


class Parsed(NamedTuple):
    program: n.Program
    """Without its imports. Where there are errors, as much of it as could be read."""
    imports: Sequence[tuple[Span, n.Name]]
    """The extent and the path of each."""
    remarks: Remarks
    lexer: Lexer
    item_starts: Set[int]


def parse(source: Source) -> Parsed:
    parser = _FileParser(source, dots_may_dangle=False)
    program = parser.file()
    if parser.errors and parser.keyword_after_dot:  # Probably a half-typed `value.`.
        parser = _FileParser(source, dots_may_dangle=True)
        program = parser.file()
    text, lexer, remarks = source.text, parser.lexer, parser.remarks
    remarks.lacks_imports = "import" in remarks.unsure
    remarks.misnested = bool(parser.errors) and not parser.braces_pair_up()
    found = [*lexer.errors, *remarks.without_echoes(parser.errors[len(lexer.errors) :])]
    may_lack_parts = found or not program.has_thread
    if may_lack_parts and "\n" not in text and "\r" in text and ("#" in text or "//" in text):
        message = "the lines end in a carriage return alone, so a comment hides all after it"
        hint = "save the file with LF or CRLF line endings"
        found.insert(0, Diagnostic("error", message, source, Span(), hint))
    if parser.too_many_errors():
        message = f"stopped after {MAX_SYNTAX_ERRORS} syntax errors"
        found.append(Diagnostic("error", message, source, hint="fix these, then check again"))
        remarks.garbled.append(range(len(text) + 1))
    found = found or [_stray_doc(source, lines) for lines in parser.unread_docs.values()]
    remarks.diagnostics = in_source_order(found)
    return Parsed(program, parser.imports, remarks, lexer, parser.item_starts)


def _stray_doc(source: Source, lines: Sequence[Token]) -> Diagnostic:
    span = Span(lines[0].start, lines[-1].end)
    plain = re.sub(r"(?m)^([ \t]*)///(?!/)", r"\1//", source.text[span.start : span.end])
    fix = Fix("Make it a plain comment", span, plain)
    return Diagnostic("warning", _STRAY_DOC, source, lines[0].span, _STRAY_DOC_HINT, fix=fix)


class _FileParser(StatementParser):
    def __init__(self, source: Source, dots_may_dangle: bool) -> None:
        super().__init__(source, dots_may_dangle)
        self.imports: list[tuple[Span, n.Name]] = []
        self._records: list[n.RecordDecl] = []
        self._types: list[n.TypeDecl] = []
        self._tools: list[n.ToolDecl] = []
        self._models: list[n.ModelDecl] = []
        self._name: n.Name | None = None
        self._sections: list[str] = []
        self._inputs: tuple[n.Member, ...] | None = None
        self._context: list[n.ContextValue] = []
        self._steps: list[n.Statement] = []
        self._emit: n.Emit | None = None

    def file(self) -> n.Program:
        while self.token.kind != "eof":
            self.item(self._declaration, self._at_declaration)
        has_thread = self._name is not None or not (
            self._models or self._records or self._types or self._tools
        )
        if not has_thread:
            self._name, self._emit = n.Name("declarations"), n.EmitText(n.Constant(""))
        if self._name is None and not self.errors:
            self.expected("a thread", 'write `thread Name { emit text { "Hello" } }`')
        if self._name is None or self._emit is None:
            self.remarks.unsure.add("")
        name = self._name or n.Name("")
        return n.Program(
            name.text,
            self._emit or n.EmitValue(placeholder(name.span), span=name.span),
            tuple(self._steps),
            tuple(self._context),
            self._inputs,
            records=tuple(self._records),
            tools=tuple(self._tools),
            types=tuple(self._types),
            models=tuple(self._models),
            has_thread=has_thread,
            source=self.source,
            span=Span(0, len(self.source.text)),
            head=name.span,
        )

    def _at_declaration(self) -> bool:
        return self.token.text in _DECLARATIONS and self.peek().kind in ("name", "string")

    def _declaration(self) -> None:
        first, start = self.token, self.index
        if self._name is not None:
            if first.text == "thread":
                hint = "put each thread in a file of its own, and `import` it"
                raise self.fail(first.span, "a file holds one thread", hint)
            if not self._at_declaration():
                if self.trusts_nesting():
                    hint = "remove it" if first.text == "}" else "nothing may follow the thread"
                    self.expected("the end of the file", hint)
                self._skip_to_end()
                return
            self.report(first.span, f"`{first.text}` comes after the thread", "move it above")
        elif self.errors and (first.text == "}" or first.text != "thread" and self.at_landmark()):
            self._skip_to_end()
            return
        hint = (
            "a file holds any `import`, `model`, `type` and `tool`, then one `thread Name { ... }`"
        )
        if first.text == "{" and self.index == 0:
            hint = "if this is Workflow IR, load it with `--from-ir`"
        match self.keyword(_DECLARATIONS, "`thread`", hint):
            case "import":
                self.want("path")
                path = self.string("a path", '`import "other.thread"`')
                self.imports.append((self.since(first), path))
            case "model":
                self._model(first)
            case "type" if self.peek().text == "=":
                self._named_type_declaration(first, self.doc(start))
            case "type":
                self._record(first, self.doc(start))
            case "tool":
                self._tool(first, self.doc(start))
            case _:
                self._thread()

    def _skip_to_end(self) -> None:
        start = self.index
        self.seek(len(self.tokens) - 1)
        self.doubt(start)

    def _model(self, first: Token) -> None:
        form = '`model fast = openai "gpt-5-mini" { max_tokens 800 }`'
        name = self.name("the model's name", form)
        self.expect("=", form)
        self.want("provider")
        provider = self.name("a provider", form) if self.at_name() else None
        model_id = self.string("the model's id", form).text
        settings: dict[str, n.Setting] = {}
        fallbacks: list[n.ModelChoice] = []

        def item() -> None:
            start, hint = self.token, f"use one of {', '.join(_MODEL_ITEMS)}, with no commas"
            if any(part in start.text for part in ("url", "key", "header")):
                hint = "a source holds no URL, header or key: run it with `--provider NAME=URL`"
            self.offer(_MODEL_ITEMS, settings)
            word = self.keyword(_MODEL_ITEMS, "a setting", hint)
            if word in settings or (word == "fallback" and fallbacks):
                hint = "give the first one a `fallback` of its own" if word == "fallback" else ""
                self.report(
                    start.span, f"this model has a second `{word}`", hint or "keep only one"
                )
            if word == "fallback":
                self.remarks.places[name.span.start, "fallback"] = self.token.span
                fallbacks.append(self.model("`fallback other`"))
            else:
                settings[word] = self.setting(word, start)

        if self.token.text == "{":
            opener = self.advance()
            while not (self.at_end_of_body() or self._at_declaration()):
                self.item(item, lambda: self.token.text in _MODEL_ITEMS or self._at_declaration())
            self.close(opener)
        model = n.ModelDecl(name, provider, model_id, in_table_order(settings), *fallbacks[:1])
        self._models.append(replace(model, span=self.since(first), head=name.span))

    def _named_type_declaration(self, first: Token, doc: str) -> None:
        name = self.name("the type's name", "`type Reply = Answer | Refusal`")
        self.advance()
        self.accept("|")
        type_ = self.type()
        self._types.append(n.TypeDecl(name, type_, doc, span=self.since(first), head=name.span))

    def _record(self, first: Token, doc: str) -> None:
        form = "`type Name { field: string }`"
        name = self.name("the type's name", form)
        fields = self._members(self.open(form), name.text, is_input=False)
        record = n.RecordDecl(name, fields, doc, span=self.since(first), head=name.span)
        self._records.append(record)

    def _tool(self, first: Token, doc: str) -> None:
        form = "`tool name(parameter: string) -> string`"
        name = self.tool_name(form, wanted=None)
        self.expect("(", form)
        parameters = []
        while not self.accept(")"):
            parameters.append(self._member(is_input=False))
        self.expect("->", form)
        returns = self.type()
        writes = self.accept("writes")
        idempotent = self.accept("idempotent")
        tool = n.ToolDecl(name, tuple(parameters), returns, writes, idempotent, doc)
        self._tools.append(replace(tool, span=self.since(first), head=name.span))

    def _members(self, opener: Token, owner: str, is_input: bool) -> tuple[n.Member, ...]:
        members: list[n.Member] = []
        if not self._entries(opener, lambda: members.append(self._member(is_input)), ":"):
            self.remarks.unsure.add(owner)
        return tuple(members)

    def _entries(self, opener: Token, parse: Callable[[], None], mark: str) -> bool:
        """Parses entries that start with a name and `mark`. False if any had to be skipped."""

        def ends() -> bool:
            if self.at_name() and self.peek().text == mark:
                return False
            section = self.token.text in _SECTIONS and self.peek().text == "{"
            return self.at_end_of_body() or section or self._at_declaration()

        whole = True
        while not ends():
            whole &= self.item(parse, lambda: self.peek().text == mark or ends())
        self.close(opener)
        return whole

    def _member(self, is_input: bool) -> n.Member:
        self.start_item()
        first, doc = self.token, self.doc(self.index)
        name = self.name("a name", "`name: type`")
        self.expect(":", "`name: type`")
        type_, bounds = self.type(), self._bounds(name, {})
        default = self.expression() if self.accept("=") else None
        low, high = map(self._bounds(name, bounds).get, ("min", "max"))
        span = self.since(first)
        member = n.Member(name, type_, default, doc, low, high, span=span, head=name.span)
        if self.accept(",") and self.at_bound():
            hint = "remove the comma, as in `score: int min 1 max 5`"
            raise self.fail(self.token.span, f"`{self.token.text}` must follow its type", hint)
        return replace(member, doc="", input_doc=doc) if is_input else member

    def _bounds(self, owner: n.Name, found: dict[str, float]) -> dict[str, float]:
        """Adds any `min` and `max` that stand here."""
        while self.at_bound():
            word = self.advance()
            if word.text in found:
                self.report(word.span, f"there is a second `{word.text}`", "keep only one")
            value = self.number().value
            assert isinstance(value, int | float)
            found[word.text] = value
            self.remarks.places[owner.span.start, word.text] = self.since(word)
        if self.token.text == CARET and not self.starts_line():
            self.offer(("min", "max"), found)
        return found

    def _context_value(self) -> None:
        form = '`name = "text"`'
        if self.token.text == ",":
            raise self.expected("a name", "context values have no commas between them")
        name = self.name("a name", form)
        self.expect("=", form)
        first = self.token
        if not isinstance(first, Template):
            text = self.string("text", form).text
        elif first.holes:
            hint = "write `\\${` for plain text, or build the text with `let`"
            raise self.fail(first.span, "a context value is fixed text", hint)
        else:
            text = first.texts[0]
            self.advance()
        extent = Span(name.span.start, first.end)
        self._context.append(n.ContextValue(name, text, span=extent, head=first.span))

    def _thread(self) -> None:
        form = "`thread Name { ... }`"

        def header() -> Token:
            self._name = self.name("the thread's name", form)
            return self.open(form)

        keyword = self.tokens[self.index - 1]
        opener = self.attempt(header, lambda: self.token.text in ("{", *_SECTIONS))
        self._name = self._name or n.Name("", span=keyword.span)
        if opener is None:
            self.accept("{")
        while self.token.kind != "eof" and self.token.text != "thread":
            if self.token.text == "}":
                if self._emit or self.braces_pair_up() or self.peek().kind == "eof":
                    break
                if not self.errors:
                    self.report(self.token.span, "this `}` closes too much", "remove one `}`")
                self.advance()
            else:
                self.item(self._section, self._at_section)
        if "emit" not in self._sections and not self.remarks.unsure & {"emit", *EMITS}:
            self.expected("`emit`", f"a thread ends with {_EMIT_FORM}")
        self.close(opener or keyword)

    def _at_section(self) -> bool:
        return self.token.text == "emit" or self.token.text in _SECTIONS and self.peek().text == "{"

    def _section(self) -> None:
        first = self.token
        self.offer(_SECTIONS, self._sections)
        if first.text == "model" and self.peek(2).text == "=":
            raise self.fail(first.span, "a model is declared outside the thread", "move it above")
        if self.at_statement():
            if self.trusts_nesting():
                hint = "put it inside `steps { ... }`, or remove a `}` that closes that too early"
                self.report(first.span, f"`{first.text}` stands outside `steps`", hint)
            self.remarks.unsure.add("")
            self._steps += self.statements(0)
            return
        if first.text not in _SECTIONS and not self.trusts_nesting():
            raise Abandon
        hint = "a thread holds `inputs`, `context`, `steps` and `emit`, in that order"
        word = self.keyword(_SECTIONS, "a part of the thread", hint)
        if word in self._sections:
            self.report(first.span, f"the thread has a second `{word}`", "keep only one")
        elif self._sections and _SECTIONS.index(self._sections[-1]) > _SECTIONS.index(word):
            self.report(first.span, f"`{word}` comes after `{self._sections[-1]}`", hint)
        self._sections.append(word)
        if word == "inputs":
            opener = self.open("`inputs { name: string }`")
            self._inputs = (*(self._inputs or ()), *self._members(opener, "inputs", is_input=True))
        elif word == "context":
            self._entries(self.open('`context { name = "text" }`'), self._context_value, "=")
        elif word == "steps":
            self._steps += self.block(0)
        else:
            self._emit = self._emit_body(first)

    def _emit_body(self, first: Token) -> n.Emit:
        kind = self.keyword(EMITS, "`text`, `llm` or `value`", f"write {_EMIT_FORM}")
        head = self.since(first)
        form = '`emit llm "model" { "prompt" }`'
        self.remarks.places[head.start, "model"] = self.token.span
        model = self.model(form) if kind == "llm" else None
        value = self.braced_expression(_EMIT_FORM)
        if model is not None:
            return n.EmitLlm(model, as_text(value), span=self.since(first), head=head)
        if kind == "text":
            return n.EmitText(as_text(value), span=self.since(first), head=head)
        return n.EmitValue(value, span=self.since(first), head=head)
