"""Describing each step and declared tool as the runtime object that performs it."""

from typing import assert_never

import runtime_support as rt
from runtime_support.limits import DEFAULT_AGENT_ITERS

from ..check.facts import DeclaredModel, Facts
from ..check.types import named_type_doc
from ..syntax import nodes as n
from .lower_values import ValueLowerer
from .naming import keyword_names, method_names
from .nodes import ApproveIf, Construct, Program


def definition_of(
    step: n.Step, facts: Facts, imports: dict[str, Program], certain: bool
) -> Construct:
    """`certain` says that every run reaches the step."""
    name = step.name.text
    match step:
        case n.ToolStep():
            return _construct(rt.ToolStep, name, facts.tools[step.tool.text])
        case n.CallStep():
            called = imports[step.workflow.text]
            return _construct(rt.Call, name, called, fingerprint=called.fingerprint)
        case n.ApproveStep():
            return _construct(rt.Approval, name, always_asked=certain or None)
        case n.AskStep():
            returns = step.returns and facts.steps[name]
            return _construct(rt.Ask, name, returns=returns, always_asked=certain or None)
        case n.RouteStep():
            arms = {arm.label.text: arm.target.text for arm in step.arms}
            means = {arm.label.text: arm.means for arm in step.arms if arm.means} or None
            otherwise = step.otherwise and step.otherwise.text
            return _model_step(rt.Route, step, facts, arms=arms, otherwise=otherwise, means=means)
        case n.LlmStep():
            return _model_step(rt.LLM, step, facts, **_reply_keywords(step, facts))
        case n.AgentStep():
            approve = [facts.tools.get(each.tool.text, each.tool.text) for each in step.approve]
            return _model_step(
                rt.Agent,
                step,
                facts,
                tools=[tool.text for tool in step.tools] or None,
                approve=approve or None,
                max_iters=None if step.max_iters == DEFAULT_AGENT_ITERS else step.max_iters,
                **_reply_keywords(step, facts),
            )
    assert_never(step)


def conditions_of(step: n.ModelStep, values: ValueLowerer) -> dict[str, ApproveIf]:
    return {
        each.tool.text: ApproveIf(
            {field.name: field.type for field in values.facts.tools[each.tool.text].parameters},
            values.value(each.condition),
        )
        for each in (step.approve if isinstance(step, n.AgentStep) else ())
        if each.condition
    }


def checks_of(step: n.Step) -> list[n.Check]:
    rules = step.expect if isinstance(step, n.LlmStep | n.AgentStep) else ()
    return [rule for rule in rules if isinstance(rule, n.Check)]


def tools_named(step: n.Step) -> list[str]:
    match step:
        case n.ToolStep():
            return [step.tool.text]
        case n.AgentStep():
            return [*(tool.text for tool in step.tools), *(c.tool.text for c in checks_of(step))]
        case n.LlmStep():
            return [check.tool.text for check in checks_of(step)]
        case n.RouteStep() | n.CallStep() | n.ApproveStep() | n.AskStep():
            return []
    assert_never(step)


def declared_tools(program: Program) -> dict[str, Construct]:
    methods = method_names(program.tools)
    return {
        name: _construct(
            rt.DeclaredTool,
            name,
            {parameter.name: parameter.type for parameter in tool.parameters},
            returns=tool.returns,
            doc=tool.doc or None,
            writes=tool.writes or None,
            idempotent=tool.idempotent or None,
            method=None if methods[name] == name else methods[name],
            keywords={old: new for old, new in keyword_names(tool).items() if old != new} or None,
        )
        for name, tool in program.tools.items()
    }


def models_in_order(facts: Facts) -> list[DeclaredModel]:
    chains = (model.in_turn()[::-1] for model in facts.models.values())
    return [*{each: None for chain in chains for each in chain if isinstance(each, DeclaredModel)}]


def declared_model(model: DeclaredModel) -> Construct:
    keywords = {"provider": model.provider, **dict(model.settings), "fallback": model.fallback}
    return _construct(rt.Model, model.name, model.id, **keywords)


def _construct(of: type, /, *args: object, **keywords: object) -> Construct:
    """A keyword that is None is left out."""
    return Construct(of, args, {key: item for key, item in keywords.items() if item is not None})


def _model_step(of: type, step: n.ModelStep, facts: Facts, **keywords: object) -> Construct:
    settings = {each.name: each.value for each in step.settings}
    keywords["has_history"] = True if step.history else None
    return _construct(of, step.name.text, model=facts.models_of(step)[0], **keywords, **settings)


def _reply_keywords(step: n.LlmStep | n.AgentStep, facts: Facts) -> dict[str, object]:
    output = facts.steps[step.name.text]
    rules = [_rule(rule, facts) for rule in step.expect if not isinstance(rule, n.OneOfList)]
    return {
        "expect": rules or None,
        "returns": step.returns and output,
        "description": named_type_doc(output) or None,
        "retries": step.retries,
    }


def _rule(rule: n.FixedRule, facts: Facts) -> Construct:
    match rule:
        case n.OneOf(values, means):
            labels = [value.text for value in values]
            meant = {label: text for label, text in zip(labels, means, strict=False) if text}
            return _construct(rt.OneOf, *labels, means=meant or None)
        case n.Matches(pattern):
            return _construct(rt.Matches, pattern)
        case n.MaxChars(limit):
            return _construct(rt.MaxChars, limit)
        case n.NonEmpty():
            return _construct(rt.NonEmpty)
        case n.Check(tool):
            return _construct(rt.Check, facts.tools[tool.text])
    assert_never(rule)
