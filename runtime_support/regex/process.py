"""Starting a helper process, in whatever kind of program this is.

In a frozen application (PyInstaller, Nuitka) or an embedded interpreter (uWSGI), `sys.executable`
is the application, which must not start a second time. There the helper is a fork of this process.
"""

import gc
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import NoReturn

from ..limits import MAX_REGEX_SECONDS
from . import helper

# The helper is imported, not run by its path, because it may be in a zip file or only compiled.
_PROGRAM = (
    f"import sys; sys.path.append(sys.argv[1]); import helper; helper.serve({MAX_REGEX_SECONDS})"
)


def _has_python() -> bool:
    frozen = hasattr(sys, "frozen") or "__compiled__" in globals()
    path = sys.executable or ""
    named_so = os.path.basename(path).lower().startswith(("python", "pypy"))
    return not frozen and named_so and os.path.isfile(path)


def can_start() -> bool:
    """False only for a frozen or embedded interpreter on Windows."""
    return hasattr(os, "fork") or _has_python()


def start() -> "subprocess.Popen[bytes] | Fork":
    if not _has_python():
        return Fork()
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _PROGRAM, os.path.dirname(helper.__file__)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the parent to handle
        creationflags=flags,
    )


class Fork:
    """A helper that is a copy of this process, with as much of `Popen` as the pool uses."""

    returncode: int | None = None

    def __init__(self) -> None:
        (requests, to_helper), (from_helper, answers) = os.pipe(), os.pipe()
        self.stdin = open(to_helper, "wb", buffering=0)  # noqa: SIM115
        self.stdout = open(from_helper, "rb", buffering=0)  # noqa: SIM115
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _become_helper(requests, answers)
        finally:
            os.close(requests)
            os.close(answers)

    def kill(self) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        if self.returncode is None:
            with suppress(ChildProcessError):
                os.waitpid(self.pid, 0)
            self.returncode = 0


def _become_helper(requests: int, answers: int) -> NoReturn:
    """Let go of the application's files, sockets and signal handlers, and never return to it."""
    try:
        gc.disable()  # A finalizer of the application's might close or delete something.
        os.setsid()
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        os.dup2(requests, 0)
        os.dup2(answers, 1)
        os.closerange(2, os.sysconf("SC_OPEN_MAX"))
        helper.serve(MAX_REGEX_SECONDS)
    finally:
        os._exit(0)
