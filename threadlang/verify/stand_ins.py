"""The client, tools, answerer and checkpoints that play a scenario. None does any I/O."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import runtime_support as rt
from runtime_support import CURRENT_CALL, ToolRequest, sample_json

from ..execir import nodes as x
from .approvals import varied
from .explorer import MAX_MOVES, UNLISTED_TOOL
from .scenario import Scenario, StepTable

_MAX_CALLS = 100 * MAX_MOVES
"""Only an edited module gets this far, and it may never stop by itself."""
_ON_PURPOSE = "the stand-in failed on purpose"
_ANYTHING = {"type": "object", "properties": {}}


class StandIns(rt.ModelClient):
    """All that is outside one attempt at a run.

    With `wrong_first`, a step gives as many wrong replies as it may. The step at the site `failing`
    fails, by its contract if it can.
    """

    dry_run = True
    file_limits = rt.FileLimits()

    def __init__(
        self,
        table: StepTable,
        scenario: Scenario,
        *,
        wrong_first: bool = False,
        failing: str | None = None,
    ) -> None:
        self._table, self._scenario = table, scenario
        self._wrong_first, self._failing = wrong_first, failing
        self._calls = 0
        self.requests: dict[str, list[rt.ModelRequest]] = {}
        """By site."""

    def tools(self) -> rt.ToolRegistry:
        registry = rt.ToolRegistry()
        for name in self._table.workflow.tools:
            spec = rt.ToolSpec(name, "", _ANYTHING, side_effects=False)
            registry.register(rt.FunctionTool(spec, self._tool))
        return registry

    async def arespond(self, request: rt.ModelRequest) -> rt.AgentTurn:
        return self.respond(request)

    def respond(self, request: rt.ModelRequest) -> rt.AgentTurn:
        site = request.site
        earlier = self.requests.setdefault(site, [])
        attempt = len(earlier)
        earlier.append(request)
        self._count(site)
        if self._scenario.failure(site) == "model":
            raise rt.LLMError(_ON_PURPOSE)
        answers, failing = self._table.at(site), self._fails(site)
        step = answers.step
        if isinstance(step, rt.Agent):
            turns = step.max_iters - 1 if self._wrong_first else min(1, step.max_iters - 1)
            if attempt < turns or (failing and not step.contract):
                return rt.AgentTurn("", _tool_calls(request, self._conditions(step, site)))
            attempt -= turns
        answer, wrong = answers.given(self._scenario, site, request.options), answers.rejected()
        has_else = isinstance(step, rt.Route) and step.otherwise
        if failing and (
            has_else or (wrong is None and not (step.contract and step.contract.checks))
        ):
            raise rt.LLMError(_ON_PURPOSE)
        misses = answer is None or failing or (self._wrong_first and attempt < step.retries)
        if misses and wrong is not None and not (has_else and answer and attempt):
            return rt.AgentTurn(wrong)
        return rt.AgentTurn(answer.reply if answer else "")

    def _conditions(self, step: rt.Agent[Any], site: str) -> Mapping[str, x.ApproveIf]:
        if not step.approve:
            return {}
        body = self._table.program.called()[self._table.place(site)[0]].body
        models = (node for node in x.walk(body) if isinstance(node, x.InvokeModel))
        return next(node.approve_if for node in models if node.step == step.name)

    def _tool(self, _arguments: Mapping[str, Any]) -> object:
        request = CURRENT_CALL.get()[1]
        self._count(request.site)
        answers, failing = self._table.at(request.site), self._fails(request.site)
        if request.for_model:
            declared = self._table.workflow.tools[request.tool]
            return sample_json(declared.returns.schema) if declared else f"<{request.tool}>"
        if isinstance(answers.step, rt.ModelStep):
            early = len(self.requests[request.site]) <= answers.step.retries
            return "<a fault>" if failing or (self._wrong_first and early) else ""
        return self._output(request)

    def answerer(self, request: rt.Question) -> object:
        self._count(request.site)
        return not self._wrong_first if request.tool else self._output(request)

    def _output(self, request: ToolRequest | rt.Question) -> object:
        if self._fails(request.site):
            raise RuntimeError(_ON_PURPOSE)
        answer = self._table.at(request.site).given(self._scenario, request.site)
        return answer and answer.output

    def _fails(self, site: str) -> bool:
        return site == self._failing or self._scenario.failure(site) is not None

    def _count(self, site: str) -> None:
        if site == self._scenario.cut:
            raise RuntimeError("the stand-in ended a long run")
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise SystemExit(f"it made more than {_MAX_CALLS:,} calls")


def _tool_calls(
    request: rt.ModelRequest, conditions: Mapping[str, x.ApproveIf]
) -> list[rt.ToolCall]:
    """A call of each tool that the agent has, more for an `approve if`, and one that it lacks."""
    calls: list[tuple[str, Any]] = [
        (tool.name, sample_json(tool.parameters)) for tool in request.tools
    ]
    calls += [
        (name, other)
        for name, arguments in calls
        if name in conditions
        for other in varied(conditions[name], arguments)
    ]
    return [*(rt.ToolCall("", *call) for call in calls), rt.ToolCall("", UNLISTED_TOOL)]


def describe_request(request: rt.ModelRequest) -> dict[str, Any]:
    return {name: value for name, value in asdict(request).items() if value not in (None, ())}


class Checkpoints(rt.LogJournal):
    """A store's journal with no store. Only the outputs of steps last from attempt to attempt."""

    def checkpoint(self, site: str, output: object) -> None:
        self.history.outputs[site] = output

    def record(self, event: object, order: object) -> None:
        """A run's trace is compared, so its log is not needed."""

    async def commit(self) -> None:
        self.items.clear()
