import os

import pytest


@pytest.fixture(scope="session")
def address():
    """The test server. CI must have one; elsewhere these tests are optional."""
    if found := os.environ.get("THREADLANG_TEST_TEMPORAL"):
        return found
    missing = "set THREADLANG_TEST_TEMPORAL to the HOST:PORT of a Temporal server"
    return pytest.fail(missing) if os.environ.get("CI") == "true" else pytest.skip(missing)


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    """Keep the developer's own namespace, profile and keys away from the test server."""
    for name in [*os.environ]:
        if name.startswith("TEMPORAL_") or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "no-temporal.toml"))
