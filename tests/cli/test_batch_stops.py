"""What a batch does when the provider serves no row, fails on some, or has a limit."""

import sys

import pytest

from runtime_support.clients import retries
from tests.account import Account
from tests.provider import Provider, Raw

ROWS = 100


@pytest.fixture
def provider():
    with Provider("ok") as provider:
        yield provider


@pytest.fixture
def batch(cli, write, provider, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)
    steps = 'steps { step s { llm "m" { inputs.n } } }'
    write(
        "t.thread", f"thread T {{ inputs {{ n: string }} {steps} emit text {{ steps.s.output }} }}"
    )
    write("rows.csv", "n\n" + "".join(f"{n}\n" for n in range(ROWS)))
    files = "t.thread", "--inputs", "rows.csv", "--store", "runs.db", "--concurrency", 4
    return lambda: cli("batch", *files, "--backend", "openai", "--base-url", provider.openai_url)


@pytest.mark.parametrize(
    ("trouble", "cause", "most_requests"),
    [
        (Raw(401), "HTTP 401", 4),
        (Raw(429, {"error": {"type": "insufficient_quota"}}), "out of credit", 4),
        (Raw(400, {"error": {"message": "Your credit balance is too low"}}), "out of credit", 4),
        (Raw(400, [{"error": {"message": "API key not valid."}}]), "key was refused", 4),
        (Raw(503), "HTTP 503", 30 * retries.ATTEMPTS),
    ],
)
def test_it_stops_and_can_continue(batch, provider, trouble, cause, most_requests):
    provider.script = [trouble]
    code, _, err = batch()
    assert code == 1 and cause in err and "continue with: " in err
    assert len(provider.requests) <= most_requests
    provider.script = ["ok"]
    code, out, _ = batch()
    assert (code, out.count('"completed"')) == (0, ROWS)


def test_rows_that_break_the_provider_do_not_stop_the_others(batch, provider):
    provider.script = [lambda request: Raw(500) if request.prompt.endswith("7") else "ok"]
    code, _, err = batch()
    assert code == 1 and "90 completed, 10 failed" in err


def test_the_progress_bar_says_when_calls_are_held_back(batch, provider, write, monkeypatch):
    write("rows.csv", "n\n1\n2\n3\n4\n")
    provider.account = Account(at_once=1, latency=0.15)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "160")
    code, _, err = batch()
    assert code == 0 and "holding back" in err
