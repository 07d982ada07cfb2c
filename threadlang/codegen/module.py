"""The view of a whole module."""

import keyword
import re
from collections.abc import Mapping

import runtime_support as rt
from runtime_support import EMIT, PROTOCOL

from ..check import types as t
from ..check.facts import DeclaredModel, ToolSignature
from ..check.relations import records_in
from ..execir import nodes as x
from ..execir.lower_steps import declared_model, declared_tools
from ..execir.naming import identifier, keyword_names, method_names
from ..execir.records import attributes_of, description, docstring
from ..execir.values import STEP
from . import literals, views
from .files import HEADER, Location, source_name
from .literals import literal
from .names import Names
from .statements import write_functions
from .steps import Functions
from .views import Line

_STANDARD_LIBRARY = {
    "collections.abc": ["AsyncGenerator", "Awaitable"],
    "dataclasses": ["dataclass", "field"],
    "typing": [
        "TYPE_CHECKING",
        "Annotated",
        "Literal",
        "Never",
        "NotRequired",
        "Protocol",
        "TypedDict",
        "Unpack",
    ],
}
_GENERIC = (rt.Ask, rt.LLM, rt.Route, rt.Agent, rt.ToolStep)


def module_view(program: x.Program, imports: Mapping[str, Location]) -> views.Module:
    names = Names(program, imports)
    functions = write_functions(names)
    source = source_name(program.workflow, program.file_name)
    tool_methods = _tool_methods(names)
    view = views.Module(
        header=HEADER,
        source=source,
        source_literal=literal(source),
        name=literal(program.workflow)[1:-1],
        has_thread=program.has_thread,
        protocol=PROTOCOL,
        fingerprint=program.fingerprint,
        digest=program.digest(),
        constants=[Line(literals.text([v]), names.context[k]) for k, v in program.context.items()],
        types=_types(names),
        typed_dicts=[
            _typed_dict(names, "Inputs", program.inputs),
            _typed_dict(names, "StepOutputs", _step_outputs(program, functions)),
        ],
        tool_methods=tool_methods,
        models=[Line(_code(names, declared_model(k)), v) for k, v in names.models.items()],
        tools=[Line(_code(names, v), names.tools[k]) for k, v in declared_tools(program).items()],
        steps=[_definition(names, name) for name in program.steps],
        functions=[*filter(None, map(functions.steps.get, program.steps)), *functions.others],
        output=names.annotation(program.output),
        workflow_arguments=_workflow_arguments(names),
        client_parameter=_client_parameter(names),
        tools_parameter="Tools | rt.ToolRegistry | list[object]"
        if tool_methods
        else "object = None",
        # These come last, when all that needs them has been written.
        aliases=[*names.aliases.values()],
        siblings=sorted(names.siblings.values(), key=lambda each: (each.package, each.module)),
        imports=[],
    )
    used = names.used | ({"AsyncGenerator", "TypedDict", "Unpack"} if program.has_thread else set())
    used |= {"TYPE_CHECKING"} if view.siblings else set()
    for module, members in _STANDARD_LIBRARY.items():
        if wanted := [member for member in members if member in used]:
            view.imports.append((module, wanted))
    return view


def _code(names: Names, value: object) -> str:
    """A `Construct`, or one of its arguments."""
    if isinstance(value, x.Construct):
        if value.of is rt.Matches:
            return f"rt.Matches({literals.pattern(str(value.args[0]))})"
        return f"rt.{value.of.__name__}{_arguments(names, value)}"
    if isinstance(value, list):
        return f"[{', '.join(_code(names, item) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {_code(names, v)}' for k, v in value.items())}}}"
    if isinstance(value, ToolSignature):
        return names.tools[value.name]
    if isinstance(value, DeclaredModel):
        return names.models[value]
    if isinstance(value, x.Program):
        return f"{names.sibling(value.workflow)}.WORKFLOW"
    if isinstance(value, str):
        return literals.text([value])
    return names.declared(value) if isinstance(value, t.Type) else literal(value)


def _arguments(names: Names, construct: x.Construct) -> str:
    keywords = [f"{key}={_code(names, item)}" for key, item in construct.keywords.items()]
    return f"({', '.join([*(_code(names, item) for item in construct.args), *keywords])})"


def _definition(names: Names, name: str) -> Line:
    step = names.program.steps[name]
    of = step.definition.of
    subscript = f"[{names.annotation(step.output)}]" if of in _GENERIC else ""
    return Line(
        f"rt.{of.__name__}{subscript}{_arguments(names, step.definition)}", names.steps[name]
    )


def _types(names: Names) -> list[views.Record | Line]:
    """The records and named types, each after those that it uses."""
    program = names.program
    waiting = [*program.aliases]
    written: list[views.Record | Line] = []
    own = {*program.records}
    for record in (None, *program.records):
        if record:
            written.append(_record(names, record))
            own.remove(record)
        ready = [each for each in waiting if own.isdisjoint(records_in(each))]
        written += [Line(names.spelt_out(each), names.annotation(each)) for each in ready]
        waiting = [each for each in waiting if not own.isdisjoint(records_in(each))]
    return written


def _record(names: Names, record: t.Record) -> views.Record:
    names.use("dataclass")
    fields = []
    if names.annotation(record) != record.name:
        fields.append(f"__record_name__ = {literal(record.name)}")
    if text := description(record):
        fields += [f"__description__ = ({literals.text([text])})", *[""] * bool(record.fields)]
    for each in attributes_of(record):
        default = " = None" * each.defaults_to_none
        if each.metadata:
            items = (f'"{key}": {literals.text([fact])}' for key, fact in each.metadata.items())
            arguments = f"{'default=None, ' * each.defaults_to_none}metadata={{{', '.join(items)}}}"
            default = f" = {names.use('field')}({arguments})"
        fields.append(f"{each.name}: {names.declared(each.field.type, each.field.bounds)}{default}")
    return views.Record(names.annotation(record), literals.docstring(docstring(record)), fields)


def _step_outputs(program: x.Program, functions: Functions) -> dict[str, x.Input]:
    loops = [node for node in x.walk(program.body) if isinstance(node, x.Loop) and node.parallel]
    hidden = {step.bind for step in x.steps_in(loops)} | {STEP + EMIT}
    return {
        name: x.Input(step.output, STEP + name in (functions.always_run or ()))
        for name, step in program.steps.items()
        if STEP + name not in hidden
    }


def _typed_dict(names: Names, name: str, items: Mapping[str, x.Input]) -> views.TypedDict:
    hints = {}
    in_hints = {"Annotated"} if any(item.doc for item in items.values()) else set()
    for key, item in items.items():
        hint = (
            names.declared(item.type, item.bounds)
            if name == "Inputs"
            else names.annotation(item.type)
        )
        in_hints.update(re.split(r"[][., ]", hint), () if item.required else ["NotRequired"])
        if item.doc:
            opening = f"{names.use('Annotated')}["
            is_marked = hint.startswith(opening) and hint.endswith(")]")
            inner = hint.removeprefix(opening)[:-1] if is_marked else hint
            hint = f"{opening}{inner}, {literals.text([item.doc])}]"
        hints[key] = hint if item.required else f"{names.use('NotRequired')}[{hint}]"
    as_class = all(
        key == identifier(key) and not keyword.iskeyword(key) and key not in in_hints
        for key in hints
    )
    pairs = [(key if as_class else literal(key), hint) for key, hint in hints.items()]
    return views.TypedDict(name, pairs, as_class)


def _tool_methods(names: Names) -> list[views.Function]:
    methods: dict[str, views.Function] = {}
    for program in names.program.called().values():
        for name, method in method_names(program.tools).items():
            tool = program.tools[name]
            keywords = keyword_names(tool)
            parameters = [
                f"{keywords[p.name]}: {names.annotation(p.type)}" for p in tool.parameters
            ]
            result = names.annotation(tool.returns)
            returns = f"{result} | {names.use('Awaitable')}[{result}]"
            doc = literals.docstring(tool.doc)
            methods.setdefault(method, views.Function(method, parameters, returns, [], doc))
            names.use("Protocol")
    return [*methods.values()]


def _client_parameter(names: Names) -> str:
    called = names.program.called().values()
    made = [step.definition for program in called for step in program.steps.values()]
    kinds = {rt.Agent if "has_history" in each.keywords else each.of for each in made}
    completes = kinds & {rt.LLM, rt.Route, rt.EmitLLM}
    if rt.Agent in kinds:
        return f"rt.{'FullClient' if completes else 'AgentLLMClient'} | rt.Clients"
    return "rt.LLMClient | rt.Clients" if completes else "object = None"


def _workflow_arguments(names: Names) -> list[str]:
    program = names.program
    context = ", ".join(f"{literal(name)}: {constant}" for name, constant in names.context.items())
    keywords = {
        "fingerprint": "FINGERPRINT",
        "digest": "DIGEST",
        "inputs": "Inputs",
        "defaults": program.defaults is not None and _code(names, program.defaults),
        "output": program.output is not t.Scalar.STRING and names.annotation(program.output),
        "context": context and f"{{{context}}}",
        "steps": names.steps and f"[{', '.join(names.steps.values())}]",
        "tools": names.tools and f"[{', '.join(names.tools.values())}]",
        "models": program.named_models and _code(names, [*program.named_models]),
    }
    return [literal(program.workflow), "flow", *(f"{k}={v}" for k, v in keywords.items() if v)]
