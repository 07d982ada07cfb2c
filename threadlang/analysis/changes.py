"""What has changed between two plans, and what that means for runs under way."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from .plan import Plan
from .plan_text import describe_input, tool_calls


class Comparison(Struct):
    fingerprint: str
    """The old one."""
    changes: list[str]
    can_resume: bool
    """Whether stored runs of the old workflow can resume with the new."""
    same_call_order: bool
    """Whether the digest is the same too, as runs under way on Temporal need."""


def compare(old: Plan, new: Plan) -> Comparison:
    same = old.fingerprint == new.fingerprint
    changes = [] if same else [*_changes(old, new)]
    if not same and not changes:
        changes = ["the imports, a description, or the order of the declarations changed"]
    return Comparison(old.fingerprint, changes, same, same and old.digest == new.digest)


def describe_comparison(found: Comparison) -> str:
    lines = ["Changes:", *(f"  {change}" for change in found.changes or ["none"])]
    if not found.can_resume:
        lines.append("Stored runs cannot resume: the fingerprint has changed.")
    elif found.same_call_order:
        lines.append("Stored runs can resume: the fingerprint is the same.")
    else:
        lines.append(
            "Stored runs can resume: the fingerprint is the same. The digest has changed, "
            "so runs under way on Temporal need the old worker."
        )
    return "\n".join(lines)


def _changes(old: Plan, new: Plan) -> Iterator[str]:
    before, after = _facts(old), _facts(new)
    for subject in before:
        yield from _differences(subject, before[subject], after[subject])
    yield from (f"{name} added" for name in new.parts if name not in old.parts)
    for name, was in old.parts.items():
        if new.parts.get(name) != was:
            yield f"{name} {'changed' if name in new.parts else 'removed'}"
    for name, was in old.flows.items():
        if new.flows.get(name, was) != was:
            yield f"the conditions, loops, variables or order of {name} changed"
    figures = _figures(new)
    for subject, was in _figures(old).items():
        if was != figures[subject]:
            yield f"{subject}: {was} -> {figures[subject]}"


def _facts(plan: Plan) -> dict[str, dict[str, str]]:
    return {
        "input": {name: describe_input(given) for name, given in plan.inputs.items()},
        "model": dict.fromkeys(plan.models, ""),
        "provider": dict.fromkeys(plan.providers or (), ""),
        "tool": {name: tool.effects for name, tool in plan.tools.items()},
        "write without approval": {
            f"{name} in {step}": ""
            for name, tool in plan.tools.items()
            for step in tool.unapproved_steps
        },
    }


def _figures(plan: Plan) -> dict[str, str]:
    return {
        "name": plan.workflow,
        "output": plan.output,
        "model calls at most": f"{plan.max_model_calls:,}",
        "tool calls": tool_calls(plan),
        "model calls on the critical path": f"{plan.critical_path.model_calls:,}",
    }


def _differences(subject: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name, now in new.items():
        if name not in old:
            yield f"{subject} {name} added" + (f" ({now})" if now else "")
        elif old[name] != now:
            yield f"{subject} {name}: {old[name]} -> {now}"
    yield from (f"{subject} {name} removed" for name in old if name not in new)
