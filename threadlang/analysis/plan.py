"""What a workflow can do over all its paths, as the document that `plan --json` prints."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from runtime_support import BUILT_IN, EMIT

from ..check import facts_of
from ..check.relations import spell
from ..execir import lower
from ..execir import nodes as x
from ..execir.lower_steps import checks_of, tools_named
from ..syntax import nodes as n
from ..syntax.walk import imported_workflows, statements_in
from .bounds import (
    CriticalPath,
    Measure,
    Stage,
    agent_tool_turns,
    direct_tool_calls,
    max_model_calls,
)
from .hashes import flow_hash, part_hash
from .reach import reached

FORMAT = "threadlang.plan/v1"

Effects = Literal["reads", "writes idempotent", "writes", "unknown"]
_RISK: list[Effects] = ["reads", "writes idempotent", "writes"]


class Input(Struct):
    type: str
    required: bool
    default: Any = UNSET
    description: str | UnsetType = UNSET


class Tool(Struct):
    effects: Effects
    steps: list[str]
    unapproved_steps: list[str]
    """Those that may change something through it when no approval has been granted."""


class Critical(Struct):
    model_calls: int
    stages: list[Stage]


class Plan(Struct):
    """A step of an imported workflow is named `Workflow.step`."""

    format: str
    workflow: str
    fingerprint: str
    digest: str
    inputs: dict[str, Input]
    output: str
    workflows: list[str]
    models: list[str]
    tools: dict[str, Tool]
    approvals: list[str]
    unapproved_writes: list[str]
    """The tools that write, or may for all that is known, without a granted approval."""
    max_model_calls: int
    max_tool_calls: int | None
    """None if an agent has tools, since one turn may call any number."""
    max_direct_tool_calls: int
    max_agent_tool_turns: int
    critical_path: Critical
    parts: dict[str, str]
    """A hash of each step and declaration, by which a later plan tells what has changed."""
    flows: dict[str, str]
    """For each workflow, a hash of what stands between its steps."""
    providers: list[str] | UnsetType = UNSET
    """Those that the declarations of `models` name, if any do."""
    questions: list[str] | UnsetType = UNSET
    """The `ask` steps, if there are any."""


def plan_of(program: n.Program) -> Plan:
    lowered = lower(program)
    workflows = [program, *imported_workflows(program)]
    possible, unapproved = reached(program, granting=True), reached(program, granting=False)
    effects = _effects(workflows)
    parts: dict[str, str] = {}
    models: set[str] = set()
    providers: set[str] = set()
    tools: dict[str, Tool] = {}
    approvals, questions = [], []
    for workflow in workflows:
        prefix = "" if workflow is program else f"{workflow.name}."
        prefix = prefix if workflow.has_thread else "imported "
        parts |= {
            f"declaration of model {prefix}{m.name.text}": part_hash(m) for m in workflow.models
        }
        parts |= {f"context value {prefix}{c.name.text}": part_hash(c) for c in workflow.context}
        parts |= {f"type {prefix}{r.name.text}": part_hash(r) for r in workflow.records}
        parts |= {f"type {prefix}{t.name.text}": part_hash(t) for t in workflow.types}
        parts |= {f"declaration of {prefix}{t.name.text}": part_hash(t) for t in workflow.tools}
        for own_name, step in _steps(workflow):
            name = prefix + own_name
            parts[f"step {name}"] = part_hash(step)
            if (workflow.name, own_name) not in possible:
                continue
            if isinstance(step, n.ModelStep | n.EmitLlm):
                for model in facts_of(workflow).models_of(step):
                    models.add(model if isinstance(model, str) else model.id)
                    if not isinstance(model, str) and model.provider:
                        providers.add(model.provider)
            if isinstance(step, n.ApproveStep):
                approvals.append(name)
            elif isinstance(step, n.AskStep):
                questions.append(name)
            for each in step.approve if isinstance(step, n.AgentStep) else ():
                approvals.append(
                    f"{'some' if each.condition else 'all'} calls of {each.tool.text} in {name}"
                )
            for used in dict.fromkeys(tools_named(step) if isinstance(step, n.Step) else ()):
                tool = tools.setdefault(used, Tool(effects.get(used, "unknown"), [], []))
                tool.steps.append(name)
                is_open = (workflow.name, own_name) in unapproved
                if tool.effects != "reads" and _may_run_unapproved(step, used, is_open):
                    tool.unapproved_steps.append(name)

    direct = Measure(direct_tool_calls).of(program).cost
    turns = Measure(agent_tool_turns).of(program).cost
    critical = CriticalPath(lowered.closure()).of(program)
    defaults = lowered.defaults or {}
    return Plan(
        format=FORMAT,
        workflow=program.name,
        fingerprint=lowered.fingerprint,
        digest=lowered.digest(),
        inputs={
            name: Input(
                _spell_input(given), given.required, defaults.get(name, UNSET), given.doc or UNSET
            )
            for name, given in lowered.inputs.items()
        },
        output=spell(lowered.output),
        workflows=sorted({workflow for workflow, _ in possible} - {program.name}),
        models=sorted(models),
        tools=dict(sorted(tools.items())),
        approvals=approvals,
        unapproved_writes=sorted(name for name, tool in tools.items() if tool.unapproved_steps),
        max_model_calls=max_model_calls(program),
        max_tool_calls=None if turns else direct,
        max_direct_tool_calls=direct,
        max_agent_tool_turns=turns,
        critical_path=Critical(critical.cost, [*critical.stages()]),
        parts=parts,
        flows={each.name: flow_hash(each.steps) for each in workflows if each.has_thread},
        providers=sorted(providers) or UNSET,
        questions=questions or UNSET,
    )


def _may_run_unapproved(step: n.Step | n.Emit, tool: str, is_open: bool) -> bool:
    """`is_open` says that a run can reach the step with no approval granted.

    A model chooses the arguments of an agent's tool, so only approving each call clears it.
    """
    if not (isinstance(step, n.AgentStep) and any(each.text == tool for each in step.tools)):
        return is_open
    is_cleared = any(each.tool.text == tool and not each.condition for each in step.approve)
    return not is_cleared or (is_open and any(each.tool.text == tool for each in checks_of(step)))


def _steps(workflow: n.Program) -> Iterator[tuple[str, n.Step | n.Emit]]:
    for statement in statements_in(workflow.steps):
        if isinstance(statement, n.Step):
            yield statement.name.text, statement
    if workflow.has_thread:
        yield EMIT, workflow.emit


def _effects(workflows: list[n.Program]) -> dict[str, Effects]:
    """A name is one tool in a whole run, so the worst that any workflow declares of it counts."""
    found: dict[str, Effects] = dict.fromkeys(BUILT_IN, "reads")
    for workflow in workflows:
        for name, tool in facts_of(workflow).tools.items():
            writes: Effects = "writes idempotent" if tool.idempotent else "writes"
            declared = writes if tool.writes else "reads"
            found[name] = max(found.get(name, declared), declared, key=_RISK.index)
    return found


def _spell_input(given: x.Input) -> str:
    limits = given.bounds._asdict().items() if given.bounds else ()
    return " ".join([spell(given.type), *(f"{word} {n}" for word, n in limits if n is not None)])
