import json
import os
from contextlib import ExitStack

import pytest

from tests.server.browser import CHROMIUM, chromium
from tests.server.harness import Model, Server

FAULTY = """
from runtime_support import default_registry

def broken() -> str:
    "Fails."
    raise OSError("no disk")

TOOLS = [broken, default_registry().get("calculator")]
"""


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


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    (folder / "prices.json").write_text(json.dumps({"m": {"input": 1000, "output": 1000}}))
    (folder / "faulty.py").write_text(FAULTY)
    flags = "--prices", "prices.json", "--tools", "faulty.py", "--max-concurrency", "8"
    with Model() as model, Server(folder, *model.flags, *flags, cold=True) as server:
        yield server, model


@pytest.fixture
def shared(_shared):
    """Like `dry`, a server for many tests, and its model, which each test finds as new."""
    server, model = _shared
    model.script, model.requests, model.hold = [model.echo], [], None
    model.release.clear()
    yield server, model
    model.release.set()
    server.settle()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, no test can call `asyncio.run`."""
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
