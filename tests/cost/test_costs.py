"""Usage records, prices and `max_cost`."""

import json
import shlex
import shutil
import threading
import uuid
from pathlib import Path

import pytest

import runtime_support as rt
from runtime_support.prices import cost_of
from tests.account import Bill
from tests.provider import KEY, Provider, Raw, Reply
from threadlang import parse_program, run_program

PRICES = {"m": {"input": 1.0, "output": 5.0}}
DOLLAR = {"input_tokens": 500_000, "output_tokens": 100_000}
"""What costs one dollar at `PRICES`."""


def thread(steps, emit='text { "done" }', before=""):
    return f"{before} thread Costs {{ steps {{ {steps} }} emit {emit} }}"


def chain(count, model='"m"'):
    return " ".join(f'step s{n} {{ llm {model} {{ "{n}" }} }}' for n in range(count))


class Paid(rt.ModelClient):
    def __init__(self, usage=DOLLAR, fails=()):
        self.usage, self.fails, self.calls = usage, fails, []

    def respond(self, request):
        self.calls.append(request.site)
        if request.step in self.fails or request.model in self.fails:
            error = rt.LLMError("truncated")
            error.usage = self.usage
            raise error
        return rt.AgentTurn("ok", usage=self.usage)


def interpret(source, **keywords):
    return run_program(parse_program(source), {}, **keywords)


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store


@pytest.mark.parametrize("shape", ["anthropic", "openai", "responses"])
def test_every_provider_is_counted_and_priced_alike(shape):
    with Provider(Reply("ok", bill=Bill(1000, 0, 7000, 200))) as provider:
        result = interpret(
            thread(chain(1, '"claude-haiku-4-5"')), llm_client=provider.client(shape)
        )
    seen = rt.compute_metrics(result.trace).to_dict()["observational"]
    assert (seen["input_tokens"], seen["cache_read_input_tokens"]) == (8000, 7000)
    assert seen["cost_usd"] == seen["cost_usd_by_step"]["s0"] == 0.0027
    assert result.trace[1].data["usage"]["model"] == "claude-haiku-4-5"


@pytest.mark.parametrize(("written", "total"), [(30, 40), (10, 40)])
def test_reasoning_is_part_of_the_output_however_it_is_reported(written, total):
    usage = {"prompt_tokens": 10, "completion_tokens": written, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 20}
    choice = {"message": {"content": "ok"}, "finish_reason": "stop"}
    with Provider(Raw(200, {"model": "m-1", "choices": [choice], "usage": usage})) as provider:
        turn = provider.client("openai").respond(rt.ModelRequest("m", "hi"))
    counts = {"input_tokens": 10, "output_tokens": 30, "reasoning_tokens": 20}
    assert turn.usage == {"model": "m", "response_model": "m-1", **counts}


def test_the_host_chooses_the_price_list():
    usage = DOLLAR | {"model": "claude-haiku-4-5"}
    assert cost_of(usage) == cost_of(usage | {"host": "proxy.example"}) == 1.0
    assert cost_of(usage | {"host": "api.groq.com"}) is None
    assert cost_of(DOLLAR | {"model": "deepseek-r1:8b"}) is None
    assert cost_of(usage, {"claude-haiku-4-5": {"input": 0, "output": 0}}) == 0


def test_steps_loops_rejections_and_the_emit_are_counted(run):
    steps = 'for n in [1, 2] { step a { llm "m" { "x" } } }'
    steps += 'step b { route "m" { "x" on "y" -> end else -> end } }'
    result = run(thread(steps, 'llm "m" { "x" }'), llm_client=Paid(), prices=PRICES)
    metrics = rt.compute_metrics(result.trace)
    assert (metrics.cost_usd, metrics.cost_usd_by_step) == (5, {"a": 2, "b": 2, "<emit>": 1})


def test_an_unknown_part_makes_a_sum_unknown(store):
    options = {"store": store, "prices": PRICES}
    interpret(thread(chain(2)), llm_client=Paid(), **options)
    interpret(
        thread(chain(2)), llm_client=rt.DryRunClient(), run_id="dry", max_cost=0.5, store=store
    )
    assert store.run_metrics("dry").cost_usd is None
    totals = store.aggregate_metrics()
    assert totals.cost_usd == totals.by_program["Costs"]["cost_usd"] == 2
    interpret(
        thread(chain(1) + 'step x { llm "x" { "" } }'), llm_client=Paid(), run_id="r", **options
    )
    metrics, totals = store.run_metrics("r"), store.aggregate_metrics()
    assert (metrics.cost_usd, metrics.cost_usd_by_step) == (None, {"s0": 1, "x": None})
    assert (totals.cost_usd, totals.known_cost_usd, totals.unpriced_calls) == (None, 3, 1)


def test_a_reply_without_usage_has_an_unknown_cost():
    client = rt.ScriptedClient({"s0": [rt.AgentTurn("a", usage=DOLLAR)], "s1": ["b"]})
    trace = interpret(thread(chain(2)), llm_client=client, prices=PRICES).trace
    assert rt.compute_metrics(trace).cost_usd is None
    with pytest.raises(rt.BudgetError, match="no record"):
        interpret(thread(chain(2)), llm_client=Paid(None), prices=PRICES, max_cost=9)


def test_billed_failures_count_once_and_keep_their_price(store):
    source = thread(f"parallel {{ {chain(2)} }}")
    with Provider(Reply("cut", stop="length", bill=Bill(10**6), seconds=0.05)) as provider:
        options = {"llm_client": provider.client("openai"), "store": store, "run_id": "r"}
        with pytest.raises(rt.LLMError):
            interpret(source, prices=PRICES, **options)
        assert store.run_metrics("r").cost_usd == len(provider.requests)
        before, provider.script = len(provider.requests), [Reply("ok", bill=Bill(10**6))]
        interpret(source, prices={"m": {"input": 10, "output": 0}}, **options)
    assert store.run_metrics("r").cost_usd == store.aggregate_metrics().cost_usd == before + 20


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("caught", [False, True])
def test_branches_after_a_failed_one_are_paid_for_once(run, store, stored, caught):
    all_asked = threading.Barrier(3, timeout=30)

    class Together(Paid):
        concurrent = True

        def respond(self, request):
            all_asked.wait()
            return super().respond(request)

    steps = f"parallel {{ {chain(3)} }}"
    source = thread(f'try {{ {steps} }} catch {{ return "no" }}' if caught else steps)
    options = {"store": store, "run_id": "r"} if stored else {}
    try:
        trace = run(source, llm_client=Together(fails=["s0"]), prices=PRICES, **options).trace
    except rt.LLMError as error:
        trace = error.trace
    assert rt.compute_metrics(trace).cost_usd == 3
    assert not stored or store.run_metrics("r").cost_usd == 3


def test_a_budget_stops_before_a_call_and_holds_across_resumes(run, store):
    client, source = Paid(), thread(chain(5))
    options = {"llm_client": client, "prices": PRICES, "store": store, "run_id": "r"}
    for limit, calls in (1.5, 2), (1.5, 2), (3, 3):
        with pytest.raises(rt.BudgetError, match=f"{calls}.00 spent"):
            run(source, max_cost=limit, **options)
        assert store.run_metrics("r").model_calls == len(client.calls) == calls
    run(source, max_cost=5, **options)
    assert (len(client.calls), store.run_metrics("r").cost_usd) == (5, 5)


def test_only_calls_in_flight_pass_a_budget(run):
    inner = f"parallel for b in [1, 2, 3, 4] {{ {chain(1)} }}"
    source, client = thread(f"parallel for a in [1, 2, 3, 4] {{ {inner} }}"), Paid()
    with pytest.raises(rt.BudgetError) as stop:
        run(source, llm_client=client, prices=PRICES, max_cost=3, max_concurrency=2)
    metrics = rt.compute_metrics(stop.value.trace)
    assert 3 <= metrics.cost_usd == metrics.model_calls == len(client.calls) <= 4


@pytest.mark.parametrize(
    ("start", "limits"),
    [("", {"max_concurrency": 1}), ("", {"requests_per_minute": 1}), ("long " * 500, {})],
)
def test_calls_that_wait_for_a_limit_or_the_cache_do_not_pass_a_budget(run, start, limits):
    source = thread(f'parallel for n in [1, 2, 3] {{ step s {{ llm "m" {{ "{start}" + n }} }} }}')
    with Provider(Reply("ok", bill=Bill(1_000_000))) as provider:
        key = uuid.uuid4().hex  # A line of its own, even if the port was used before.
        client = provider.client("openai", api_key=key, **limits)
        with pytest.raises(rt.BudgetError) as stop:
            run(source, llm_client=client, prices=PRICES, max_cost=1)
    metrics = rt.compute_metrics(stop.value.trace)
    assert metrics.cost_usd == metrics.model_calls == len(provider.requests) == 1


@pytest.mark.parametrize(("first", "cost"), [(Reply("ok", cut=True), 2), (Raw(503, cut=True), 1)])
def test_a_reply_that_broke_off_is_paid_for(monkeypatch, first, cost):
    monkeypatch.setattr("runtime_support.clients.retries.FIRST_DELAY", 0)
    with Provider(first, Reply("ok", bill=Bill(1_000_000))) as provider:
        client = provider.client("openai")
        with pytest.raises(rt.BudgetError, match=rf"\${cost}.00 spent") as stop:
            interpret(thread(chain(2)), llm_client=client, prices=PRICES, max_cost=1)
    assert rt.compute_metrics(stop.value.trace).cost_usd == cost


def test_a_budget_needs_every_price_and_no_fallback_gets_round_it():
    source = thread(chain(1, "a"), before='model a = "m" { fallback b } model b = "rare"')
    client = Paid(fails=["m"])
    with pytest.raises(rt.SetupError, match="price of 'rare'"):
        interpret(source, llm_client=client, prices=PRICES, max_cost=1)
    with pytest.raises(rt.BudgetError):
        interpret(source, llm_client=client, prices=PRICES | {"rare": PRICES["m"]}, max_cost=1)
    assert len(client.calls) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"max_cost": -1},
        {"max_cost": "5"},
        {"max_cost": float("nan")},
        {"prices": "prices.json"},
        {"prices": {"input": 1, "output": 2}},
        {"prices": {"m": {"input": 1}}},
        {"prices": {"m": {"input": "1", "output": 1}}},
        {"prices": {"m": {"input": 1, "output": 1, "cached": 1}}},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(rt.SetupError, match=r"price|max_cost"):
        interpret(thread(chain(1)), llm_client=Paid(), **options)


def test_a_catch_counts_a_billed_failure_and_never_takes_a_budget_stop():
    source = thread(f'try {{ {chain(2)} }} catch error {{ return "caught" }}')
    result = interpret(source, llm_client=Paid(fails=["s1"]), prices=PRICES)
    assert (result.output, rt.compute_metrics(result.trace).cost_usd) == ("caught", 2)
    with pytest.raises(rt.BudgetError):
        interpret(source, llm_client=Paid(), prices=PRICES, max_cost=1)


def test_the_command_to_resume_does_not_repeat_a_spent_limit(cli, write):
    write("a.thread", thread(chain(2)))
    write("prices.json", json.dumps(PRICES))
    with Provider(Reply("ok", bill=Bill(10**6))) as provider:
        flags = ["--backend", "openai", "--base-url", provider.openai_url, "--store", "s"]
        stopped = cli("run", "a.thread", *flags, "--prices", "prices.json", "--max-cost", 0.5)
        words = shlex.split(stopped.err.partition("resume with:")[2])
        assert words[words.index("--max-cost") + 1] == "HIGHER-LIMIT"
        words[words.index("HIGHER-LIMIT")] = "3"
        assert cli(*words[words.index("run") :]).code == 0 and len(provider.requests) == 2


def test_a_batch_shares_one_budget_and_goes_on(cli, write, monkeypatch):
    monkeypatch.setenv("THREADLANG_API_KEY", KEY)
    write("a.thread", thread('step a { llm "m" { inputs.n } }' + chain(1)))
    write("rows.jsonl", "\n".join(json.dumps({"n": str(n)}) for n in range(10)))
    write("prices.json", json.dumps(PRICES))
    with Provider(Reply("ok", bill=Bill(10**6))) as provider:
        batch = ["batch", "a.thread", "--inputs", "rows.jsonl", "--store", "s", "--concurrency", 2]
        batch += ["--backend", "openai", "--base-url", provider.openai_url]
        assert "price of 'm'" in cli(*batch, "--max-cost", 5).err and not provider.requests
        batch += ["--prices", "prices.json"]
        again = cli(*batch, "--max-cost", 0).err.partition("continue with:")[2]
        assert "--max-cost HIGHER-LIMIT" in again and not provider.requests
        for _ in range(2):
            stopped = cli(*batch, "--max-cost", 5)
            assert stopped.code == 1 and "max_cost of $5" in stopped.err
            assert 5 <= len(provider.requests) <= 6
            assert f"with ${len(provider.requests)}.00 spent" in stopped.err
            assert f"{len(stopped.out.splitlines())} of 10 rows completed" in stopped.err
        done = cli(*batch, "--max-cost", 21)
    assert (done.code, len(provider.requests)) == (0, 20) and "cost: $20.00" in done.err
    assert [json.loads(line)["cost_usd"] for line in done.out.splitlines()] == [2] * 10


def test_the_calls_of_the_first_release_have_no_price(tmp_path):
    released = Path(__file__).parent.parent / "fixtures" / "1.0.0" / "store.sqlite"
    with rt.RunStore(shutil.copyfile(released, tmp_path / "old.db")) as store:
        before = store.aggregate_metrics()
        interpret(thread(chain(1)), llm_client=Paid(), prices=PRICES, store=store)
        after = store.aggregate_metrics()
        assert store.run_metrics("completed").cost_usd is after.cost_usd is None
    assert (after.known_cost_usd, after.unpriced_calls) == (1, before.total_model_calls)
