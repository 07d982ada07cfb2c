"""Searching a store of 100,000 runs."""

import random
import tempfile
import time
from pathlib import Path

from runtime_support import RunMetrics, RunStore
from runtime_support.store import log, new_run_id, records

RUNS = 100_000


def fill(store):
    """Finished runs with 30 words of input and 40 of output, one a minute."""
    chance, words = random.Random(1), [f"w{n}x" for n in range(20_000)]
    start = log.now() - RUNS * 60_000_000

    def add(db):
        for n in range(RUNS):
            ticket = f"hello order {n} {'refund' * (n % 20 == 0)} "
            row = {"id": new_run_id(), "program_name": f"Flow{n % 3}", "status": "running"}
            row |= dict.fromkeys(["created_at", "updated_at"], start + n * 60_000_000)
            row["inputs"] = log.pack({"ticket": ticket + " ".join(chance.choices(words, k=27))})
            output = " ".join(chance.choices(words, k=40))
            metrics = RunMetrics(status="completed", model_calls=2, duration_ms=900)
            records.settle(db, records.insert(db, row), metrics, output=output)

    store.database.write(add)


def milliseconds(work, times=3):
    def once():
        start = time.process_time()
        work()
        return (time.process_time() - start) * 1000

    return min(once() for _ in range(times))


def measure():
    """For each search: how many runs match, the time of a page of 50, and that of the totals."""
    with tempfile.TemporaryDirectory() as folder, RunStore(Path(folder, "runs.db")) as store:
        fill(store)

        def row(name, **only):
            found = sum(store.counts_by_status(**only).values())
            page = milliseconds(lambda: store.list_previews(limit=50, **only))
            totals = milliseconds(lambda: store.aggregate_metrics(**only))
            return {"Search": name, "Runs found": found, "A page, ms": page, "Totals, ms": totals}

        yield row("A rare word, in a store with no index yet", search="77777")
        store.update_search_index()
        (middle,) = store.list_previews(limit=1, offset=RUNS // 2)
        yield row("A rare word", search="order 77777")
        yield row("A common word", search="refund")
        yield row("A word that every run has", search="hello")
        yield row("The start of an id", search=middle.id[:16])
        yield row("One day", since=middle.created_at[:10], until=middle.created_at[:10])
