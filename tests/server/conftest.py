import os
from contextlib import ExitStack

import pytest

from tests.server.browser import CHROMIUM, chromium
from tests.server.harness import Model, Server


@pytest.fixture
def start(tmp_path):
    """Starts servers that share one store, and ends them with the test."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Server(tmp_path, *flags, **options))


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture(scope="session")
def dry(tmp_path_factory):
    """One dry-run server for the tests that do not mind each other's runs."""
    with Server(tmp_path_factory.mktemp("dry"), "--dry-run") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that must break no rule of its policy, and ask nothing of another host."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent))
        yield page
        assert not problems
