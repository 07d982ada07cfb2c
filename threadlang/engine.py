"""Running a program on the interpreter, with the runtime that generated modules use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict, Unpack, assert_never

import runtime_support as rt

from .check import types
from .check.facts import DeclaredModel, ToolSignature
from .execir import nodes as x
from .execir.interp import Interpreter, Perform
from .execir.lower import lower
from .execir.lower_steps import declared_model, declared_tools
from .execir.records import RecordClasses
from .identity_cache import IdentityCache
from .syntax.nodes import NO_THREAD, Program
from .workflow_ir import WorkflowIR, canonical_ir_bytes, compile_program, program_from_ir

if TYPE_CHECKING:
    from runtime_support.store import RunStore

AnyWorkflow = rt.Workflow[Any, Any, dict[str, Any]]
RuntimeResult = rt.Result

_workflows = IdentityCache[AnyWorkflow]()


def workflow_of(program: Program) -> AnyWorkflow:
    """The program, ready to run like the `WORKFLOW` of its generated module."""
    if (workflow := _workflows.get(program)) is None:
        if not program.has_thread:
            raise rt.SetupError(f"this source {NO_THREAD}")
        classes = RecordClasses()
        built: dict[str, AnyWorkflow] = {}
        for name, lowered in lower(program).closure().items():
            built[name] = _build(lowered, classes, built)
        workflow = built[program.name]
        workflow.source = program.source.text if program.source else None
        workflow.definition = canonical_ir_bytes(compile_program(program))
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


def _build(
    program: x.Program, classes: RecordClasses, built: dict[str, AnyWorkflow]
) -> AnyWorkflow:
    """`built` has the workflows that it imports."""

    def make(value: Any) -> Any:
        if isinstance(value, x.Construct):
            return value.of(*map(make, value.args), **make(value.keywords))
        if isinstance(value, list):
            return [*map(make, value)]
        if isinstance(value, dict):
            return {key: make(item) for key, item in value.items()}
        if isinstance(value, ToolSignature):
            return tools[value.name]
        if isinstance(value, DeclaredModel):
            return models[value]
        if isinstance(value, x.Program):
            return built[value.workflow]
        return classes.annotation(value) if isinstance(value, types.Type) else value

    def performer(node: x.Invoke) -> Perform:
        return _performer(node, steps[x.step_name(node.bind)])

    def hint(given: x.Input) -> Any:
        bounded = classes.annotation(given.type, given.bounds)
        described = Annotated[bounded, given.doc] if given.doc else bounded
        return described if given.required else NotRequired[described]

    models: dict[DeclaredModel, rt.Model] = {}
    for model in program.models:
        models[model] = make(declared_model(model))
    tools = make(declared_tools(program))
    steps = {name: make(step.definition) for name, step in program.steps.items()}
    hints = {name: hint(given) for name, given in program.inputs.items()}
    return rt.Workflow(
        program.workflow,
        Interpreter(performer, classes).flow(program),
        fingerprint=program.fingerprint,
        digest=program.digest(),
        inputs=TypedDict("Inputs", hints),  # type: ignore[operator]
        defaults=program.defaults,
        output=make(program.output),
        context=program.context,
        steps=[*steps.values()],
        tools=[*tools.values()],
        models=make([*program.named_models]),
    )


def _performer(node: x.Invoke, step: Any) -> Perform:
    """The call that the step's function makes in a generated module."""
    match node:
        case x.InvokeTool() | x.InvokeWorkflow():
            return lambda ctx, args: ctx.step(step, args)
        case x.Approve():
            return lambda ctx, args: ctx.step(
                step.with_default(args.get(x.DEFAULT)), args["question"]
            )
        case x.InvokeModel(step=rt.EMIT):
            return lambda ctx, args: ctx.emit_llm(step, args["prompt"])
        case x.InvokeModel():
            if node.approve_if or node.args.keys() - {"prompt", "system"}:
                return partial(_perform_adapted, step)
            return lambda ctx, args: ctx.step(step, args["prompt"], args.get("system"))
    assert_never(node)


async def _perform_adapted(step: Any, ctx: rt.Run, args: dict[str, Any]) -> Any:
    """Perform a model step that is given more than its texts."""
    args, checks = x.split_checks(args)
    with ctx.in_step(step):
        step = step.attach(*args[x.ATTACH]) if x.ATTACH in args else step
        step = step.with_history(args[x.HISTORY]) if x.HISTORY in args else step
        step = step.one_of(args[x.ONE_OF]) if x.ONE_OF in args else step
    for tool, condition in args.get(x.APPROVE_IF, {}).items():
        step = step.approve_if(tool, condition)
    for tool, arguments in checks.items():
        step = step.checking(tool, arguments)
    return await ctx.step(step, args["prompt"], args.get("system"))
