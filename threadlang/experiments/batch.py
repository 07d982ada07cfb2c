"""Running the rows of a batch, and counting what they cost."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

import runtime_support as rt
from runtime_support.store import RunBusy, RunMismatch

from .many import Outcome, run_in_order, run_stored, with_shared_budget
from .reruns import BatchPlan
from .rows import Row

_EVERY_ROW_STATUSES = (401, 402, 403, 404, 407, 429)
_OUTAGE_ROWS = 8
_BUSY_SECONDS = 0.1


class Batch:
    """`on_busy` is called whenever a row has to wait for another process that is running it."""

    def __init__(self, plan: BatchPlan, on_busy: Callable[[], object]) -> None:
        self._plan, self._store, self._on_busy = plan, plan.store, on_busy
        self._config = with_shared_budget(plan.config)
        self.spending = Spending(len(plan.runs))

    async def run(
        self, rows: Iterable[Row], concurrency: int, deliver: Callable[[Row, Outcome], object]
    ) -> None:
        """Run the rows that the plan was made for, and deliver their outcomes in order.

        If the provider will serve no row, its `LLMError` is raised. A bad key shows that at once.
        A timeout or a server error may be one row's alone, so it takes several rows in a row.
        A `BudgetError` is raised only after the calls in flight have ended and are stored.
        """
        failed_alike = 0

        def deliver_or_stop(row: Row, outcome: Outcome) -> None:
            nonlocal failed_alike
            failed_alike = failed_alike + 1 if outcome.shared_failure else 0
            if outcome.shared_failure and failed_alike >= _OUTAGE_ROWS:
                raise outcome.shared_failure
            deliver(row, outcome)

        if budget := self._config.budget:
            self._count_earlier_tries(budget)
        try:
            await run_in_order(rows, self._run_row, deliver_or_stop, concurrency, (rt.BudgetError,))
        except rt.BudgetError:
            assert budget
            budget.check()  # Its error also counts the calls that have ended since the first.
            raise

    def _count_earlier_tries(self, budget: rt.Budget) -> None:
        for run_id in (run.run_id for run in self._plan.runs.values() if run.status):
            if (metrics := self._store.run_metrics(run_id)) and metrics.cost_usd is not None:
                budget.count_earlier(run_id, [{"cost_usd": metrics.cost_usd}])
            else:
                events = map(rt.parse_event, self._store.load_events(run_id))
                budget.count_earlier(run_id, rt.usages(events))

    async def _run_row(self, row: Row) -> Outcome:
        plan = self._plan
        if (problem := plan.problem_with(row)) or row.inputs is None:
            return Outcome(None, "invalid", error=problem)
        run_id, same_inputs = plan.runs[row.line].run_id, plan.alike.same_inputs(row.line)
        config = self._config._replace(run_id=run_id, same_inputs=same_inputs)
        outcome = await self._finish(run_id, config, row.inputs)
        is_edited = plan.runs[row.line].fingerprint != plan.workflow.fingerprint
        if is_edited and isinstance(outcome.cause, RunMismatch):  # Its advice is for one run.
            outcome.error = (
                f"the definition of {plan.workflow.name} has changed since this row called a tool "
                "that may write; restore the definition, or add --rerun to run every row anew"
            )
        failure = outcome.shared_failure
        # Some providers answer a bad key or an empty account with a 400.
        if (
            failure
            and failure.status
            and (failure.status in _EVERY_ROW_STATUSES or failure.permanent)
        ):
            raise failure
        outcome.metrics = outcome.metrics or self._store.run_metrics(run_id)
        if outcome.metrics:
            self.spending.add(outcome.metrics)
        return outcome

    async def _finish(
        self, run_id: str, config: rt.Config, inputs: Mapping[str, object]
    ) -> Outcome:
        """Start, resume or look up a run. While another process has it, wait for that one."""
        record = self._store.get_run(run_id)
        while not (record and record.status == "completed"):
            try:
                given = record.inputs if record else inputs
                return await run_stored(self._plan.workflow, config, self._store, given)
            except RunBusy:
                self._on_busy()
            while (record := self._store.get_run(run_id)) and record.status == "running":
                await asyncio.sleep(_BUSY_SECONDS)
                if record.abandoned:
                    break
            if record and record.status == "failed":
                return Outcome(run_id, "failed", error=record.error)
        return Outcome(run_id, "completed", record.output, reused=True, metrics=record.metrics)


class Spending:
    """The cost of the rows that have run, in this batch or in an earlier try at it."""

    def __init__(self, rows: int) -> None:
        self._rows, self._counted = rows, 0
        self._known = 0.0
        self._has_unknown = self._has_usage = False

    def add(self, metrics: rt.RunMetrics) -> None:
        self._counted += 1
        self._known += metrics.known_cost_usd or 0.0
        self._has_unknown |= bool(metrics.unpriced_calls)
        self._has_usage |= bool(metrics.cost_usd_by_step)

    def progress(self) -> str:
        """What is spent, and what all the rows will cost if the rest are like these."""
        if not self._has_usage:
            return ""
        if self._has_unknown:
            return "cost unknown"
        projected = self._known / self._counted * self._rows
        return f"{rt.show_cost(self._known)} spent, {rt.show_cost(projected)} projected"

    def summary(self) -> str:
        """Empty unless the whole cost is known."""
        is_known = self._has_usage and not self._has_unknown
        return f"cost: {rt.show_cost(self._known)}" if is_known else ""
