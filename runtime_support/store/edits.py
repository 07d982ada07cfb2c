"""Whether a stored run can go on under an edited definition of its workflow.

The new flow is tried with the run's stored outputs. Each step works out what it would ask, and
stops short of the call. That must be what the run did ask, and the stored output must still fit.
The trial must also come to every step that the run has finished, or that may have written.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..contracts.rules import is_retry
from ..contracts.schemas import as_stored_by_1_0
from ..contracts.shapes import Mismatch
from ..core import events as e
from ..core.agent import Agent
from ..core.calls import ModelRequest, Question
from ..core.config import Config
from ..core.event_parsing import parse_event
from ..core.executor import Executor, LocalExecutor, Work
from ..core.model_steps import EmitLLM, ModelStep, Route
from ..core.run import Run
from ..core.site import MESSAGES_OF, Site
from ..core.steps import AnyStep, Given, Step
from ..core.workflow import AnyWorkflow, Call
from ..errors import Suspended, WorkflowError
from ..tools.calls import ToolRequest, ToolResult, ToolSpec
from . import log, records
from .history import History

T = TypeVar("T")

Setups = dict[str, dict[str, Any]]
"""By a step's path, what goes into its requests and not into a trace."""

_QUESTIONS = (e.Attached, e.Continued, e.ModelCalled, e.AgentStarted, e.ApprovalRequested)
"""The events that tell what a step asks."""
_NOT_ASKED = ("step", "site", "model", "replayed", "attempt", "max_iters")
_WORDS = {"system": "system text", "specs": "tools", "approve": "approvals", "schema": "type"}


def setups_of(workflow: AnyWorkflow) -> Setups:
    return dict(_setups(workflow, ""))


def _setups(workflow: AnyWorkflow, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, step in workflow.steps.items():
        if isinstance(step, Call):
            yield from _setups(step.workflow, f"{path}{name}/")
        elif isinstance(step, ModelStep):
            first, *fallbacks = [
                {"model": [model.provider, model.id], **model.settings, **step.settings}
                | {"timeout": None}
                for model in step.models(Config())
            ]
            tools = [workflow.tools[tool] for tool in step.tools if step.kind == "agent"]
            specs = [[each.spec.description, each.spec.parameters] for each in tools if each]
            if isinstance(step, Agent) and step.approve:
                first["approve"] = sorted(step.approve)
            yield path + name, first | {"specs": specs, "fallback": fallbacks}


class StoredRun(NamedTuple):
    row: records.Row
    history: History
    setups: Setups | None
    """Those of its definition, which 1.0 did not store."""


def read_run(db: Connection, run_id: str) -> StoredRun | None:
    if row := records.find(db, run_id):
        history = History.load(db, row["number"])
        return StoredRun(row, history, records.load_setups(db, row["fingerprint"]))
    return None


def is_edited(row: records.Row, workflow: AnyWorkflow) -> bool:
    """Whether a run is of this workflow, under another definition."""
    if row["program_name"] != workflow.name:
        return False
    if row["fingerprint"] is None:  # Early stores of the original know only the source.
        source = workflow.source
        return source is not None and row["program_sha256"] not in (None, log.sha256(source))
    return bool(row["fingerprint"] != workflow.fingerprint)


async def first_difference(
    workflow: AnyWorkflow,
    inputs: Mapping[str, object],
    run: StoredRun,
    linked: Callable[[Any], Any],
    checker: LocalExecutor | None = None,
) -> str | None:
    """What keeps a run from going on under this workflow, if anything does.

    `linked` puts files back into stored JSON, and `checker` calls the tools of new `check` rules.
    """
    trial = _Trial(run.history, run.setups, _as_stored(setups_of(workflow)), linked, checker)
    ends_with = []
    with suppress(WorkflowError):  # The real run will stop or fail there too.
        output = await workflow.flow(_Run(trial, []), inputs)
        ends_with.append(_as_stored(workflow.output.plain(output)))
    if trial.differences:
        return trial.differences[0]
    for site in trial.unreached:
        return f"step '{site}' has run, but the new definition does not come straight to it"
    if run.row["status"] == "completed" and ends_with != [log.unpack(run.row["output"])]:
        return "it has completed, with an output that the new definition does not give"
    return None


def _unfinished(site: str) -> Suspended:
    """Ends one branch of the trial, as a question does, and lets the others go on."""
    return Suspended({site: ""})


def _as_stored(value: object) -> Any:
    return log.unpack(log.pack(value))


def _question(event: e.Event) -> Any:
    data = event.render().data
    return _as_stored({key: value for key, value in data.items() if key not in _NOT_ASKED})


class _Stop(BaseException):
    """Ends a step at its first call. Nothing in a step catches it, and so nothing falls back."""

    def __init__(self, request: object) -> None:
        self.request = request


class _Trial(Executor):
    """What the run did, and an executor that calls nothing but effect-free checks."""

    def __init__(
        self,
        history: History,
        old_setups: Setups | None,
        new_setups: Setups,
        linked: Callable[[Any], Any],
        checker: LocalExecutor | None,
    ) -> None:
        super().__init__(Config())
        self.history, self.linked, self._checker = history, linked, checker
        self._old_setups, self._new_setups = old_setups, new_setups
        self.differences: list[str] = []
        self.checking = False
        self._asked: dict[str, dict[type, e.Event]] = {}
        self._tool_calls: dict[str, list[e.ToolCalled]] = {}
        self._fell_back: set[str] = set()
        failed = []
        for event in history.events:
            asked = self._asked.setdefault(event.site, {})
            if isinstance(event, _QUESTIONS) and not _is_retry(event, asked.get(e.ModelCalled)):
                asked[type(event)] = event
            elif isinstance(event, e.ToolCalled):
                self._tool_calls.setdefault(event.site, []).append(event)
            elif isinstance(event, e.FellBack):
                self._fell_back.add(event.site)
            elif isinstance(event, e.FailureCaught):
                failed.append(event.site)
        begun = [site for site, calls in history.unfinished.items() if calls.must_go_on]
        finished = [site for site in history.outputs if not site.endswith(MESSAGES_OF)]
        self.done = dict.fromkeys([*finished, *failed, *begun])
        """The sites whose work stands, in the order in which it was done."""
        self.unreached = self.done.copy()

    def differs(self, site: str, how: str) -> NoReturn:
        self.differences.append(f"step '{site}' {how}")
        raise _unfinished(site)

    def compare(self, site: Site, events: e.Log, request: object) -> None:
        """Stop unless a step would ask what it did: these events, and then this request."""
        if isinstance(request, ToolRequest):
            self._compare_tool_call(site, request)
            return
        asked = self._asked.get(site, {})
        old = {k: v for event in asked.values() for k, v in _question(event).items()}
        new = {
            key: value
            for event in map(parse_event, e.render(events))
            if isinstance(event, _QUESTIONS)
            for key, value in _question(event).items()
        }
        if isinstance(request, ModelRequest):
            if old.get("prompt") in as_stored_by_1_0(request.prompt, request.schema):
                old["prompt"] = new["prompt"]
            setup = self._new_setups[site.without_passes]
            old, new = old | self._old_setup(site, setup), new | setup
            if site not in self._fell_back:
                old["fallback"] = new["fallback"]
        for key in old | new:
            if old.get(key) != new.get(key):
                self.differs(
                    site, f"would be asked differently: its {_WORDS.get(key, key)} changed"
                )

    def _old_setup(self, site: Site, new: dict[str, Any]) -> dict[str, Any]:
        if self._old_setups is not None:
            return self._old_setups.get(site.without_passes, {})
        # The trace of 1.0 has the model, and there is no telling what it had of the rest.
        calls = self._asked.get(site, {}).values()
        models = [each.model for each in calls if isinstance(each, e.ModelCalled | e.AgentStarted)]
        untold = {key: new.get(key) for key in ("max_tokens", "specs")}
        return untold | {"model": [None, *models]}

    def _compare_tool_call(self, site: Site, request: ToolRequest) -> None:
        if calls := self._tool_calls.get(site):
            same = _is_same_call(calls[-1], request)
        elif site in self.history.tries.cut_off:
            self.differs(
                site,
                "was cut off under version 1.0, which did not store its arguments; "
                "resume it once under the old definition",
            )
        elif calls_begun := self.history.unfinished.get(site):
            same = calls_begun.last_call == log.key(request)
        else:  # Another kind of step had this name.
            same = False
        if not same:
            self.differs(site, "would not call the same tool with the same arguments")

    async def fitted(self, ctx: Run, step: Step[Any, T], site: Site) -> T:
        """The stored output, if it suits the step as it now is."""
        try:
            output: T = step.shape.convert(self.linked(self.history.outputs[site]))
        except Mismatch as error:
            self.differs(site, f"has an output that does not fit its new type: {error}")
        if isinstance(step, Route) and not (output in step.arms or step.otherwise):
            self.differs(site, "has an output that is none of its labels")
        if isinstance(step, ModelStep) and step.keeps_messages:
            if (added := self.history.outputs.get(site + MESSAGES_OF)) is None:
                self.differs(site, "has run without keeping the messages that are now read")
            step.restore_messages(ctx, added)
        self.checking = True
        try:
            for check in (
                step.contract.checks if isinstance(step, ModelStep) and step.contract else ()
            ):
                if problem := await check.violation(ctx, step.name, output):
                    self.differs(site, f"has an output that breaks its new contract: {problem}")
        finally:
            self.checking = False
        return output

    async def tool(self, request: ToolRequest) -> ToolResult:
        if not self.checking:
            raise _Stop(request)
        for call in reversed(self._tool_calls.get(request.site, ())):
            if _is_same_call(call, request):
                return call.result
        if not (self._checker and self._checker.is_effect_free(request.site, request.tool)):
            self.differs(request.site, f"has a new check by '{request.tool}', which was not run")
        try:
            return await self._checker.tool(request)
        except WorkflowError as error:
            self.differs(request.site, f"has a new check that failed: {error}")

    def recall_failure(self, site: str) -> dict[str, Any] | None:
        self.unreached.pop(site, None)
        return self.history.outputs.get(site)

    async def model(self, request: ModelRequest) -> NoReturn:
        raise _Stop(request)

    async def ask_person(self, question: Question) -> NoReturn:
        raise _Stop(question)

    async def matches(self, pattern: str, text: str) -> NoReturn:
        raise _Stop(pattern)

    async def gather(self, work: Work, workers: int) -> None:
        await work()

    def tool_spec(self, name: str) -> ToolSpec:
        return ToolSpec(name, "", {})

    def lost_tries(self, request: ToolRequest) -> int:
        return 0

    def is_effect_free(self, site: str, tool: str) -> bool:
        return False

    def can_overlap(self) -> bool:
        return True


class _Run(Run):
    """Takes each finished step from the store, and stops a branch at its first unfinished one."""

    executor: _Trial

    async def step(self, step: Step[Given, T], given: Given, system: str | None = None) -> T:
        trial, site = self.executor, self.site(step.name)
        finished = site in trial.history.outputs
        if isinstance(step, Call):
            trial.unreached.pop(site, None)
            output: T = await step.perform(self, site, given, system)
            if finished and _as_stored(step.shape.plain(output)) != trial.history.outputs[site]:
                trial.differs(site, "would get another output from the workflow that it calls")
        else:
            await self._compare(step, site, given, system)
            if not finished:
                if self.within_try:
                    self.within_try(site)
                raise _unfinished(site)
            output = await trial.fitted(self, step, site)
        self.outputs[step.name] = output
        return output

    llm = route = agent = tool = call = approve = question = step

    async def emit_llm(self, step: EmitLLM, prompt: str) -> str:
        """Its reply is stored only as the output of the step that called this workflow."""
        site, outputs = self.site(step.name), self.executor.history.outputs
        if site.caller not in outputs:
            raise _unfinished(site)
        self.executor.done[site] = None
        await self._compare(step, site, prompt, None)
        return str(outputs[site.caller])

    async def _compare(self, step: AnyStep, site: Site, given: object, system: str | None) -> None:
        trial, start = self.executor, len(self.log)
        if site in trial.done:
            trial.unreached.pop(site, None)
            try:
                await step.perform(self, site, given, system)
            except _Stop as stop:
                trial.compare(site, self.log[start:], stop.request)


def _is_retry(event: e.Event, first: e.Event | None) -> bool:
    if not (isinstance(event, e.ModelCalled) and isinstance(first, e.ModelCalled)):
        return False
    return is_retry(event.prompt, first.prompt)


def _is_same_call(call: e.ToolCalled, request: ToolRequest) -> bool:
    return bool([call.tool, call.arguments] == _as_stored([request.tool, request.arguments]))
