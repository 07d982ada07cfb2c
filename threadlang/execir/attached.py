"""Which inputs' files each step is given, so that a run can check them before its first call.

An input is named by a path such as `order.scan`, or `pages[]` for the item of a loop. A file that
gets to a step in any other way is checked when the step is reached.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from ..check import facts_of
from ..check.facts import Facts
from ..check.relations import non_null
from ..check.types import FILE, holds_file
from ..syntax import nodes as n
from ..syntax.walk import imported_workflows, nodes_in, statements_in
from .lower_values import field_type


def file_keywords(
    program: n.Program, facts: Facts, certain: Collection[str]
) -> dict[str, dict[str, object]]:
    """By step, the keyword that tells the runtime. `certain` are the steps that every run takes."""
    if not any(map(holds_file, facts.inputs.values())):
        return {}
    statements = [*statements_in(program.steps)]
    bindings = Counter(each.name.text for each in statements if isinstance(each, n.Let))
    bindings.update(
        {each.variable.text for each in nodes_in(program.steps) if isinstance(each, n.For)}
    )
    variables: dict[str, list[str]] = {}

    def paths(value: n.Expr) -> Iterator[str]:
        if isinstance(value, n.InputRef):
            yield value.name
        elif isinstance(value, n.Variable) and bindings[value.name] == 1:
            yield from variables.get(value.name, ())
        elif isinstance(value, n.FieldAccess):
            fields = [field.text for field in value.fields]
            yield from (".".join([path, *fields]) for path in paths(value.value))
        elif isinstance(value, n.ListExpr):
            yield from (path for item in value.items for path in paths(item))
        elif isinstance(value, n.Operation) and value.operator == "??":
            yield from paths(value.operands[0])

    def of_files(value: n.Expr) -> list[str]:
        return [*dict.fromkeys(paths(value))] if holds_file(facts.type_of(value)) else []

    chooses = _chooses_by_file(program, facts)
    found: dict[str, dict[str, object]] = {}
    for each in statements:
        inner = each.value if isinstance(each, n.Let) else each
        if isinstance(inner, n.For):
            variables[inner.variable.text] = [f"{path}[]" for path in of_files(inner.items)]
        elif isinstance(each, n.Let) and not isinstance(each.value, n.For):
            variables[each.name.text] = of_files(each.value)
        elif not isinstance(each, n.Step) or (chooses and each.name.text not in certain):
            continue
        elif isinstance(each, n.ModelStep):
            if attached := [path for value in each.attach for path in of_files(value)]:
                found[each.name.text] = {"attaches": attached}
        elif isinstance(each, n.CallStep):
            given = {one.name.text: at for one in each.arguments if (at := of_files(one.value))}
            if given:
                found[each.name.text] = {"files": given}
    return found


def _chooses_by_file(program: n.Program, facts: Facts) -> bool:
    """Whether the workflow may look at a file and then take a way that does not attach it."""
    branches = looks = False
    for node in nodes_in(program.steps):
        branches |= isinstance(node, n.If | n.While | n.RouteStep)
        looks |= isinstance(node, n.ToolStep) and _gives_tool_a_file(node, facts)
        looks |= bool(_field_of_file(node, facts))
    return branches and looks


def reads_file_names(program: n.Program) -> bool:
    """Whether a result can show what a file is called, as it can if a tool is given one."""
    return holds_file(facts_of(program).output) or any(
        _gives_tool_a_file(node, facts_of(each)) or _field_of_file(node, facts_of(each)) == "name"
        for each in (program, *imported_workflows(program))
        for node in nodes_in(each.steps, each.emit)
    )


def _gives_tool_a_file(node: n.Node, facts: Facts) -> bool:
    arguments = node.arguments if isinstance(node, n.ToolStep | n.Check) else ()
    return any(holds_file(facts.type_of(each.value)) for each in arguments)


def _field_of_file(node: n.Node, facts: Facts) -> str | None:
    """The field of a file that an expression reads, if it reads one."""
    if not isinstance(node, n.FieldAccess):
        return None
    owner = facts.type_of(node.value)
    for field in node.fields[:-1]:
        narrowed = facts.node_types.get(id(field))
        owner = narrowed or field_type(owner, field.text)
    return node.fields[-1].text if non_null(owner) is FILE else None
