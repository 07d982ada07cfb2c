"""A plan, for a person to read."""

from msgspec import UNSET

from runtime_support import compact

from ..terminal import printable
from .bounds import Stage
from .plan import Input, Plan


def describe_plan(plan: Plan) -> str:
    critical = plan.critical_path
    sections = {
        "Inputs": [
            f"{name}: {describe_input(given)}"
            + (f"  // {given.description}" if given.description else "")
            for name, given in plan.inputs.items()
        ],
        "Output": [plan.output],
        "Calls": plan.workflows,
        "Models": plan.models,
        **({"Providers": plan.providers} if plan.providers else {}),
        "Tools": [
            f"{name} ({'undeclared, effects unknown' if t.effects == 'unknown' else t.effects})"
            for name, t in plan.tools.items()
        ],
        "Approvals": plan.approvals,
        **({"Questions": plan.questions} if plan.questions else {}),
        "Writes without approval": [
            f"{name} in {', '.join(tool.unapproved_steps)}"
            + (" (if it writes)" if tool.effects == "unknown" else "")
            for name, tool in plan.tools.items()
            if tool.unapproved_steps
        ],
        "Model calls": [f"at most {plan.max_model_calls:,}"],
        "Tool calls": [tool_calls(plan)],
        "Critical path": [
            f"at most {critical.model_calls:,} of the model calls, one after another",
            *map(_stage, critical.stages),
        ],
    }
    width = max(map(len, sections)) + 2
    lines = [f"{plan.workflow} ({plan.fingerprint[:12]})"]
    for title, rows in sections.items():
        for index, row in enumerate(rows or ["none"]):
            lines.append(f"  {'' if index else title:{width}}{printable(row, one_line=True)}")
    return "\n".join(lines)


def describe_input(given: Input) -> str:
    if given.default is not UNSET:
        return f"{given.type} = {compact(given.default)}"
    return given.type if given.required else f"{given.type}, optional"


def tool_calls(plan: Plan) -> str:
    direct = f"at most {plan.max_direct_tool_calls:,}"
    if plan.max_tool_calls is not None:
        return direct
    agents = f"any number in each of at most {plan.max_agent_tool_turns:,} agent turns"
    return f"{direct}, and {agents}" if plan.max_direct_tool_calls else agents


def _stage(stage: Stage) -> str:
    times = f", {stage.times:,} times" if stage.times > 1 else ""
    return f"-> {', '.join(stage.steps)}{' together' if stage.steps[1:] else ''}{times}"
