"""The input bill of work that shares a document, on the simulated provider's Anthropic cache."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1]))

from tests.account import Account  # noqa: E402
from tests.provider import Provider, Reply  # noqa: E402

TURNS, LATENCY = 15, 0.25
ROWS = {
    "24 questions on one document, in parallel": "questions",
    "An agent's 15 turns on that document": "agent",
    "24 calls that share nothing": "unrelated",
}


def saving(python, contender, work):
    """How many times less than with no cache. Below 1 is dearer."""
    lookups = [Reply(tools=[(f"call_{n}", "look_up", {"page": n})]) for n in range(TURNS - 1)]
    account = Account(latency=LATENCY)
    with Provider(*lookups * (work == "agent"), "ok", account=account) as provider:
        script = HERE / "cached_runs.py"
        subprocess.run([python, script, contender, work, provider.anthropic_url], check=True)
    return account.bill.prompt / account.bill.input_cost


def measure(peers_python):
    contenders = {
        "ours": (sys.executable, "ours"),
        "pydantic-ai": (peers_python, "pydantic_ai"),
        "pydantic-ai, caching on": (peers_python, "pydantic_ai_cached"),
    }
    return [
        {"Times less than uncached": title}
        | {name: saving(*who, work) for name, who in contenders.items()}
        for title, work in ROWS.items()
    ]
