import json

import pytest

from tests.evals.models import PRICES
from tests.provider import Provider


@pytest.fixture
def provider():
    with Provider("yes") as provider:
        yield provider


@pytest.fixture
def command(cli, write, provider):
    """Runs a command on flow.thread and cases.csv, against the provider."""
    write("prices.json", json.dumps(PRICES))
    flags = ["--backend", "openai", "--base-url", provider.openai_url, "--prices", "prices.json"]
    return lambda name, *more: cli(name, "flow.thread", "--cases", "cases.csv", *flags, *more)
