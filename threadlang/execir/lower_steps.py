"""Describing each step as the runtime object that performs it."""

import runtime_support as rt
from runtime_support.limits import DEFAULT_AGENT_ITERS

from ..check.facts import Facts
from ..syntax import nodes as n
from .nodes import Construct, Program


def definition(step: n.Step, facts: Facts, imports: dict[str, Program], certain: bool) -> Construct:
    name = step.name.text
    match step:
        case n.ToolStep():
            return Construct(rt.ToolStep, (name, facts.tools[step.tool.text]))
        case n.CallStep():
            called = imports[step.workflow.text]
            return Construct(rt.Call, (name, called), {"fingerprint": called.fingerprint})
        case n.ApproveStep():
            return Construct(rt.Approval, (name,), {"certain": True} if certain else {})
    settings: dict[str, object] = {"model": step.model}
    kind: type
    match step:
        case n.RouteStep():
            kind = rt.Route
            settings["arms"] = {arm.label.text: arm.target.text for arm in step.arms}
            settings["otherwise"] = step.otherwise and step.otherwise.text
        case n.LlmStep():
            kind = rt.LLM
            settings["expect"] = [_rule(rule, facts) for rule in step.expect] or None
        case _:
            kind = rt.Agent
            settings["tools"] = [tool.text for tool in step.tools] or None
            settings["max_iters"] = (
                None if step.max_iters == DEFAULT_AGENT_ITERS else step.max_iters
            )
    if not isinstance(step, n.RouteStep):
        settings["returns"] = step.returns and facts.steps[name]
        settings["retries"] = step.retries
    settings |= {each.name: each.value for each in step.settings}
    return Construct(
        kind, (name,), {key: item for key, item in settings.items() if item is not None}
    )


def tools_named(step: n.Step) -> list[str]:
    match step:
        case n.ToolStep():
            return [step.tool.text]
        case n.AgentStep():
            return [tool.text for tool in step.tools]
        case n.LlmStep():
            return [rule.tool.text for rule in step.expect if isinstance(rule, n.Check)]
    return []


def _rule(rule: n.Rule, facts: Facts) -> Construct:
    match rule:
        case n.OneOf(values):
            return Construct(rt.OneOf, [value.text for value in values])
        case n.Matches(pattern):
            return Construct(rt.Matches, (pattern,))
        case n.MaxChars(limit):
            return Construct(rt.MaxChars, (limit,))
        case n.NonEmpty():
            return Construct(rt.NonEmpty)
        case n.Check(tool):
            return Construct(rt.Check, (facts.tools[tool.text],))
