"""Commands for the user to paste into a shell."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable


def shell_line(words: Iterable[object]) -> str:
    """One command, quoted for this platform's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def as_argument(path: os.PathLike[str] | str) -> str:
    """A path that cannot be taken for a flag."""
    text = os.fspath(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def this_program() -> list[str]:
    """The words that started this process, without its arguments."""
    script, name = sys.argv[0], os.path.basename(sys.argv[0])
    if shutil.which(name) == script:
        return [name]
    return sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]


def threadlang_program() -> list[str]:
    """The words that start `threadlang`."""
    return ["threadlang"] if shutil.which("threadlang") else [sys.executable, "-m", "threadlang"]
