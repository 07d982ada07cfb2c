"""Helpers that tests of several features share."""

import asyncio
import atexit
import itertools
import os
import socket
import subprocess
import sys
import types
from functools import lru_cache
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from runtime_support import AgentTurn
from threadlang import parse_program
from threadlang.codegen import generate

ROOT = Path(__file__).parent.parent
MYPY_CACHE = ROOT / ".mypy_cache/tests"
_numbers = itertools.count()

_never_listens = socket.socket()
_never_listens.bind(("127.0.0.1", 0))
atexit.register(_never_listens.close)
NOWHERE = f"http://127.0.0.1:{_never_listens.getsockname()[1]}"  # Refuses every connection.


def module_from_code(code):
    module = types.ModuleType(f"generated_{next(_numbers)}")
    sys.modules[module.__name__] = module  # dataclasses and pickle look a class's module up.
    exec(compile(code, module.__name__, "exec"), vars(module))
    return module


program_of = lru_cache(8)(parse_program)
"""Tests that follow each other often try one source on each engine, or with other replies."""


@lru_cache(8)
def _code_of(source, formatted):
    return generate(program_of(source), formatted=formatted)


def load_module(source, *, formatted=False):
    """The generated module of a source that imports nothing. Each call gives a new one."""
    return module_from_code(_code_of(source, formatted))


def mypy_errors(folder):
    """What `mypy --strict` says of the files in a folder, a line each.

    It reads our runtime but no installed library, which would take ten times as long. A generated
    module names none, and `make lint` checks the committed ones with them all.
    """
    command = [sys.executable, "-m", "mypy", "--strict", "--enable-error-code=possibly-undefined"]
    # The workers share a cache, of files: mypy replaces those whole, but it would lock a database.
    command += ["--config-file=", f"--cache-dir={MYPY_CACHE}", "--no-sqlite-cache"]
    command += ["--no-error-summary", "--follow-imports=silent", "--no-site-packages", "."]
    environment = os.environ | {"MYPYPATH": str(ROOT), "PYTHONUTF8": "1"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    return [line for line in (done.stdout + done.stderr).splitlines() if ": note: " not in line]


def effort(count):
    """How many generated cases to try. THREADLANG_TEST_EFFORT multiplies it."""
    return count * int(os.environ.get("THREADLANG_TEST_EFFORT", "1"))


def examples(count):
    """Seeded Hypothesis settings."""
    return settings(
        max_examples=effort(count),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def texts(longest):
    """Like `st.text()`, which takes seconds to work out that UTF-8 lacks only surrogates."""
    return st.text(st.characters(exclude_categories=["Cs"]), max_size=longest)


def finish(coroutine):
    """`asyncio.run`, which on Python 3.11 would spend time on the `repr` of a large result."""
    results = []

    async def main():
        results.append(await coroutine)

    asyncio.run(main())
    return results[0]


def thread(steps, emit='text { "done" }', *, inside="", before=""):
    return f"{before}\nthread T {{ {inside} steps {{ {steps} }} emit {emit} }}"


class Replies:
    """A plain client that gives these replies in order, or else repeats each prompt."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.prompts = []

    def complete(self, model, prompt):
        self.prompts.append(prompt)
        return self.replies.pop(0) if self.replies else prompt

    def agent_step(self, model, messages, tools):
        self.messages, self.tools = messages, tools
        return self.replies.pop(0) if self.replies else AgentTurn(messages[-1]["content"])
