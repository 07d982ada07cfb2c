import asyncio

import pytest

import runtime_support as rt
from tests.support import load_module, program_of
from threadlang import run_program


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as opened:
        yield opened


@pytest.fixture(params=["interpreter", "module", "async module"])
def run(request):
    """Runs a source with no inputs. `shop` is both its client and its tools."""

    def run(source, shop=None, **options):
        if request.param == "interpreter":
            return run_program(program_of(source), {}, shop, shop, **options)
        workflow = load_module(source).WORKFLOW
        if request.param == "module":
            return workflow.run({}, shop, shop, options)
        return asyncio.run(workflow.arun({}, shop, shop, options))

    return run
