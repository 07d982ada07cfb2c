"""Parses blocks and the statements in them."""

from collections.abc import Collection

from . import nodes as n
from .cursor import Abandon
from .expressions import placeholder
from .lexer import Token
from .steps import StepParser

_STATEMENTS = ("step", "let", "if", "for", "while", "parallel", "try", "return")
_STATEMENT_HINT = f"a statement starts with one of {', '.join(_STATEMENTS)}"
_LOOP_STARTS = ("for", "parallel")
_FOR_FORM = "`for item in list { ... }`"
_TRY_FORM = "`try { ... } catch problem { ... }`"
_WHILE_FORM = "`while condition limit 5 { ... }`"


class StatementParser(StepParser):
    def at_statement(self) -> bool:
        text, before = self.token.text, self.tokens[self.index - 1].text
        if text == "if":
            # Elsewhere it may be the filter of a `yield`.
            return before in ("{", "}") or self.starts_line()
        if text == "try":  # It is also a name.
            return self.peek().text == "{" and (before in ("{", "}") or self.starts_line())
        return text in _STATEMENTS and before != "."

    def block(self, depth: int) -> n.Block:
        opener = self._open_block(depth)
        body = self.statements(depth)
        self.close(opener)
        return body

    def statements(self, depth: int, in_for: bool = False) -> n.Block:
        def resumes() -> bool:
            return self.at_statement() or (in_for and self.token.text == "yield")

        body: list[n.Statement] = []
        while not self._at_end_of_block() and not (in_for and self.token.text == "yield"):
            self.offer((*_STATEMENTS, "yield") if in_for else _STATEMENTS)
            self.item(lambda: body.append(self._statement(depth)), resumes)
        return tuple(body)

    def _at_end_of_block(self) -> bool:
        token = self.token
        if token.text == "}" or token.kind == "eof":
            return True
        return token.text != "step" and self.at_landmark()

    def _open_block(self, depth: int) -> Token:
        if self.token.text == "{":
            self.limit_depth(depth, "blocks")
        return self.open("the statements between `{` and `}`")

    def _statement(self, depth: int) -> n.Statement:
        first = self.token
        if first.text in ("yield", "else") and not self.trusts_nesting():
            raise Abandon
        if first.text == "yield":
            hint = "make it the last thing directly inside a `for`; `yield x if condition` filters"
            raise self.fail(first.span, "`yield` cannot stand here", hint)
        if first.text == "else" and not self.braces_pair_up():
            raise self.expected("`}`", "close the block of the `if` before its `else`")
        if first.text in ("catch", "finally") and "{" in (self.peek().text, self.peek(2).text):
            hint = f"write {_TRY_FORM}, with one `catch`; what comes after it runs either way"
            raise self.fail(first.span, f"`{first.text}` cannot stand here", hint)
        if first.text not in _STATEMENTS and self.at_name() and self.peek().text == "=":
            raise self.expected("a statement", "write `let name = value`, also to rebind a name")
        match self.keyword(self._candidates(), "a statement", _STATEMENT_HINT):
            case "step":
                return self.step(first)
            case "let":
                return self._let(first, depth)
            case "if":
                return self._if(first, depth)
            case "for":
                return self._for(first, depth, parallel=False)
            case "while":
                return self._while(first, depth)
            case "parallel" if self.accept("for"):
                return self._for(first, depth, parallel=True)
            case "parallel":
                return self._parallel(first, depth)
            case "try":
                return self._try(first, depth)
            case _:
                return n.Return(self.expression(), span=self.since(first))

    def _candidates(self) -> Collection[str]:
        """The keywords that the current word could be, or be a misspelling of."""
        if self.token.text in _STATEMENTS:
            return _STATEMENTS
        if self.peek().text in ("{", "for"):
            return ["parallel", "try"]
        by_shape = {"=": ["let"], "in": ["for"], "{": ["step", "if"]}
        return by_shape.get(self.peek(2).text, ["if", "while", "return"])

    def _let(self, first: Token, depth: int) -> n.Let:
        name = self.name("a variable's name", "`let name = value`")
        self.expect("=", "`let name = value`")
        head, keyword = self.since(first), self.token
        value: n.Expr | n.For
        self.offer(_LOOP_STARTS)
        if keyword.text in _LOOP_STARTS:
            parallel = self.accept("parallel")
            self.expect("for", "`let name = parallel for item in list { ... }`")
            value = self._for(keyword, depth, parallel)
        else:
            value = self.expression()
        return n.Let(name, value, span=self.since(first), head=head)

    def _if(self, first: Token, depth: int) -> n.If:
        clauses = []
        otherwise: n.Block = ()
        while True:
            keyword = self.tokens[self.index - 1]
            condition = self._header("{")
            clauses.append(n.Clause(condition, self.block(depth + 1), span=self.since(keyword)))
            if not self.accept("else"):
                break
            if not self.accept("if"):
                otherwise = self.block(depth + 1)
                break
        return n.If(tuple(clauses), otherwise, span=self.since(first), head=first.span)

    def _header(self, *followers: str) -> n.Expr:
        """The expression before a block. An error in it does not cost the block."""

        def parse() -> n.Expr:
            value = self.expression()
            self.offer([*followers, "is"])
            lacks_brace = self.at_statement() and self.surplus() < 0
            if self.token.text not in followers and not lacks_brace:
                hint = "the operators are `||`, `&&`, `==`, `!=`, `<`, `>`, `+`, `??` and `!`"
                if self.token.text == "=":
                    hint = "compare with `==`"
                elif "limit" in followers and (
                    self.peek().kind == "number" or self.peek().text == "{"
                ):
                    hint = "state the most passes as `limit 5`"
                raise self.expected("`{`", hint)
            return value

        keyword = self.tokens[self.index - 1]
        value = self.attempt(parse, lambda: self.token.text in followers)
        if value is None and self.token.text not in followers:
            raise Abandon
        return value or placeholder(keyword.span)

    def _limit(self, first: Token) -> int | None:
        keyword = self.token
        if not self.accept("limit"):
            return None
        limit = self.integer("`limit 100`")
        self.remarks.places[first.start, "limit"] = self.since(keyword)
        return limit

    def _for(self, first: Token, depth: int, parallel: bool) -> n.For:
        head = self.since(first)
        counter, variable = None, self.name("a variable's name", _FOR_FORM)
        if self.accept(","):
            counter, variable = variable, self.name("a variable's name", "`for n, item in list`")
        self.expect("in", _FOR_FORM)
        items = self._header("{", "limit")
        limit = self._limit(first)
        opener = self._open_block(depth + 1)
        body = self.statements(depth + 1, in_for=True)
        yields = None
        while self.token.text == "yield":
            self.start_item()
            keyword = self.advance()
            parts = self.attempt(self._yield, lambda: False) or (placeholder(keyword.span), None)
            yields = n.Yield(*parts, span=self.since(keyword), head=keyword.span)
            if not self._at_end_of_block():
                self.expected("`}`", "`yield` comes once, as the last thing in its loop")
                if not self.braces_pair_up():
                    self.remarks.unsure.add("")
                    break
                if not self.at_statement() and self.token.text != "yield":
                    self.skip(self.index, lambda: False)
                body += self.statements(depth + 1, in_for=True)
        self.close(opener)
        span = self.since(first)
        return n.For(variable, items, body, yields, limit, parallel, counter, span=span, head=head)

    def _yield(self) -> tuple[n.Expr, n.Expr | None]:
        return self.expression(), self.expression() if self.accept("if") else None

    def _while(self, first: Token, depth: int) -> n.While:
        errors = len(self.errors)
        condition = self._header("{", "limit")
        limit = self._limit(first)
        if limit is None and errors == len(self.errors):
            self.expected("`limit`", f"every `while` states its most passes: {_WHILE_FORM}")
        limit, body = 1 if limit is None else limit, self.block(depth + 1)
        return n.While(condition, limit, body, span=self.since(first), head=first.span)

    def _try(self, first: Token, depth: int) -> n.Try:
        body = self.block(depth + 1)
        if not self.accept("catch"):
            error = self.expected("`catch`", f"write {_TRY_FORM}")
            if self.token.text != "except":
                raise error
            self.advance()
        problem = self.name("a variable's name", _TRY_FORM) if self.at_name() else None
        if self.token.text != "{" and self.surplus() >= 0:
            raise self.expected("`{`", f"write {_TRY_FORM}; `problem.kind` tells failures apart")
        handler = self.block(depth + 1)
        return n.Try(body, problem, handler, span=self.since(first), head=first.span)

    def _parallel(self, first: Token, depth: int) -> n.Parallel:
        members = []
        start = self.index
        for statement in self.block(depth + 1):
            if isinstance(statement, n.Step | n.Let):
                members.append(statement)
                continue
            hint = "move it before or after the block, or into a workflow that a step calls"
            if not self.braces_pair_up():
                hint = "close the block with `}` before this"
            if self.trusts_nesting():
                self.report(statement.anchor, "`parallel { }` holds only steps and `let`", hint)
            self.doubt(start)
            start = self.index
        return n.Parallel(tuple(members), span=self.since(first), head=first.span)
