"""The parser's place in the tokens, and how it gets going again after an error.

A construct that cannot be parsed is skipped up to the start of the next one. The names in it are
remembered as `unsure`, so that the checker does not go on to call them unknown. One that only
lacks a value or a name is kept, with an empty name in that place.
"""

from collections.abc import Callable, Collection
from typing import TypeVar

from runtime_support.limits import MAX_NESTING

from ..source import Diagnostic, Source, Span, line_of, quote
from ..source.diagnostics import Fix, change_to, too_deep
from ..source.spans import span_of
from . import nodes as n
from .caret import CARET, Wanted
from .guesses import instead_of
from .lexer import MAX_SYNTAX_ERRORS, Lexer, Token, string_value
from .names import RESERVED, Speller
from .remarks import Remarks

T = TypeVar("T")

EMITS = ("text", "llm", "value")


class Abandon(Exception):
    """The construct being parsed has an error, which is already reported."""


class Cursor:
    def __init__(self, source: Source, dots_may_dangle: bool) -> None:
        self.source = source
        self._dots_may_dangle = dots_may_dangle
        self.keyword_after_dot = False
        """Whether a line ends in `.` and the next starts with a keyword, which may be a name."""
        self.lexer = Lexer(source)
        self.errors = list(self.lexer.errors)
        self.remarks = Remarks()
        self.remarks.garbled += self.lexer.garbled
        self.unread_docs = {
            start: docs
            for start, comments in self.lexer.comments.items()
            if (docs := [c for c in comments if c.text.startswith("///") and c.text[3:4] != "/"])
        }
        """The `///` lines that nothing has taken, by the offset of the token after them."""
        self.item_starts: set[int] = set()
        """The offsets at which the formatter may start a line."""
        self.speller = Speller()
        self.tokens = self.lexer.tokens
        self.index = 0
        self.token = self.tokens[0]
        self._reported = {error.span.start for error in self.errors if error.span}
        self._surplus: int | None = None

    # Reading

    def seek(self, index: int) -> None:
        self.index = index
        self.token = self.tokens[index]

    def advance(self) -> Token:
        token = self.token
        if token.kind != "eof":
            self.index = index = self.index + 1
            self.token = self.tokens[index]
        return token

    def peek(self, distance: int = 1) -> Token:
        index = self.index + distance
        return self.tokens[index if index < len(self.tokens) else -1]

    def accept(self, text: str) -> bool:
        found = self.token.text
        if found == text:
            self.advance()
        elif found == CARET:
            self.offer([text])
        return found == text

    def expect(self, text: str, form: str) -> Token:
        """Takes `text`. Here and below, `form` shows how the construct is written."""
        if self.token.text != text:
            self.offer([text])
            raise self.expected(f"`{text}`", f"write {form}")
        return self.advance()

    def word(self, what: str, form: str) -> Token:
        if self.token.kind != "name":
            raise self.expected(what, f"write {form}")
        return self.advance()

    def name(self, what: str, form: str) -> n.Name:
        token = self.word(what, form)
        return n.Name(token.text, span=token.span)

    def word_after_dot(self, what: str, form: str) -> tuple[str, Span]:
        """The word is empty where it has not been typed yet."""
        doubtful = self.at_keyword_line()
        self.keyword_after_dot |= doubtful
        if self.token.kind == "name" and not (doubtful and self._dots_may_dangle):
            token = self.advance()
            return token.text, token.span
        return "", self.gap(what, f"write {form}")

    def string(self, what: str, form: str) -> n.Name:
        if self.token.kind != "string":
            raise self.expected(f"{what} in double quotes", f"write {form}")
        token = self.advance()
        return n.Name(string_value(token), span=token.span)

    def integer(self, form: str) -> int:
        if not self.token.text.isdecimal():
            raise self.expected("a whole number", f"write {form}")
        try:
            value = int(self.token.text)
        except ValueError:
            raise self.fail(self.token.span, "this number is too long", f"write {form}") from None
        self.advance()
        return value

    def keyword(self, words: Collection[str], what: str, hint: str) -> str:
        """Takes one of `words`, or reports a misspelling of one and takes that."""
        if self.token.text in words:
            return self.advance().text
        self.offer(words)
        word = self.speller.closest(self.token.text, words) if self.at_name() else None
        if word is None:
            raise self.expected(what, hint)
        self.expected(what, f"did you mean `{word}`?", fix=change_to(word, self.token.span))
        self.advance()
        return word

    def offer(self, keywords: Collection[str], used: Collection[str] | None = None) -> None:
        """Tells an editor of keywords that may stand here. `used` may grow afterwards."""
        if self.token.text == CARET:
            self.remarks.caret.keywords += filter(str.isidentifier, keywords)
            if used is not None:
                self.remarks.caret.used = used

    def want(self, kind: Wanted) -> None:
        """Tells an editor which kind of name may stand here."""
        if self.token.text == CARET:
            self.remarks.caret.wanted = kind

    def start_item(self) -> None:
        self.item_starts.add(self.token.start)

    def starts_line(self) -> bool:
        return "\n" in self.source.text[self.tokens[self.index - 1].end : self.token.start]

    def at_keyword_line(self) -> bool:
        return self.token.text in RESERVED and self.starts_line()

    def at_name(self) -> bool:
        return self.token.kind == "name"

    def since(self, first: Token) -> Span:
        return span_of(first.start, self.tokens[self.index - 1].end)

    def doc(self, index: int) -> str:
        """Takes the `///` lines before a token, apart from one that trails other code."""
        start = self.tokens[index].start
        comments = self.unread_docs.pop(start, [])
        if comments and index:
            before = self.tokens[index - 1]
            gap = self.source.text[before.end : comments[0].start]
            if before.text not in ("{", "(") and "\n" not in gap:
                self.unread_docs[start], comments = comments[:1], comments[1:]
        return "\n".join(line.text[3:].removeprefix(" ").rstrip() for line in comments).strip()

    # Errors

    def report(
        self, span: Span, message: str, hint: str, *notes: str, fix: Fix | None = None
    ) -> None:
        if span.start not in self._reported and not self.too_many_errors():
            self._reported.add(span.start)
            if not self.errors and self.surplus() < 0 and (pair := self._misaligned()):
                opened, closed = (line_of(self.source.text, brace.start) for brace in pair)
                notes += (
                    f"a `}}` on line {closed} closes the `{{` of line {opened}: one too many?",
                )
            self.errors.append(Diagnostic("error", message, self.source, span, hint, notes, fix))

    def too_many_errors(self) -> bool:
        return len(self.errors) >= MAX_SYNTAX_ERRORS

    def fail(self, span: Span, message: str, hint: str) -> Abandon:
        self.report(span, message, hint)
        return Abandon()

    def expected(self, what: str, hint: str, *notes: str, fix: Fix | None = None) -> Abandon:
        token = self.token
        found = quote(token.text) if token.text else "the end of the file"
        if token.kind in ("string", "template"):
            found = "a string"
        span = token.span
        if not token.text and self.index:
            end = self.tokens[self.index - 1].end
            span = Span(end, end)
        if token.start not in self._reported:
            if instead := instead_of(self.tokens, self.index):
                hint, fix = instead, None
                self.remarks.unsure.add(
                    self.tokens[self.index - 1].text
                )  # Such as `not`, or `list`.
            self.report(span, f"expected {what}, found {found}", hint, *notes, fix=fix)
        return Abandon()

    def limit_depth(self, depth: int, what: str) -> None:
        if depth > MAX_NESTING:
            raise self.fail(self.token.span, *too_deep(what))

    # Recovery

    def gap(self, what: str, hint: str) -> Span:
        """Reports that `what` is missing. If it is just not typed yet, parsing goes on without."""
        error, token = self.expected(what, hint), self.token
        ends = token.kind == "eof" or token.text in ("{", "}", ")", "]", ",")
        if not (ends or self.at_keyword_line()):
            raise error
        self.remarks.unsure.add("")
        end = self.tokens[self.index - 1].end if self.index else token.start
        return Span(end, end)

    def attempt(self, parse: Callable[[], T], resumes: Callable[[], bool]) -> T | None:
        """What `parse` gives, or None after skipping to a `}` or to where `resumes` holds."""
        start = self.index
        try:
            return parse()
        except Abandon:
            self.skip(start, resumes)
            return None

    def skip(self, start: int, resumes: Callable[[], bool]) -> None:
        """Gives up the construct that began at the token `start`."""
        depth = sum(_BRACES.get(token.text, 0) for token in self.tokens[start : self.index])
        while self.token.kind != "eof":
            if self.at_landmark() and (depth <= 0 or not self.braces_pair_up()):
                break
            if depth <= 0 and (self.token.text == "}" or resumes()):
                break
            depth += _BRACES.get(self.advance().text, 0)
        self.doubt(start)

    def doubt(self, start: int) -> None:
        """Notes that the tokens from `start` up to here are missing from the tree."""
        self.remarks.unsure.add("")
        for index in range(start, self.index):
            if self.tokens[index].kind == "name" and self.tokens[index - 1].text != ".":
                self.remarks.unsure.add(self.tokens[index].text)

    def item(self, parse: Callable[[], object], resumes: Callable[[], bool]) -> bool:
        """Parses one item of a block, or skips it and gives False. Never stands still."""
        start = self.index
        self.start_item()
        try:
            parse()
        except Abandon:
            if self.index == start:
                self.advance()
            self.skip(start, resumes)
            return False
        return True

    def at_landmark(self) -> bool:
        """Whether this is the start of a step, an `emit` or a thread, wherever it stands."""
        text = self.token.text
        if text == "emit":
            named = self.peek().text == "llm" and self.peek(3).text == "{"
            return named or self.peek().text in EMITS and self.peek(2).text[:1] in ("{", '"')
        return (
            text in ("step", "thread") and self.peek().kind == "name" and self.peek(2).text == "{"
        )

    def at_end_of_body(self) -> bool:
        """Whether a pair of braces that holds no statements ends here, or should have."""
        token = self.token
        if token.text == "}" or token.kind == "eof" or self.at_landmark():
            return True
        starts_statement = token.text in ("let", "if", "for", "while", "return", "yield")
        return starts_statement and self.peek().kind != "mark" and not self.braces_pair_up()

    def open(self, form: str) -> Token:
        """Takes a `{`, supplying one or dropping a second where that helps the braces pair up."""
        if self.token.text != "{":
            error = self.expected("`{`", f"write {form}")
            if self.surplus() >= 0 or self.peek().text == "{" or self.too_many_errors():
                raise error
            self.tokens.insert(self.index, Token("mark", "{", self.token.start, self.token.start))
            self._surplus = self.surplus() + 1
            self.seek(self.index)
        elif self.peek().text == "{" and self.surplus() > 0 and not self.too_many_errors():
            self.report(self.tokens.pop(self.index + 1).span, "this `{` is doubled", "remove it")
            self._surplus = self.surplus() - 1
        return self.advance()

    def close(self, opener: Token) -> None:
        """Takes the `}` for `opener`. Without one, parsing goes on as though it were there."""
        if self.token.text == "}":
            self.advance()
        elif self.trusts_nesting():
            pair = self._misaligned() if self.surplus() > 0 else None
            line = line_of(self.source.text, (pair[0] if pair else opener).start)
            self.expected("`}`", f"close the `{{` on line {line}")
            self.remarks.unsure.add("")

    def braces_pair_up(self) -> bool:
        return self.surplus() == 0

    def surplus(self) -> int:
        """How many more `{` than `}` the file has."""
        if self._surplus is None:
            self._surplus = sum(_BRACES.get(token.text, 0) for token in self.tokens)
        return self._surplus

    def trusts_nesting(self) -> bool:
        """False once a stray or missing brace is reported: what is out of place may not be."""
        return not self.errors or self.braces_pair_up()

    def _misaligned(self) -> tuple[Token, Token] | None:
        """The first pair of braces so far whose indentation shows one missing or one too many."""
        surplus, text = self.surplus(), self.source.text
        if not surplus:
            return None
        openers: list[tuple[Token, int]] = []
        indentation = previous_end = 0
        for token in self.tokens[: self.index]:
            if (newline := text.rfind("\n", previous_end, token.start)) >= 0:
                indentation = token.start - newline - 1
            previous_end = token.end
            if token.text == "{":
                openers.append((token, indentation))
            elif token.text == "}" and openers:
                opener, opened_at = openers.pop()
                if indentation < opened_at if surplus > 0 else indentation > opened_at:
                    return opener, token
        return None


_BRACES = {"{": 1, "}": -1}
