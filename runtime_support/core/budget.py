"""A limit on what a run, or several that share it, may spend on model calls."""

from _thread import allocate_lock
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Self

from ..errors import BudgetError, LLMError
from ..prices import Prices, cost_of, priced, rounded, show_cost
from ..trace import Usage
from .calling import settled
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

    def limiting(self, client: ModelClient) -> ModelClient:
        """A client that makes the calls of this one while the budget lasts, and charges them."""
        return _WithinBudget(client, self)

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


class Charge:
    """What one call takes from a budget. While the call is made, it is `CURRENT_CHARGE`.

    A provider's client may hold a call in a line, so it checks the budget again before sending. It
    also calls `advance` as a reply comes, because the next call goes before the run has that reply.
    """

    def __init__(self, budget: Budget, model: str) -> None:
        self.budget, self._model = budget, model
        self._advanced = 0.0

    def advance(self, usage: Usage) -> None:
        cost = cost_of(usage, self.budget.prices) or 0.0
        self._advanced += cost
        self.budget.charge({"cost_usd": cost})

    def settle(self, reported: Usage | None) -> None:
        """Charge the rest of what the call's client reports in the end."""
        usage = priced({"model": self._model, **(reported or {})}, self.budget.prices) or {}
        if usage["cost_usd"] is not None:
            usage["cost_usd"] -= self._advanced
        self.budget.charge(usage)

    def __enter__(self) -> Self:
        self.budget.check()
        self._token = CURRENT_CHARGE.set(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        CURRENT_CHARGE.reset(self._token)
        if isinstance(error, LLMError) and error.usage:
            self.settle(error.usage)


CURRENT_CHARGE: ContextVar[Charge | None] = ContextVar("charge", default=None)


class _WithinBudget(ModelClient):
    """Checks at the last moment, since a call may have waited for its turn in the run."""

    def __init__(self, client: ModelClient, budget: Budget) -> None:
        self._client, self._budget = client, budget

    def respond(self, request: ModelRequest) -> AgentTurn:
        with Charge(self._budget, request.model) as charge:
            return self._charged(settled(self._client.respond(request)), charge)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        with Charge(self._budget, request.model) as charge:
            return self._charged(await self._client.arespond(request), charge)

    def _charged(self, turn: AgentTurn, charge: Charge) -> AgentTurn:
        if turn.usage or not (turn.made_up or self._client.dry_run):
            charge.settle(turn.usage)
        return turn
