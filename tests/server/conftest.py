from contextlib import ExitStack

import pytest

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
