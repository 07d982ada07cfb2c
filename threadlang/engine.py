"""Running a program on the interpreter, with the runtime that generated modules use."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, Unpack

import runtime_support as rt
from runtime_support.trace import EMIT

from .check import types
from .check.facts import ToolSignature
from .execir import Interp, lower
from .execir import nodes as x
from .execir.declarations import declared_tools
from .identity_cache import IdentityCache
from .records import RecordClasses
from .syntax.nodes import Program
from .workflow_ir import WorkflowIR, canonical_ir_bytes, compile_program, program_from_ir

if TYPE_CHECKING:
    from runtime_support.store import RunStore

AnyWorkflow = rt.Workflow[Any, Any, dict[str, Any]]
RuntimeResult = rt.Result

_workflows = IdentityCache[AnyWorkflow]()


def workflow_of(program: Program) -> AnyWorkflow:
    """The program, ready to run like the `WORKFLOW` of its generated module."""
    if (workflow := _workflows.get(program)) is None:
        definition = canonical_ir_bytes(compile_program(program))
        workflow = _build(lower(program))
        workflow.source = program.source.text if program.source else None
        workflow.definition = definition
        _workflows.put(program, workflow)
    return workflow


def run_program(
    program: Program,
    inputs: Mapping[str, object],
    llm_client: object = None,
    tools: object = None,
    **options: Unpack[rt.Options],
) -> rt.Result[Any, dict[str, Any]]:
    return workflow_of(program).run(inputs, llm_client, tools, options)


async def arun_program(
    program: Program,
    inputs: Mapping[str, object],
    llm_client: object = None,
    tools: object = None,
    **options: Unpack[rt.Options],
) -> rt.Result[Any, dict[str, Any]]:
    return await workflow_of(program).arun(inputs, llm_client, tools, options)


def run_ir(
    workflow: WorkflowIR,
    inputs: Mapping[str, object],
    llm_client: object = None,
    tools: object = None,
    **options: Unpack[rt.Options],
) -> rt.Result[Any, dict[str, Any]]:
    return run_program(program_from_ir(workflow), inputs, llm_client, tools, **options)


@dataclass(frozen=True)
class DurableRun:
    run_id: str
    result: rt.Result[Any, dict[str, Any]]


def run_durable(
    program: Program,
    inputs: Mapping[str, object],
    store: RunStore,
    *,
    llm_client: object = None,
    tools: object = None,
    **options: Any,
) -> DurableRun:
    """`run_program` with a store. `options` are its other keywords, such as `run_id`."""
    result = run_program(program, inputs, llm_client, tools, store=store, **options)
    assert result.run_id is not None
    return DurableRun(result.run_id, result)


class _StepInvoker:
    """Hands each leaf to the runtime, with the definition of its step."""

    def __init__(self, steps: Mapping[str, Any]) -> None:
        self._steps = steps

    def invoke_agent(self, ctx: rt.Run, step: str, _: str, args: Any) -> Awaitable[Any]:
        definition = self._steps[step]
        if type(definition) is rt.LLM:
            return ctx.llm(definition, args["prompt"], system=args.get("system"))
        if step == EMIT:
            return ctx.emit_llm(definition, args["prompt"])
        return ctx.step(definition, args["prompt"], args.get("system"))

    def invoke_tool(self, ctx: rt.Run, step: str, _: str, args: Any) -> Awaitable[Any]:
        return ctx.step(self._steps[step], args)

    invoke_workflow = invoke_tool

    def approve(self, ctx: rt.Run, step: str, _: str, args: Any) -> Awaitable[Any]:
        return ctx.approve(self._steps[step], args["question"])


def _build(root: x.Program) -> AnyWorkflow:
    classes = RecordClasses()
    built: dict[str, AnyWorkflow] = {}
    for name, program in root.closure().items():
        built[name] = _build_one(program, classes, built)
    return built[root.workflow]


def _build_one(
    program: x.Program, classes: RecordClasses, imported: Mapping[str, AnyWorkflow]
) -> AnyWorkflow:
    def make(value: Any) -> Any:
        if isinstance(value, x.Construct):
            return value.of(*map(make, value.args), **make(value.keywords))
        if isinstance(value, list):
            return [*map(make, value)]
        if isinstance(value, dict):
            return {key: make(item) for key, item in value.items()}
        if isinstance(value, ToolSignature):
            return tools[value.name]
        if isinstance(value, x.Program):
            return imported[value.workflow]
        return classes.annotation(value) if isinstance(value, types.Type) else value

    tools = make(declared_tools(program))
    steps = {name: make(step.definition) for name, step in program.steps.items()}
    hints = {
        name: make(given.type) if given.required else NotRequired[make(given.type)]
        for name, given in program.inputs.items()
    }
    return rt.Workflow(
        program.workflow,
        Interp(_StepInvoker(steps), classes=classes).flow(program),
        fingerprint=program.fingerprint,
        digest=program.digest(),
        inputs=TypedDict("Inputs", hints),  # type: ignore[operator]
        defaults=program.defaults,
        output=make(program.output),
        context=program.context,
        steps=[*steps.values()],
        tools=[*tools.values()],
    )
