"""400 runs at once against limits that the client is not told, on the simulated provider."""

import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1]))

from tests.account import Account, Refusal  # noqa: E402
from tests.provider import Provider  # noqa: E402

RUNS, LATENCY, CHANGE_SECONDS = 400, 0.25, 5
ROWS = {
    "12 at a time": {"at_once": 12},
    "25 a second": {"requests_per_second": 25},
    "30 in each second": {"requests_per_second": 30, "refills": False},
    "8,000 tokens a second": {"tokens_per_second": 8000},
    "30 a second, then 15": {"requests_per_second": 30, "then": 15},
    "10 a second, then 50": {"requests_per_second": 10, "then": 50},
    "25 a second for two processes": {"requests_per_second": 25, "processes": 2},
}


class Watched(Account):
    """It keeps when each request came and whether it was refused, and may change its rate."""

    def __init__(self, then=None, **settings):
        super().__init__(latency=LATENCY, **settings)
        self.first_rate, self.then, self.arrivals = self.requests_per_second, then, []

    def serve(self, request):
        self.arrivals.append(arrival := [time.monotonic(), False])
        if self.then and arrival[0] > self.arrivals[0][0] + CHANGE_SECONDS:
            self.requests_per_second = self.then
        try:
            return super().serve(request)
        except Refusal:
            arrival[1] = True
            raise

    def least_seconds(self):
        """From the first request to the last reply, for a client that knew the limit."""
        if self.at_once:
            return RUNS / self.at_once * LATENCY
        if self.tokens_per_second:
            return self.bill.prompt / self.tokens_per_second - self.window + LATENCY
        if self.then:
            left = RUNS - self.first_rate * (CHANGE_SECONDS + self.window)
            return CHANGE_SECONDS + left / self.then + LATENCY
        return RUNS / self.first_rate - self.window + LATENCY


def attempt(python, contender, processes=1, **limits):
    account = Watched(**limits)
    with Provider("ok", account=account) as provider:
        script = HERE / "limited_runs.py"
        command = [python, script, contender, provider.openai_url, str(RUNS // processes)]
        started = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(processes)]
        failed = sum(int(process.communicate()[0].split()[-1]) for process in started)
    if failed:
        return f"{failed} fail"
    seconds = account.arrivals[-1][0] + LATENCY - account.arrivals[0][0]
    later = [refused for _, refused in account.arrivals[RUNS:]]
    refused = sum(later) / max(1, len(later))
    return f"none fails, {seconds / account.least_seconds():.2f}×, {refused:.0%} refused"


def measure(peers_python):
    contenders = {
        "ours": (sys.executable, "ours"),
        "pydantic-ai": (peers_python, "pydantic_ai"),
        "BAML": (peers_python, "baml"),
    }
    return [
        {"Limit": title, "Headers": "yes" if headers else "no"}
        | {name: attempt(*who, headers=headers, **limits) for name, who in contenders.items()}
        for title, limits in ROWS.items()
        for headers in (False, True)
    ]
