"""What `eval` takes for many cases, what `tune` saves, and how often the intervals hold."""

import asyncio
import random
import sys
import tempfile
import time
from pathlib import Path

import threadlang
from runtime_support import RunStore
from threadlang.experiments.evals.cases import CaseFile
from threadlang.experiments.evals.intervals import difference_interval, is_real_loss, score_interval
from threadlang.experiments.evals.trials import Bench
from threadlang.experiments.evals.tuning import Tuning

sys.path.append(str(Path(__file__).resolve().parents[2]))

from tests.evals.models import FIVE, PRICES, Models, answer, five_cases
from tests.provider import Provider

ONE = 'thread One { emit llm "small" { inputs.q } }'


def scale():
    program = threadlang.parse_program(ONE)
    with Provider("yes") as provider, provider.client("openai") as client:
        for count in 1, 100, 10_000:  # The first loads the libraries.
            cases = [{"q": f"case {n}", "expected": "yes"} for n in range(count)]
            with tempfile.TemporaryDirectory() as folder:
                options = {"llm_client": client, "prices": PRICES, "store": Path(folder, "s.db")}
                for name in "first", "again":
                    start = time.thread_time()
                    report = threadlang.evaluate(program, cases, **options)
                    seconds = time.thread_time() - start
                    if count > 1:
                        yield {
                            "Eval": f"{count:,} cases, {name}",
                            "CPU seconds": seconds,
                            "Calls": report.calls,
                        }


def tuning(count=400):
    """Three steps are easy. One needs `medium`, and one `large`."""
    accuracy = {("small", "b"): 0.7, ("small", "c"): 0.5, ("medium", "c"): 0.75}
    client = Models(lambda model, prompt: answer(model, prompt, accuracy))
    with RunStore(":memory:") as store:
        bench = Bench(store, client, None, {"prices": PRICES})
        cases = CaseFile.of(five_cases(count))
        search = Tuning(bench, threadlang.parse_program(FIVE), cases, [*PRICES], 0.02)
        tuned = asyncio.run(search.run())
    yield {
        "Tune": f"{count} cases",
        "Score before": f"{tuned.baseline.score:.3f}",
        "Score after": f"{tuned.score:.3f}",
        "Share of the cost": tuned.cost_usd / tuned.baseline.cost_usd,
        "Confirmed": tuned.confirmed,
        "Calls": tuned.calls,
        "Cost in evals": tuned.spent_usd / tuned.baseline.cost_usd,
    }


def coverage(trials=2000):
    """Cases differ in difficulty. The true score is 0.8, and the new version loses a tenth.

    In the mixed edit, 2% of the cases fail outright and 49% gain 0.1.
    """
    chance = random.Random(1)
    for cases, repeat in (5, 1), (5, 5), (20, 1), (20, 5), (50, 1), (100, 1), (100, 5):
        scores = differences = mixed = alarms = 0
        for _ in range(trials):
            ease = [chance.betavariate(0.8, 0.2) for _ in range(cases)]
            old, same, worse = (
                [sum(chance.random() < p * kept for _ in range(repeat)) / repeat for p in ease]
                for kept in (1, 1, 0.9)
            )
            low, high = score_interval(old)
            scores += low <= 0.8 <= high
            low, high = difference_interval([b - a for a, b in zip(old, worse, strict=True)])
            differences += low <= -0.08 <= high
            low, high = difference_interval(chance.choices([-1, 0.1, 0], [2, 49, 49], k=cases))
            mixed += low <= 0.029 <= high
            alarms += is_real_loss([b - a for a, b in zip(old, same, strict=True)])
        found = {"Score": scores, "Difference": differences, "Mixed edit": mixed}
        found["False regressions"] = alarms
        shares = {name: f"{times / trials:.1%}" for name, times in found.items()}
        yield {"Cases": cases, "Repeats": repeat, **shares}
