"""The rules of the type `file`: it is never text, and never comes from a model."""

from collections.abc import Iterator, Mapping

from ..source import quote
from ..syntax import nodes as n
from ..syntax.walk import nodes_in
from .declarations import Declarations
from .relations import UNKNOWN, describe, is_void, non_null
from .types import FILE, ListOf, Type, holds_file

_AS_TEXT = "send it to a model with `attach`, as in `attach inputs.scan`; its `.name` is text"


def check_files(
    program: n.Program,
    declared: Declarations,
    types: Mapping[int, Type],
    outputs: Mapping[str, Type],
) -> None:
    """`types` are those of the expressions, and `outputs` those of the steps."""
    report = declared.report
    for node in nodes_in(program.steps, program.emit):
        for part in _read_as_text(node):
            if id(part) in types and holds_file(found := types[id(part)]):
                what = (
                    "a file" if non_null(found) is FILE else f"{describe(found)} holds a file, and"
                )
                report.error(part.span, f"{what} cannot be used as text", _AS_TEXT)
        if isinstance(node, n.RecordExpr) and non_null(types.get(id(node), UNKNOWN)) is FILE:
            hint = "take it as an input of type `file`, or from a tool that returns one"
            report.error(node.record.span, "a workflow cannot make a file", hint)
        if (
            isinstance(node, n.LlmStep | n.AgentStep | n.AskStep)
            and node.returns
            and holds_file(outputs.get(node.name.text, UNKNOWN))
        ):
            given = "an answer" if isinstance(node, n.AskStep) else "a reply"
            hint = "return text or a record without one; only an input or a tool gives a file"
            report.error(node.returns.span, f"{given} cannot hold a file", hint)
        for name in node.tools if isinstance(node, n.AgentStep) else ():
            _, tool = declared.all_tools.get(name.text, ("", None))
            if tool and any(map(holds_file, [tool.returns, *(p.type for p in tool.parameters)])):
                message = f"an agent cannot call {quote(name.text)}, which takes or returns a file"
                report.error(name.span, message, "call it in a `tool` step, and `attach` the file")


def attach_hint(found: Type, value: n.Expr) -> str | None:
    """What to write instead, if `attach` cannot take this."""
    inner = non_null(found)
    item = non_null(inner.item) if isinstance(inner, ListOf) else inner
    if item is FILE or is_void(item):
        return None
    if isinstance(value, n.Constant):
        return "a source cannot name a path: add `inputs { scan: file }` and `attach inputs.scan`"
    if holds_file(found):
        return "attach the field that is the file, or a list of files"
    return "give the input the type `file`, as in `inputs { scan: file }`; text goes in the prompt"


def _read_as_text(node: n.Node) -> Iterator[n.Expr]:
    if isinstance(node, n.Operation) and node.operator == "+":
        yield from node.operands
    elif isinstance(node, n.FunctionCall) and node.function == "join":
        yield from node.arguments[:1]
    elif isinstance(node, n.EmitText):
        yield node.value
    elif isinstance(node, n.EmitLlm):
        yield node.prompt
    elif isinstance(node, n.ModelStep):
        yield from filter(None, (node.prompt, node.system))
    elif isinstance(node, n.PersonStep):
        yield node.question
