import asyncio

import pytest

from tests.commands import cli, folder, spawn, write
from tests.support import load_module
from threadlang import arun_program, parse_program, run_program

__all__ = ["cli", "folder", "spawn", "write"]


@pytest.fixture(params=["run", "arun", "interpreter", "async interpreter"])
def run(request):
    """Runs a source on one engine: `run(source, inputs, **keywords)`."""

    def run(source, inputs=None, **keywords):
        inputs = {} if inputs is None else inputs
        match request.param:
            case "run":
                return load_module(source).run(inputs, **keywords)
            case "arun":
                return asyncio.run(load_module(source).arun(inputs, **keywords))
            case "interpreter":
                return run_program(parse_program(source), inputs, **keywords)
        return asyncio.run(arun_program(parse_program(source), inputs, **keywords))

    return run
