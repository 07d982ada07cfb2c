"""Commands in an empty folder: `cli` runs `threadlang` in this process, and `spawn` any command in
a new one. With `cold=False` that is a fork, as `tests.warm` describes.
"""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import warm
from tests.support import NOWHERE
from threadlang.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ANTHROPIC_API_KEY", "THREADLANG_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("ANTHROPIC_BASE_URL", "THREADLANG_BASE_URL"):
        monkeypatch.setenv(name, NOWHERE)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    return tmp_path


@pytest.fixture
def write(folder):
    def write(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def cli(folder, monkeypatch, capsys):
    def cli(*args, main=main):
        monkeypatch.setattr(sys, "argv", ["threadlang", *map(str, args)])
        monkeypatch.setattr(sys, "orig_argv", [sys.executable, "-m", *sys.argv])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(gc, "freeze", lambda: None)  # It would keep every test's garbage.
    handler, imported = signal.getsignal(signal.SIGTERM), set(sys.modules)
    yield cli
    signal.signal(signal.SIGTERM, handler)
    for name in sys.modules.keys() - imported:
        module = sys.modules[name]
        if str(vars(module).get("__file__") if module else "").startswith(str(folder)):
            del sys.modules[name]


@pytest.fixture
def spawn(folder):
    def spawn(*words, cold=True, **options):
        captured = {"capture_output": True, "encoding": "utf-8", "timeout": 60}
        done = subprocess.run(words, **captured, **options) if cold else warm.run(words, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return spawn
