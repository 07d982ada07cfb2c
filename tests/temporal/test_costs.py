import pytest

import runtime_support as rt
from tests.cost.test_costs import PRICES, Paid, chain, thread
from tests.temporal.harness import flow_of, replay, serving, unique, within


def test_a_budget_stops_a_run_and_a_restart_pays_for_nothing_twice(address):
    flow, client, run_id = flow_of(thread(chain(4))), Paid(), unique()

    async def scenario():
        async with serving(address, flow, client) as served:
            with pytest.raises(rt.SetupError, match="price of 'm'"):
                await served.start(max_cost=2)
            for limit in 2, 3:
                run = await served.start(run_id=run_id, prices=PRICES, max_cost=limit)
                with pytest.raises(rt.BudgetError):
                    await run.result()
                assert len(client.calls) == limit
            run = await served.start(run_id=run_id, prices=PRICES, max_cost=9)
            assert rt.compute_metrics((await run.result()).trace).cost_usd == len(client.calls) == 4
        await replay(flow, await run.handle.fetch_history())

    within(30, scenario())
