"""Python processes that start at once, as forks of one that has already imported the product.

They are real processes, with their own signals, files and exit code. But they skip the start and
the end of the interpreter. So use `subprocess` to test what is imported, a variable that Python
reads as it starts, or what happens on exit.
"""

import multiprocessing
import os
import runpy
import shutil
import sys
from multiprocessing.connection import Connection
from subprocess import PIPE, CompletedProcess, TimeoutExpired
from tempfile import TemporaryFile

IMPORTED = [
    "black",
    "genai_prices.data",
    "genai_prices.data_snapshot",
    "runtime_support.clients.http_transport",
    "runtime_support.clients.openai_compat",
    "runtime_support.temporal",
    "threadlang.cli.batch",
    "threadlang.cli.run",
    "threadlang.cli.serve",
    __name__,
]


class Popen:
    """Like `subprocess.Popen` with text pipes, for `python -m`, a script or one of our commands."""

    def __init__(self, words, *, cwd=".", env=os.environ, stdout=1, stderr=2):
        self.args = [*map(str, words)]
        self.stdout, out = _open_output(stdout)
        self.stderr, err = _open_output(stderr)
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(IMPORTED)
        with out, err:
            given = self.args, os.path.abspath(cwd), {**env}, out, err
            self._process = context.Process(target=_main, args=given, daemon=True)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.wait()
        for pipe in filter(None, [self.stdout, self.stderr]):
            pipe.close()


def run(words, **options):
    """Like `subprocess.run`, capturing the output as text."""
    with TemporaryFile("w+", encoding="utf-8") as out, TemporaryFile("w+", encoding="utf-8") as err:
        with Popen(words, stdout=out.fileno(), stderr=err.fileno(), **options) as process:
            code = process.wait(120)
        out.seek(0)
        err.seek(0)
        return CompletedProcess(words, code, out.read(), err.read())


def _open_output(target):
    """Our end, if it is a pipe, and the child's, in the form that multiprocessing can pass on."""
    if target != PIPE:
        return None, Connection(os.dup(target))
    reader, writer = os.pipe()
    return open(reader, encoding="utf-8"), Connection(writer)


def _main(words, cwd, env, out, err):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(out.fileno(), 1)
    os.dup2(err.fileno(), 2)
    sys.stdout = open(1, "w", 1, "utf-8", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    if words[0] != sys.executable:
        words = [sys.executable, shutil.which(words[0]), *words[1:]]
    sys.orig_argv = words
    if words[1] == "-m":
        sys.argv = words[2:]
        sys.path.insert(0, cwd)
        runpy.run_module(words[2], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words[1:]
        sys.path.insert(0, os.path.dirname(os.path.abspath(words[1])))
        runpy.run_path(words[1], run_name="__main__")
