"""What every contender runs, and how it is timed. Only the standard library is used here."""

import asyncio
import json
import sys
import time

CHAIN = 5
FAN_IN = 4
FAN_IN_SECONDS = 0.1
HTTP_RUNS, HTTP_AT_ONCE, HTTP_CALLS, HTTP_SECONDS = 1000, 200, 3, 0.02
PATTERN = "[a-z ]+"
REPLY = "a short reply"
RECORDS = 200
LINES = [
    {
        "item": f"Office chair, model {n}",
        "count": n,
        "price": n + 0.25,
        "kind": "goods",
        "tags": ["office", "furniture"],
        "note": None if n % 2 else "Delivered in two parts",
    }
    for n in range(RECORDS)
]
TYPED_REPLY = json.dumps({"lines": LINES})
TYPED_SOURCE = """
type Line {
  item: string, count: int, price: float, kind: "goods" | "tax", tags: [string], note: string?
}
type Invoice { lines: [Line] }
thread Typed {
  steps { step read { llm "m" { "Read the invoice." returns Invoice } } }
  emit value { steps.read.output }
}"""


def chain_source(steps=CHAIN, contract=""):
    reads = ["inputs.text", *(f"steps.s{i}.output" for i in range(steps))]
    body = "".join(
        f'step s{i} {{ llm "m" {{ "Continue: " + {reads[i]} {contract} }} }}\n'
        for i in range(steps)
    )
    return f"thread Chain {{ context {{}} steps {{\n{body}}} emit text {{ {reads[-1]} }} }}"


def fan_in_source():
    body = "".join(
        f'step s{i} {{ llm "m" {{ "Part {i}: " + inputs.text }} }}' for i in range(FAN_IN)
    )
    parts = " + ".join(f"steps.s{i}.output" for i in range(FAN_IN))
    body += f'step merge {{ llm "m" {{ {parts} }} }}'
    return f"thread FanIn {{ context {{}} steps {{ {body} }} emit text {{ steps.merge.output }} }}"


SOURCES = {
    "chain": chain_source(),
    "matches": chain_source(contract=f'expect {{ matches "{PATTERN}" }}'),
    "fan_in": fan_in_source(),
    "http": chain_source(HTTP_CALLS),
    "typed": TYPED_SOURCE,
}


class Instant:
    def complete(self, model, prompt):
        return REPLY


def best(run, seconds=1.0, rounds=3, clock=time.perf_counter):
    """The shortest time of one call of `run`, over batches of at least 10 ms."""
    run()
    times, count, deadline = [], 1, time.perf_counter() + seconds
    while len(times) < rounds or time.perf_counter() < deadline:
        start = clock()
        for _ in range(count):
            run()
        elapsed = clock() - start
        if elapsed < 0.01:
            count *= 2
        else:
            times.append(elapsed / count)
    return min(times)


def best_of_many_async(one):
    """The time for HTTP_RUNS calls of the coroutine function, HTTP_AT_ONCE at a time."""

    async def worker(queue):
        for _ in queue:
            assert await one() == REPLY

    async def many():
        queue = iter(range(HTTP_RUNS))
        await asyncio.gather(*[worker(queue) for _ in range(HTTP_AT_ONCE)])

    with asyncio.Runner() as runner:
        return best(lambda: runner.run(many()))


def peak_megabytes():
    """This process's own peak. `getrusage` would count its parent's, from before the exec."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def report(functions):
    """Be a contender's process: time the workload that the arguments name."""
    name, *arguments = sys.argv[1:]
    seconds = functions[name](*arguments)
    print(json.dumps({"seconds": seconds, "megabytes": peak_megabytes()}))
