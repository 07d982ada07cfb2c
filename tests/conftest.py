import compileall
import gc
import signal
import sys

import pytest

from tests.commands import cli, folder, spawn, write
from tests.support import ROOT, finish, load_module, program_of
from threadlang import arun_program, run_program

__all__ = ["cli", "folder", "spawn", "write"]

LONGEST = (
    "tests/durable/test_crashes.py",
    "tests/server/test_openapi.py",
    "tests/temporal/test_commands.py",
    "tests/test_docs.py",
)
"""These go first, so that no worker is left with a long test when the others have finished."""


def pytest_configure(config):
    sys.dont_write_bytecode = False  # Else pytest rewrites every test's assertions at each run.
    if not hasattr(config, "workerinput"):
        # A job in the background inherits SIGINT ignored, and would pass that on.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile these again.
        for package in ("runtime_support", "threadlang", "codegen_templates"):
            compileall.compile_dir(ROOT / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a process or a clock, so one more worker keeps every core busy."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection imports lasts to the end, so the garbage collector need never search it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _no_certificates(tmp_path_factory):
    """Tests talk only to loopback, so no client need spend time loading the world's authorities."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("certificates")))
        yield


@pytest.fixture(params=["run", "arun", "interpreter", "async interpreter"])
def run(request):
    """Runs a source on one engine: `run(source, inputs, **keywords)`."""

    def run(source, inputs=None, **keywords):
        inputs = {} if inputs is None else inputs
        match request.param:
            case "run":
                return load_module(source).run(inputs, **keywords)
            case "arun":
                return finish(load_module(source).arun(inputs, **keywords))
            case "interpreter":
                return run_program(program_of(source), inputs, **keywords)
        return finish(arun_program(program_of(source), inputs, **keywords))

    return run
