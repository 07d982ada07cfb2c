"""Other processes, for tests of what a store does among them."""

import os
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import pytest

NEEDS_FORK = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

_SHELL = """import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
for statement in sys.argv[2:]:
    try:
        print(db.execute(statement).fetchall())
    except sqlite3.Error as error:
        print(error)
db.close()"""


def fork(work):
    """Start a process whose exit code is what `work` returns."""
    if process := os.fork():
        return process
    code = 99
    try:
        code = work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code if isinstance(code, int) else 0)


def exit_code(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def is_sound(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def sql_elsewhere(path, *statements):
    """The rows or the error of each statement, in a program that knows only SQLite."""
    words = [sys.executable, "-S", "-c", _SHELL, path, *statements]
    return subprocess.check_output(words, encoding="utf-8").splitlines()
