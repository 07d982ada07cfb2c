"""What `eval` takes for many cases, what `tune` saves, and how often the intervals hold."""

import asyncio
import random
import tempfile
import time
from pathlib import Path

import threadlang
from runtime_support import RunStore
from tests.evals.models import FIVE, PRICES, STEPS, Models, answer, five_cases
from tests.provider import Provider
from threadlang.experiments.evals.cases import CaseFile
from threadlang.experiments.evals.intervals import difference_interval, score_interval
from threadlang.experiments.evals.trials import Bench
from threadlang.experiments.evals.tuning import Tuning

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
                    print(f"{count} cases, {name}: {seconds:.2f} s of CPU, {report.calls} calls")


def tuning(count=400):
    """Three steps are easy. One needs `medium`, and one `large`."""
    accuracy = {("small", "b"): 0.7, ("small", "c"): 0.5, ("medium", "c"): 0.75}
    client = Models(lambda model, prompt: answer(model, prompt, accuracy))
    with RunStore(":memory:") as store:
        bench = Bench(store, client, None, {"prices": PRICES})
        cases = CaseFile.of(five_cases(count))
        search = Tuning(bench, threadlang.parse_program(FIVE), cases, [*PRICES], 0.02)
        tuned = asyncio.run(search.run())
    print(f"tune, {count} cases: {tuned.models}, confirmed: {tuned.confirmed}")
    print(f"  score {tuned.baseline.score:.3f} to {tuned.score:.3f}")
    print(f"  {tuned.cost_usd / tuned.baseline.cost_usd:.2f} of the cost")
    print(f"  {tuned.calls} calls for ${tuned.spent_usd:.2f}; one eval makes")
    print(f"  {count * len(STEPS)} for ${tuned.baseline.cost_usd:.2f}")


def coverage(trials=2000):
    """Cases differ in difficulty. The true score is 0.8, and the new version loses a tenth."""
    chance = random.Random(1)
    for cases, repeat in (5, 1), (5, 5), (20, 1), (20, 5), (100, 1), (100, 5):
        scores = differences = alarms = 0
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
            alarms += difference_interval([b - a for a, b in zip(old, same, strict=True)])[1] < 0
        print(
            f"{cases} cases x {repeat}: score {scores / trials:.1%}, difference "
            f"{differences / trials:.1%}, false regressions {alarms / trials:.1%}"
        )


if __name__ == "__main__":
    coverage()
    tuning()
    scale()
