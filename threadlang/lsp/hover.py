"""What a name or an expression is, and for a step, what it sends and how many calls it may make."""

import re
from collections.abc import Iterator
from dataclasses import replace
from textwrap import dedent

from lsprotocol import types as lsp

from runtime_support import ModelStep

from ..analysis.bounds import Measure, Path, max_model_calls, model_calls
from ..check import check
from ..check.index import Definition, Mention
from ..check.relations import UNKNOWN, non_null, spell
from ..check.types import Labels, Type, Union
from ..engine import workflow_of
from ..execir.lower_values import terms
from ..source import DiagnosticError, Span
from ..syntax import nodes as n
from ..syntax.walk import nodes_in, statements_in
from ..terminal import count, shortened
from .navigation import definitions_of, step_around
from .project import Document

_LONGEST_BLOCK = 8_000
_MARKDOWN = re.compile(r"[\\`*\[\]<>&~|]|^#|\b_|_\b", re.MULTILINE)


def hover(document: Document, offset: int) -> lsp.Hover | None:
    """Of the name or expression at `offset`, or else of the step around it."""
    mention, span = document.analysis.mention_at(offset), None
    if mention and (parts := [*_about_name(document, mention)]):
        span = mention.span
    elif found := _typed_expression(document, offset):
        span, parts = found[0], [_code(_spelt(found[1]))]
    elif step := step_around(document, offset):
        mention = document.analysis.mention_at(step.name.span.start)
        parts = [*_about_name(document, mention)] if mention else []
    elif isinstance(emit := document.file.emit, n.EmitLlm) and emit.span.touches(offset):
        parts = ["Prompt:", _code(_as_sent(document, emit.prompt), "text")]
    else:
        return None
    content = lsp.MarkupContent(lsp.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))
    return lsp.Hover(content, span and document.text.range(span))


def _typed_expression(document: Document, offset: int) -> tuple[Span, Type] | None:
    """The innermost one. A literal or a joined text shows its type by itself."""
    file, types = document.file, document.report.facts.node_types
    around = [
        node
        for node in nodes_in(file.steps, file.emit)
        if isinstance(node, n.Expr) and node.span.touches(offset)
    ]
    node = min(around, key=lambda each: each.span.end - each.span.start, default=None)
    if node is None or isinstance(node, n.Constant | n.Operation):
        return None
    type_ = types.get(id(node), UNKNOWN)
    return None if type_ is UNKNOWN else (node.span, type_)


def _about_name(document: Document, mention: Mention) -> Iterator[str]:
    kind, name, _ = mention.symbol
    found = next(iter(definitions_of(document, mention)), None)
    if found is None or found.definition is None:
        return
    extent, type_, doc = found.definition
    written = found.source.text[extent.start : extent.end]
    if kind in ("record", "model", "context") or (kind == "tool" and extent != found.span):
        margin = found.source.text[: extent.start].rpartition("\n")[2]
        yield _code(dedent(" " * len(margin) + written.replace("\r\n", "\n")))
    elif kind in ("field", "parameter", "input") and extent.start == found.span.start:
        yield _code(f"{kind} {written}")
    elif kind == "label":
        yield _code(f"label {written} of {_spelt(type_)}")
    elif kind == "workflow":
        yield from _about_workflow(document, name, found.definition)
    else:
        yield _code(f"{kind} {name}" + ("" if type_ is UNKNOWN else f": {_spelt(type_)}"))
    yield _MARKDOWN.sub(r"\\\g<0>", doc)
    for step in statements_in(document.file.steps) if kind == "step" else ():
        if isinstance(step, n.Step) and step.name.span == found.span:
            yield from _about_step(document, step)


def _about_workflow(document: Document, name: str, definition: Definition) -> Iterator[str]:
    for file in document.analysis.files:
        if file.name == name:
            inputs = check(file).facts.inputs.items()
            listed = ", ".join(f"{key}: {spell(type_)}" for key, type_ in inputs)
            yield _code(f"thread {name}({listed}) -> {spell(definition.type)}")
            if document.analysis.program:
                yield f"At worst, a run makes {count(max_model_calls(file), 'model call')}."


def _about_step(document: Document, step: n.Step) -> Iterator[str]:
    facts, calls = document.report.facts, 0
    if isinstance(step, n.ModelStep):
        if step.system:
            yield from ("System:", _code(_as_sent(document, step.system), "text"))
        if step.history:
            yield from ("Earlier turns:", _code(_written(document, step.history)))
        contract = _contract(document, step)
        yield "Prompt:" if contract is not None else "Prompt (an error hides its contract):"
        yield _code(_as_sent(document, step.prompt) + (contract or ""), "text")
        if step.attach:
            files = (_written(document, each) for each in step.attach)
            yield from ("Attached:", _code("\n".join(files)))
        if isinstance(step.model, str) or step.model.name in facts.models:
            calls = model_calls(step, len(facts.models_of(step)))
    elif isinstance(step, n.ApproveStep | n.AskStep):
        yield from ("Question:", _code(_as_sent(document, step.question), "text"))
    elif isinstance(step, n.CallStep) and document.analysis.program:
        calls = max_model_calls(document.report.declared.workflows[step.workflow.text])
    if calls:
        program = document.analysis.program
        times = _Executions(step).of(program).cost if program else 1
        in_all = f" each time, and {calls * times:,} in a run" if times > 1 else ""
        yield f"At worst, it makes {count(calls, 'model call')}{in_all}."


class _Executions(Measure):
    """How often one step may run."""

    def __init__(self, step: n.Step) -> None:
        super().__init__(model_calls)
        self._step = step

    def step(self, step: n.Step) -> Path:
        return Path(int(step is self._step))


def _as_sent(document: Document, text: n.Expr) -> str:
    """What only a run can know stands there as `${...}`."""
    context, parts = document.report.declared.context, []
    for term in terms(text):
        if isinstance(term, n.Constant) and isinstance(term.value, str):
            parts.append(term.value)
        elif isinstance(term, n.ContextRef) and term.name in context:
            parts.append(context[term.name].value)
        elif not (isinstance(term, n.Variable) and not term.name):
            parts.append(f"${{{_written(document, term)}}}")
    return "".join(parts)


def _written(document: Document, node: n.Node) -> str:
    return document.text.source[node.span.start : node.span.end]


def _contract(document: Document, step: n.ModelStep) -> str | None:
    """What the runtime puts after the prompt, or None if there is an error in what decides that.

    It comes from a workflow of that step alone, so that errors in other steps do not matter.
    """
    blank, given = n.Constant(""), None
    alone: n.Step
    if isinstance(step, n.RouteStep):
        arms = tuple(replace(arm, target=n.Name(n.END)) for arm in step.arms)
        alone = n.RouteStep(step.name, "model", blank, arms)
    else:
        given = next((rule for rule in step.expect if isinstance(rule, n.OneOfList)), None)
        rules = tuple(rule for rule in step.expect if not isinstance(rule, n.OneOfList | n.Check))
        alone = n.LlmStep(step.name, "model", blank, rules, returns=step.returns)
    file = document.file
    program = n.Program(file.name or "Unnamed", n.EmitText(blank), (alone,), source=file.source)
    if isinstance(alone, n.LlmStep) and alone.returns:
        program = replace(program, imports=file.imports, records=file.records, types=file.types)
    try:
        made = workflow_of(program).steps[step.name.text]
    except DiagnosticError:
        return None
    assert isinstance(made, ModelStep)
    if given:
        made = made.one_of([_as_sent(document, given.values).strip() or "..."])
    return made.contract.instructions if made.contract else ""


def _spelt(type_: Type) -> str:
    """A type, with what its name stands for if that is labels or a union."""
    inner = non_null(type_)
    if isinstance(inner, Labels | Union) and inner.name:
        return f"{spell(type_)}  // {spell(replace(inner, name=''))}"
    return spell(type_)


def _code(text: str, language: str = "threadlang") -> str:
    """A fenced block that nothing in the text can end."""
    text = shortened(text, _LONGEST_BLOCK)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
