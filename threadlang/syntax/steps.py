"""Parses a step and its body."""

from collections.abc import Callable, Mapping
from typing import Any

from ..source import Span
from . import nodes as n
from .build import as_text
from .caret import Wanted
from .cursor import Abandon
from .expressions import ExpressionParser, placeholder
from .lexer import Token
from .names import RESERVED, VALUE_WORDS
from .settings import MODEL_SETTINGS

_ASKING = ("system", "history", "attach", *MODEL_SETTINGS)
_ITEMS = {
    "llm": ("expect", "then", *_ASKING, "returns", "retries"),
    "agent": ("tools", "expect", "max_iters", "then", *_ASKING, "returns", "retries"),
    "route": ("on", "else", *_ASKING),
}
_ALL_ITEMS = frozenset(item for items in _ITEMS.values() for item in items)
_ITEM_HINTS = {kind: f"use one of {', '.join(items)}" for kind, items in _ITEMS.items()}
_KINDS: dict[str, Callable[..., n.Step]] = {
    "llm": n.LlmStep,
    "agent": n.AgentStep,
    "route": n.RouteStep,
    "tool": n.ToolStep,
    "call": n.CallStep,
    "approve": n.ApproveStep,
    "ask": n.AskStep,
}
_ASK_ITEMS = ("default", "returns", "then")
_RULES = ("one_of", "matches", "max_chars", "nonempty", "check")
_STEP_FORM = '`step name { llm "model" { "prompt" } }`'
_RULE_HINT = f"the rules are {', '.join(_RULES)}, with no commas between them"

_Parts = dict[str, Any]
"""What a step's body says, by the names of its node's fields."""


class _Body:
    """The items of an `llm`, `agent` or `route` body, which come in any order."""

    def __init__(self, name: n.Name, kind: str) -> None:
        self.name = name
        self.kind = kind
        self.seen: set[str] = set()
        self.parts: _Parts = {}
        self.repeated: dict[str, list[n.Node]] = {"arms": []} if kind == "route" else {}
        self.settings: dict[str, n.Setting] = {}

    def add(self, field: str, node: n.Node) -> None:
        self.repeated.setdefault(field, []).append(node)

    def finish(self) -> _Parts:
        if self.settings:
            self.parts["settings"] = in_table_order(self.settings)
        for field, nodes in self.repeated.items():
            self.parts[field] = tuple(nodes)
        return self.parts


def in_table_order(settings: Mapping[str, n.Setting]) -> tuple[n.Setting, ...]:
    return tuple(settings[word] for word in MODEL_SETTINGS if word in settings)


class StepParser(ExpressionParser):
    def step(self, first: Token) -> n.Step:
        """What follows the word `step`."""
        name = self.name("the step's name", _STEP_FORM)
        self.remarks.step_names.setdefault(name.text, name)
        opener = self.open(_STEP_FORM)
        hint = "a step holds one `llm`, `agent`, `route`, `tool`, `call`, `approve` or `ask`"
        kind = self.keyword(_KINDS, "a kind of step", hint)
        if kind in _ITEMS:
            parts = self._model_step(name, kind)
        elif kind == "approve":
            parts = self._approve_step()
        elif kind == "ask":
            parts = self._ask_step(name)
        else:
            parts = self._invocation(kind)
        if self.token.text in _ALL_ITEMS:
            raise self.expected("`}`", f"move it inside the braces of the `{kind}`")
        if not self.at_end_of_body():
            raise self.expected("`}`", hint)
        self.remarks.places[name.span.start, "}"] = self.tokens[self.index - 1].span
        self.close(opener)
        return _KINDS[kind](name, **parts, span=self.since(first), head=name.span)

    def braced_expression(self, form: str) -> n.Expr:
        opener = self.open(form)
        value = self.expression()
        if self.token.text == "attach":
            raise self.expected("`}`", "`attach` goes beside the prompt of a model step")
        if not self.at_end_of_body():
            raise self.expected("`}`", "join the parts of a text with `+`")
        self.close(opener)
        return value

    def tool_name(self, form: str, wanted: Wanted | None = "tool") -> n.Name:
        """A name, or a string for one such as `"delete-file"`."""
        if wanted:
            self.want(wanted)
        if self.token.kind == "string":
            return self.string("a tool's name", form)
        return self.name("a tool's name", form)

    def model(self, form: str) -> n.ModelChoice:
        """A model's id in quotes, or the name of a declaration."""
        self.want("model")
        if not self.at_name():
            return self.string("a declared model, or a model's id", form).text
        token = self.advance()
        if self.token.kind == "string" and not self.starts_line():
            given = f"{token.text[:60]} {self.token.text[:60]}"
            hint = f"declare `model name = {given}` above the thread, and write its name here"
            raise self.fail(token.span, "only a model's declaration can name a provider", hint)
        if self.token.text[:1] in ("-", ":", ".") and self.token.start == token.end:
            raise self.fail(token.span, "a model's id goes in double quotes", f"write {form}")
        return n.ModelRef(token.text, span=token.span)

    def _model_step(self, name: n.Name, kind: str) -> _Parts:
        form = f'`{kind} "model" {{ "prompt" }}`'
        body, start = _Body(name, kind), self.token
        body.parts["model"] = self.model(form)
        self.remarks.places[name.span.start, "model"] = start.span
        opener = self.open(form)
        errors, whole = len(self.errors), True
        while not self.at_end_of_body():
            whole &= self.item(lambda: self._item(body), self._at_item)
        self.close(opener)
        if "prompt" not in body.parts:
            if whole and errors == len(self.errors):
                self.report(name.span, "this step has no prompt", f"write {form}")
            self.remarks.unsure.add("")
            body.parts["prompt"] = placeholder(name.span)
        if not whole:
            self.remarks.unsure.add(name.text)
        return body.finish()

    def _item(self, body: _Body) -> None:
        first, allowed = self.token, _ITEMS[body.kind]
        self.offer(allowed, body.seen)
        if first.text == "fallback" and self._has_value():
            hint = 'write `model fast = "id" { fallback other }` above the thread, and use `fast`'
            raise self.fail(first.span, "`fallback` belongs in a model's declaration", hint)
        if not (self._at_item() or self._at_misspelt_item(body)):
            if "prompt" in body.parts:
                hint = "join the parts of a prompt with `+`"
                raise self.expected(f"`}}` or one of {', '.join(allowed)}", hint)
            value = self.expression()
            if self.token is first:
                raise Abandon
            body.parts["prompt"] = as_text(value)
            return
        if first.text in _ALL_ITEMS and first.text not in allowed:
            owners = " or ".join(f"`{kind}`" for kind in _ITEMS if first.text in _ITEMS[kind])
            message = f"`{first.text}` does not belong in this `{body.kind}` step"
            raise self.fail(first.span, message, f"remove it: only {owners} takes it")
        word = self.keyword(allowed, "an item of the step", _ITEM_HINTS[body.kind])
        if word in body.seen:
            self.report(first.span, f"this step has a second `{word}`", "keep only one")
        if word not in ("on", "attach"):
            body.seen.add(word)
        match word:
            case "then" | "else":
                body.parts["then" if word == "then" else "otherwise"] = self._target(word)
            case "on":
                label = self.string("a label", '`on "label" -> step`')
                means, target = self.meaning(), self._target('on "label"')
                body.add("arms", n.Arm(label, target, means, span=self.since(first)))
            case "expect":
                body.parts[word] = self._rules(first.span)
            case "tools":
                form = "`tools [ first, second ]`"
                self.expect("[", form)
                body.parts[word] = self.separated(lambda: self._agent_tool(body, form), "]", form)
            case "system":
                body.parts[word] = as_text(self.braced_expression('`system { "text" }`'))
            case "history":
                body.parts[word] = self.expression()
            case "attach":
                body.add(word, self.expression())
                if self.token.text == ",":
                    raise self.expected("the next item", "write `attach` again for each file")
            case "returns":
                body.parts[word] = self._returns()
            case _ if word in MODEL_SETTINGS:
                body.settings[word] = self.setting(word, first)
            case _:
                body.parts[word] = self.integer(f"`{word} 3`")
                self.remarks.places[body.name.span.start, word] = self.since(first)

    def _agent_tool(self, body: _Body, form: str) -> n.Name:
        """A tool of an agent, and the `approve` that may follow it."""
        first, tool = self.token, self.tool_name(form, "agent's tool")
        if self.token.text == "if":
            raise self.expected("`approve`", "write `tool approve if condition`")
        if self.accept("approve"):
            condition = self.expression() if self.accept("if") else None
            if not condition and self.token.text not in (",", "]"):
                raise self.expected("`if`, `,` or `]`", "write `tool approve if condition`")
            body.add("approve", n.ToolApproval(tool, condition, span=self.since(first)))
        return tool

    def _at_item(self) -> bool:
        """A word that may also name a variable starts an item only where its value follows."""
        word = self.token.text
        if (word in MODEL_SETTINGS and self._has_value()) or (
            word in ("attach", "history") and self._expression_follows()
        ):
            return True
        return word in _ALL_ITEMS and (word in RESERVED or self.peek().kind in ("number", "string"))

    def _has_value(self) -> bool:
        """Whether what follows this word is meant as its value, since it cannot follow a prompt."""
        following = self.peek()
        if following.kind == "name":
            return following.text not in _ALL_ITEMS and self.peek(2).text not in ("->", "{", "[")
        return following.kind in ("number", "string") or following.text in ("=", ":")

    def _expression_follows(self) -> bool:
        """Whether the next token starts an expression, and not another item."""
        following = self.peek()
        if following.kind != "name":
            return following.text in ("[", "(")
        if self.token.text != following.text == "attach" and self.peek(2).kind == "name":
            return False  # The prompt is a variable called `history`, and a file comes next.
        if following.text in MODEL_SETTINGS and self.peek(2).kind in ("number", "string"):
            return False
        return following.text in VALUE_WORDS or following.text not in RESERVED

    def setting(self, word: str, first: Token) -> n.Setting:
        """What follows the name of one of `MODEL_SETTINGS`."""
        return n.Setting(word, self._setting_value(word), span=self.since(first))

    def _setting_value(self, word: str) -> int | float | str:
        rule = MODEL_SETTINGS[word]
        form = f"`{word} {rule.example}`"
        if rule.type is str:
            return self.string("a value", form).text
        if rule.type is int:
            return self.integer(form)
        if self.token.kind != "number":
            raise self.expected("a number", f"write {form}")
        return float(self.number().value or 0)

    def _at_misspelt_item(self, body: _Body) -> bool:
        following = self.peek()
        if not self.at_name() or following.text in (".", "("):
            return False
        if "prompt" in body.parts:
            return self.speller.closest(self.token.text, _ITEMS[body.kind]) is not None
        return following.text in ("->", "{", "[") or following.kind == "number"

    def _target(self, lead: str) -> n.Name:
        form = f"`{lead} -> step` or `{lead} -> end`"
        self.expect("->", form)
        self.want("target")
        return self.name("a step's name or `end`", form)

    def _rules(self, keyword: Span) -> tuple[n.Rule, ...]:
        opener = self.open("`expect { nonempty }`")
        if self.token.text == "}":
            self.report(keyword, "this `expect` has no rules", "add a rule, or remove it")
        rules: list[n.Rule] = []
        while not self.at_end_of_body():
            self.item(lambda: rules.append(self._rule()), lambda: self.token.text in _RULES)
        self.close(opener)
        return tuple(rules)

    def _rule(self) -> n.Rule:
        first = self.token
        match self.keyword(_RULES, "a rule", _RULE_HINT):
            case "one_of":
                unquoted = self.at_name() and self.peek().text == ","
                if not (
                    self.token.kind == "string" or unquoted or self.token.text in ("}", *_RULES)
                ):
                    return n.OneOfList(self.expression(), span=self.since(first))
                values, means = self.labels(",", "a value", '`one_of "a", "b"`')
                return n.OneOf(values, means, span=self.since(first))
            case "matches":
                pattern = self.string("a regular expression", '`matches "[0-9]+"`')
                return n.Matches(pattern.text, span=self.since(first), head=pattern.span)
            case "max_chars":
                return n.MaxChars(self.integer("`max_chars 200`"), span=self.since(first))
            case "nonempty":
                return n.NonEmpty(span=first.span)
            case _:
                return self._check(first)

    def _check(self, first: Token) -> n.Check:
        form = "`check tool` or `check tool(name = value)`"
        tool = self.tool_name(form)
        arguments = self.arguments(form, 1) if self.accept("(") else ()
        return n.Check(tool, arguments, span=self.since(first))

    def _approve_step(self) -> _Parts:
        opener = self.open('`approve { "question" }`')
        question = as_text(self.expression())
        self.start_item()
        then = self._target("then") if self.accept("then") else None
        if not self.at_end_of_body():
            raise self.expected("`}`", "join the parts of a question with `+`")
        self.close(opener)
        return {"question": question, "then": then}

    def _ask_step(self, name: n.Name) -> _Parts:
        form = '`ask { "question"  default value  returns Type }`'
        opener = self.open(form)
        question = None
        parts: _Parts = {}
        while not self.at_end_of_body():
            self.start_item()
            self.offer(_ASK_ITEMS, parts)
            first, word = self.token, self.token.text
            has_value = (
                self.peek().kind in ("string", "template", "number") or self._expression_follows()
            )
            is_default = word == "default" and (question or has_value or self.peek().text == "!")
            if not (is_default or word in ("returns", "then")):
                if question is not None:
                    hint = f"write {form}, and join the parts of a question with `+`"
                    self.expected("`default`, `returns`, `then` or `}`", hint)
                    self.advance()
                    self.skip(self.index - 1, lambda: self.token.text in _ASK_ITEMS)
                    self.remarks.unsure.add(name.text)
                else:
                    question = as_text(self.expression())
                continue
            if self.advance().text in parts:
                self.report(first.span, f"this step has a second `{word}`", "keep only one")
            if is_default:
                parts[word] = self.expression()
            else:
                parts[word] = self._returns() if word == "returns" else self._target(word)
        self.close(opener)
        if question is None:
            self.report(name.span, "this step has no question", f"write {form}")
        return {"question": question or placeholder(name.span), **parts}

    def _returns(self) -> n.TypeNode:
        returns = self.type()
        if self.at_bound():
            hint = "return a record, such as `type Plan { tasks: [string] max 3 }`"
            raise self.fail(
                self.token.span, f"`{self.token.text}` bounds a field or an input", hint
            )
        return returns

    def _invocation(self, kind: str) -> _Parts:
        form = f"`{kind} name {{ argument = value }}`"
        self.want("workflow")
        callee = self.tool_name(form) if kind == "tool" else self.name("a workflow's name", form)
        opener = self.open(form)
        arguments: list[n.Argument] = []
        then = None

        def item() -> None:
            nonlocal then
            if then is None and self.peek().text != "=" and self.accept("then"):
                then = self._target("then")
            else:
                arguments.append(self.argument(form))

        errors = len(self.errors)
        while not self.at_end_of_body():
            if not self.item(item, lambda: False):
                self.remarks.unsure.add(callee.text)
        if len(self.errors) > errors and self.surplus() < 0:
            raise Abandon  # The `}` here may be the one too many.
        self.close(opener)
        field = "tool" if kind == "tool" else "workflow"
        return {field: callee, "arguments": tuple(arguments), "then": then}
