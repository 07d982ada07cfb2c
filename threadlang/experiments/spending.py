"""What the rows of a batch cost, and the budget that they share."""

import runtime_support as rt
from runtime_support.store import RunStore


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


def with_shared_budget(config: rt.Config, store: RunStore, started: list[str]) -> rt.Config:
    """One `max_cost` for many runs. What those that have `started` spent counts against it."""
    if config.max_cost is None:
        return config
    budget = rt.Budget(config.max_cost, config.prices)
    for run_id in started:
        if (metrics := store.run_metrics(run_id)) and metrics.cost_usd is not None:
            budget.count_earlier(run_id, [{"cost_usd": metrics.cost_usd}])
        else:
            budget.count_earlier(run_id, rt.usages(map(rt.parse_event, store.load_events(run_id))))
    return config._replace(budget=budget)
