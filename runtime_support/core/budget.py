"""A limit on what a run, or several that share it, may spend on model calls."""

from _thread import allocate_lock
from collections.abc import Iterable

from ..errors import BudgetError
from ..prices import Prices, cost_of, rounded, show_cost
from ..trace import Usage
from .calls import AgentTurn, ModelRequest
from .client import ModelClient

GIVE_A_PRICE = (
    'give it with prices= or --prices FILE, as {"model": {"input": 1.0, "output": 5.0}} '
    "in dollars for a million tokens"
)


class Budget:
    """Counts each call as it ends, from any thread. A call that has started is never cut short."""

    def __init__(self, limit: float, prices: Prices | None = None) -> None:
        self.limit, self.prices = limit, prices
        self.spent = 0.0
        self._unknown: str | None = None
        """Why `spent` is too low, once a call could not be priced."""
        self._runs: set[str] = set()
        self._lock = allocate_lock()

    def check(self) -> None:
        """Raise unless another call may start."""
        if self._unknown:
            raise BudgetError(f"stopped because max_cost cannot be kept: {self._unknown}")
        if self.spent >= self.limit:
            error = BudgetError(
                f"stopped at the max_cost of {show_cost(self.limit)}, with {show_cost(self.spent)} "
                "spent; a stored run can go on with a higher max_cost (--max-cost)"
            )
            error.is_spent = True
            raise error

    def charge(self, usage: Usage | None) -> None:
        usage = usage or {}
        if (cost := usage.get("cost_usd")) is not None:
            with self._lock:
                self.spent = rounded(self.spent + cost)
        elif {"model", "input_tokens", "output_tokens"} <= usage.keys():
            self._unknown = f"the price of {usage['model']!r} is not known; {GIVE_A_PRICE}"
        else:
            self._unknown = "a call has no record of its model and its tokens"

    def count_earlier(self, run_id: str, calls: Iterable[Usage]) -> None:
        """Count what a stored run spent before, once. A call with no cost gets today's."""
        if run_id not in self._runs:
            self._runs.add(run_id)
            for usage in calls:
                known = usage.get("cost_usd") is not None
                self.charge(usage if known else usage | {"cost_usd": cost_of(usage, self.prices)})


class WithinBudget(ModelClient):
    """Checks at the last moment, since a call may have waited for its turn in the run."""

    def __init__(self, client: ModelClient, budget: Budget) -> None:
        self._client, self._budget = client, budget

    def respond(self, request: ModelRequest) -> AgentTurn:
        self._budget.check()
        return self._client.respond(request)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        self._budget.check()
        return await self._client.arespond(request)
