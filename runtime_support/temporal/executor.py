"""The executor inside a Temporal workflow: each call is an activity, and each approval a signal.

This is workflow code. All that it does must follow from the module and the history, and nothing
from the client or the tools of the worker that happens to replay it.
"""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from ..contracts.reasoning import ReadByVersion1
from ..contracts.values import compact
from ..core.answers import fitted_answer
from ..core.calls import AgentTurn, ModelRequest, Question
from ..core.config import Config
from ..core.executor import WORKERS_PER_CALL, Executor, Work
from ..errors import LLMError, Suspended, WorkflowError, WrongAnswer
from ..limits import MAX_TEMPORAL_CONCURRENCY, MAX_TEMPORAL_QUESTION_BYTES
from ..tools.calls import OutcomeUnknown, ToolRequest, ToolResult, ToolSpec
from . import codec, payloads
from .approvals import MEMO_PREFIX, as_memo
from .routing import MATCHES, MEASURE, PREVIEW, RECALL, activity_name
from .server_limits import ServerLimits, Stopwatch

HEARTBEAT_TIMEOUT = timedelta(seconds=8)
CALL_TIMEOUT = timedelta(hours=24)
ATTEMPTS = 5
"""For a call whose worker is lost. A call that fails is final: its client has retried already."""

_RETRIES = RetryPolicy(maximum_attempts=ATTEMPTS, maximum_interval=timedelta(seconds=2))


class _BranchTasks:
    """The tasks of one `gather`, which gains one for each that stops to wait for a person."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.chain: tuple[_BranchTasks, ...] = (self, *_ENCLOSING.get())
        self.tasks: list[asyncio.Task[None]] = []
        self.running = 0
        self.failed_after = math.inf
        """The branches after this one no longer wait for a person."""
        self.finished = asyncio.Event()

    def add_task(self) -> None:
        self.running += 1
        self.tasks.append(asyncio.create_task(self._run_work()))
        self.tasks[-1].add_done_callback(self._task_done)

    async def _run_work(self) -> None:
        _ENCLOSING.set(self.chain)
        await self.work()

    def _task_done(self, _task: object) -> None:
        self.running -= 1
        if not self.running:
            self.finished.set()


_ENCLOSING: ContextVar[tuple[_BranchTasks, ...]] = ContextVar(
    "enclosing groups of tasks", default=()
)
_BRANCHES: ContextVar[Mapping[_BranchTasks, int]] = ContextVar("the branch of each enclosing group")


class TemporalExecutor(Executor):
    def __init__(self, config: Config, request: dict[str, Any], concurrent: bool) -> None:
        super().__init__(config)
        self._concurrent = concurrent
        self._for_workers: dict[str, object] = {
            key: request[key] for key in ("key_scope", "earlier") if key in request
        }
        self._spent_turns: dict[str, int] = request.get("spent_turns", {})
        self.caught: dict[str, dict[str, Any]] = request.get("caught", {})
        """By the site of each `try`, what it caught in this execution or an earlier one."""
        self._failed: set[str] = set()
        """The sites whose last call failed."""
        self._tool_calls: Counter[str] = Counter()
        self._effect_free: dict[str, list[str]] = {}
        """By site, what the worker that got the agent's last turn said of its tools."""
        self._lost: dict[tuple[str, int], object] = {}
        """The position of each call, by site and number, whose last try has no result."""
        self._losses: Counter[tuple[str, int]] = Counter()
        self._limits = ServerLimits()
        self._stopwatch = Stopwatch()
        self._tasks = 0
        self._open: dict[str, Question] = {}
        """By site, the questions that have no answer yet."""
        self._answers: dict[str, Any] = {}
        self._question_bytes = 0

    @cached_property
    def _gate(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(min(self.config.max_concurrency, MAX_TEMPORAL_CONCURRENCY))

    @cached_property
    def _may_overlap(self) -> bool:
        """The first worker to be asked decides, and a marker in the history tells the others."""
        return (self._concurrent or workflow.unsafe.is_replaying()) and workflow.patched("overlap")

    def can_overlap(self) -> bool:
        return self._may_overlap

    def spent_turns(self, site: str) -> int:
        return self._spent_turns.get(site, 0)

    def tool_spec(self, name: str) -> ToolSpec:
        """Only the name. The worker that makes the call has the tool, and describes it."""
        return ToolSpec(name, "", {})

    async def model(self, request: ModelRequest) -> AgentTurn:
        call = {"model": payloads.from_request(request), **self._for_workers}
        if self.config.prices:
            call["prices"] = self.config.prices
        sent = payloads.pack(call, "the request to the model")
        try:
            reply = await self._call(request, sent)
        except LLMError as error:
            if self.budget and error.usage:
                self.budget.charge(error.usage)
            raise
        if self.budget:
            self.budget.charge(reply.get("usage"))
        self._effect_free[request.site] = reply.pop("effect_free", [])
        if self._is_of_1_0(reply):
            reply["text"] = ReadByVersion1(reply["text"])
        return payloads.to_turn(reply)

    def _is_of_1_0(self, reply: dict[str, Any]) -> bool:
        """A later worker always sends a usage, which is null or names the model."""
        usage = reply.get("usage", {})
        return not (usage is None or "model" in usage or self._for_workers.get("key_scope"))

    def is_effect_free(self, site: str, tool: str) -> bool:
        return tool in self._effect_free[site]

    async def tool(self, request: ToolRequest) -> ToolResult:
        call = {"tool": payloads.non_default_fields(request), **self._for_workers}
        key = request.site, request.number
        if key in self._lost:
            call |= {"position": self._lost.pop(key), "again": True}
        else:
            call["position"] = self._tool_calls[request.site]
            self._tool_calls[request.site] += 1
        sent = payloads.pack(call, f"the call of tool '{request.tool}'")
        reply = await self._call(request, sent)
        if payloads.LOST in reply:
            self._lost[key] = call["position"]
            self._losses[key] += reply[payloads.LOST]
            raise OutcomeUnknown
        del self._losses[key]
        return ToolResult(reply["result"], reply.get("failed"), reply["skipped"])

    async def preview(self, request: ToolRequest) -> ToolResult:
        what = f"the call of tool '{request.tool}'"
        sent = payloads.pack({"tool": payloads.non_default_fields(request)}, what)
        return ToolResult(*await self._unpacked_from_worker(PREVIEW, sent, f"validating {what}"))

    def lost_tries(self, request: ToolRequest) -> int:
        key = request.site, request.number
        return self._losses[key] if key in self._lost else 0

    async def _call(self, request: ModelRequest | ToolRequest, sent: RawValue) -> Any:
        label = request.site if isinstance(request, ModelRequest) else request.tool
        async with self._gate:
            if self.budget and isinstance(request, ModelRequest):
                self.budget.check()
            size = await self.checked_size(sent, f"the request of step '{request.site}'")
            mark = await self._limits.send(size)
            self._raise_if_stopped()
            try:
                reply: RawValue = await workflow.execute_activity(
                    activity_name(request.step),
                    sent,
                    result_type=RawValue,
                    start_to_close_timeout=CALL_TIMEOUT,
                    heartbeat_timeout=HEARTBEAT_TIMEOUT,
                    retry_policy=_RETRIES,
                    summary=None if label == request.step else label[:100],
                )
            except ActivityError as failure:
                self._failed.add(request.site)
                self._fail(failure, f"a call of step '{request.site}'")
        self._failed.discard(request.site)
        self._limits.received(mark, payloads.size(reply))
        self._raise_if_stopped()
        return payloads.unpack(reply)

    async def checked_size(self, sent: RawValue, what: str) -> int:
        """Workflow code cannot run a codec, so it asks the worker about a large payload."""
        if not (codec.may_outgrow(sent) and workflow.patched("measure")):
            return payloads.size(sent)
        size: int = await self._on_worker(MEASURE, sent, f"measuring {what}")
        codec.require_fit(size, what)
        return size

    async def matches(self, pattern: str, text: str) -> bool:
        sent = payloads.pack([pattern, text], "the text to match")
        found: bool = await self._on_worker(MATCHES, sent, "matching a regular expression")
        return found

    async def _unpacked_from_worker(self, name: str, sent: RawValue, what: str) -> Any:
        found = await self._on_worker(name, sent, what, RawValue)
        self._limits.received(0, payloads.size(found))
        return payloads.unpack(found)

    async def _on_worker(
        self, name: str, sent: RawValue, what: str, result_type: type | None = None
    ) -> Any:
        """Run a local activity. The history keeps its result, and not what it was sent."""
        await self._limits.send(0)
        self._raise_if_stopped()
        try:
            found = await workflow.execute_local_activity(
                name,
                sent,
                result_type=result_type,
                start_to_close_timeout=timedelta(minutes=1),
                retry_policy=_RETRIES,
            )
        except ActivityError as failure:
            self._fail(failure, what)
        self._stopwatch.reset()  # The thread has served other runs, within one workflow task.
        self._raise_if_stopped()
        return found

    def count_pass(self) -> None:
        if not self.stopped and (overrun := self._stopwatch.overrun()):
            self.stopped = overrun
            for group in _ENCLOSING.get():  # The run ends now, without its calls in flight.
                group.finished.set()

    def _raise_if_stopped(self) -> None:
        """Raise if the run was cancelled or evicted, whichever task was told."""
        if self.stopped:
            raise self.stopped
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError

    def _fail(self, failure: ActivityError, what: str) -> NoReturn:
        self._raise_if_stopped()
        if known := payloads.to_error(failure.cause):
            raise known[0] from None
        raise WorkflowError(
            f"no worker finished {what}, in up to {ATTEMPTS} attempts: {failure.cause or failure}"
        ) from None

    async def gather(self, work: Work, workers: int) -> None:
        self._raise_if_stopped()
        workers = max(1, min(workers, self.config.max_concurrency * WORKERS_PER_CALL - self._tasks))
        self._tasks += workers
        group = _BranchTasks(work)
        for _ in range(workers):
            group.add_task()
        try:
            await group.finished.wait()
        except asyncio.CancelledError as cancellation:
            self.stopped = self.stopped or cancellation
            for task in group.tasks:
                task.cancel()
            await group.finished.wait()
        finally:
            self._tasks -= workers

    def branch_started(self, index: int) -> None:
        _BRANCHES.set({**_BRANCHES.get({}), _ENCLOSING.get()[0]: index})

    def branch_failed(self, index: int) -> None:
        group = _ENCLOSING.get()[0]
        group.failed_after = min(group.failed_after, index)

    def recall_failure(self, site: str) -> dict[str, Any] | None:
        return self.caught.get(site)

    def keep_failure(self, site: str, failure: dict[str, Any], begun: list[str]) -> None:
        unfinished = {failure["site"], *self._failed.intersection(begun)}
        finished = dict.fromkeys(each for each in begun if each not in unfinished)
        self.caught[site] = failure | {"finished": finished}

    def replays(self, site: str, failure: dict[str, Any]) -> bool:
        return site in failure["finished"] if "finished" in failure else site != failure["site"]

    async def ask_person(self, question: Question) -> Any:
        if earlier := self._for_workers.get("earlier"):
            sent = payloads.pack([earlier, question.site, as_memo(question)], "the question")
            if found := await self._unpacked_from_worker(RECALL, sent, "finding an earlier answer"):
                return found["value"]
        return await self._wait_for_answer(question)

    async def _wait_for_answer(self, question: Question) -> Any:
        """Show the question in the run's memo, where it can be read with no worker, and wait."""
        site, groups = question.site, _ENCLOSING.get()
        shown = payloads.pack(as_memo(question), "the question", MAX_TEMPORAL_QUESTION_BYTES // 2)
        size = payloads.size(shown) + len(site.encode()) + 100

        branches = _BRANCHES.get({})

        def sibling_failed() -> bool:
            return any(branches.get(group, 0) > group.failed_after for group in groups)

        def fits() -> bool:
            return self._question_bytes + size <= MAX_TEMPORAL_QUESTION_BYTES

        while not fits():
            await workflow.wait_condition(fits)
        self._question_bytes += size
        try:
            mark = await self._limits.send(size)
            self._raise_if_stopped()
            self._open[site] = question
            workflow.upsert_memo({MEMO_PREFIX + site: shown})
            for group in groups:
                group.add_task()
            await workflow.wait_condition(lambda: site in self._answers or sibling_failed())
            workflow.upsert_memo({MEMO_PREFIX + site: None})
        finally:
            self._question_bytes -= size
            self._open.pop(site, None)
        if site not in self._answers:  # As in a stored run, a sibling's failure does not wait.
            raise Suspended({site: question.question}, {site: question.details})
        answer = self._answers.pop(site)
        self._limits.received(mark, 0 if question.is_approval else len(compact(answer)))
        return answer

    def answer(self, site: str, value: object) -> None:
        """Take the first answer that fits an open question. Nothing is answered in advance."""
        if question := self._open.get(site):
            with suppress(WrongAnswer):
                self._answers[site] = fitted_answer(site, question.details, value)
                del self._open[site]
