"""The server beside the original's: python -m tests.benchmarks.server ORIGINAL_PYTHON

Each store is filled with dry runs of one workflow, by its own library. Then the same clients drive
each server over loopback. Neither deletes old runs. The original is not run on the largest store,
where its figure is None.
"""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import psutil

from tests.server.harness import TWO_STEPS, Model, environment, until

STORED = 10_000
MOST_STORED = 100_000
IN_FLIGHT = 1_000
CLIENTS = 4
"""The original's listening socket drops connections when many more arrive together."""
LOAD_SECONDS = 4

SEED = """
import sys
from threadlang import DryRunClient, RunStore, parse_program, run_durable
program, store = parse_program(sys.argv[1]), RunStore("runs.db")
for n in range(int(sys.argv[2])):
    run_durable(program, {"x": str(n)}, store, llm_client=DryRunClient())
store.close()
"""

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _get(url: str) -> bytes:
    with _opener.open(url, timeout=120) as response:
        return response.read()


def _seed(python: str, folder: str, runs: int) -> None:
    words = [python, "-c", SEED, TWO_STEPS, str(runs)]
    subprocess.run(words, cwd=folder, env=environment(), check=True)


@contextmanager
def _serving(python: str, folder: str, *flags: str) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [str(Path(python).with_name("threadlang-serve"))]
    if python == sys.executable:
        program = [python, "-m", "threadlang", "serve"]
    else:
        flags += ("--max-retained", str(10 * MOST_STORED))
    words = [*program, "--store", "runs.db", "--port", str(port), *flags]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    url, keyed = f"http://127.0.0.1:{port}", environment(ANTHROPIC_API_KEY="none")
    with subprocess.Popen(words, cwd=folder, env=keyed, **quiet) as process:

        def listening() -> bool:
            assert process.poll() is None, f"{words} ended"
            with suppress(OSError):
                return bool(_get(f"{url}/healthz"))
            return False

        try:
            until(listening, 120)
            yield url, psutil.Process(process.pid)
        finally:
            process.kill()


async def _submit(url: str, most: int, seconds: float) -> int:
    """Submit up to `most` runs for up to `seconds`, and say how many were accepted."""
    numbers, deadline = iter(range(most)), time.monotonic() + seconds

    async def client(session: aiohttp.ClientSession) -> int:
        accepted = 0
        for n in numbers:
            body = {"source": TWO_STEPS, "inputs": {"x": str(n)}}
            async with session.post(f"{url}/runs", json=body) as response:
                assert response.status in (201, 429), await response.text()
                accepted += response.status == 201
                await response.read()
            if time.monotonic() > deadline:
                break
        return accepted

    async with aiohttp.ClientSession() as session:
        return sum(await asyncio.gather(*(client(session) for _ in range(CLIENTS))))


def _is_idle(url: str) -> bool:
    return not any(json.loads(_get(f"{url}/readyz"))["queue"].values())


def _latency_ms(url: str) -> float:
    times: list[float] = []
    while len(times) < 5 or (len(times) < 100 and sum(times) < 1):
        start = time.perf_counter()
        _get(url)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def _speeds(python: str, stored: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        _seed(python, folder, stored)
        with _serving(python, folder, "--backend", "dry-run") as (url, _):
            latencies = [_latency_ms(f"{url}/"), _latency_ms(f"{url}/metrics")]
            start = time.perf_counter()
            accepted = asyncio.run(_submit(url, 20_000, LOAD_SECONDS))
            until(lambda: _is_idle(url), 120)
            rate = accepted / (time.perf_counter() - start)
            assert json.loads(_get(f"{url}/metrics"))["by_status"] == {
                "completed": stored + accepted
            }
    return [rate, *latencies]


def _peak_megabytes(python: str, backend: str) -> float:
    """The most resident memory, sampled while runs gather at the provider and then finish."""
    with tempfile.TemporaryDirectory() as folder, Model(hold="first") as model:
        base_url = model.openai_url if backend == "openai" else model.anthropic_url
        flags = "--backend", backend, "--base-url", base_url, "--workers", str(IN_FLIGHT)
        with _serving(python, folder, *flags) as (url, process):
            sizes = []

            def asked(calls: int) -> bool:
                sizes.append(process.memory_info().rss)
                return len(model.requests) >= calls

            assert asyncio.run(_submit(url, IN_FLIGHT, 40)) == IN_FLIGHT
            until(lambda: asked(IN_FLIGHT), 15)
            model.release.set()
            # Some of the original's runs fail on a locked database, and make no second call.
            until(lambda: asked(2 * IN_FLIGHT) or _is_idle(url), 120)
    return max(sizes) / 1e6


def measure(original_python: str) -> list[dict]:
    """Rows of `name`, `unit`, `ours` and `original`."""
    kinds = [("completed runs", "runs/s"), ("dashboard", "ms"), ("/metrics", "ms")]
    figures = {
        STORED: (_speeds(sys.executable, STORED), _speeds(original_python, STORED)),
        MOST_STORED: (_speeds(sys.executable, MOST_STORED), [None] * len(kinds)),
    }
    rows = [
        (f"Server, {stored:,} stored runs: {name}", unit, ours, original)
        for stored, both in figures.items()
        for (name, unit), ours, original in zip(kinds, *both, strict=True)
    ]
    name = f"Server, peak memory with {IN_FLIGHT:,} runs in flight"
    both = [_peak_megabytes(python, "openai") for python in (sys.executable, original_python)]
    rows.append((f"{name}: openai", "MB", *both))
    rows.append((f"{name}: anthropic", "MB", _peak_megabytes(sys.executable, "anthropic"), None))
    return [dict(zip(("name", "unit", "ours", "original"), row, strict=True)) for row in rows]


if __name__ == "__main__":
    for row in measure(sys.argv[1]):
        print(json.dumps(row))
