"""What editors, CI and hooks call: other formats of `check`, `fmt -` and `compile --watch`."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import threading

import pytest

from tests.cli.workflows import BROKEN, HELLO, UNUSED_CONTEXT, importing
from tests.support import ROOT

MISSPELT = 'thread T {\r\n  inputs { name: string }\r\n  emit text { "🧵" + inputs.nme }\r\n}\r\n'


def test_json_gives_each_place_in_characters(cli, write):
    write("t.thread", MISSPELT)
    code, out, _ = cli("check", "t.thread", "--json")
    (found,) = json.loads(out)
    assert (code, found["path"], found["severity"]) == (2, "t.thread", "error")
    assert (found["line"], found["end_line"], found["hint"]) == (3, 3, "did you mean `name`?")
    assert MISSPELT.split("\n")[2][found["column"] - 1 : found["end_column"] - 1].endswith("nme")
    assert cli("check", "t.thread", "--format", "json").out == out


@pytest.mark.parametrize(
    ("text", "code", "severities"),
    [(HELLO, 0, []), (UNUSED_CONTEXT, 1, ["warning"]), (b"\xff\xfe", 2, ["error"])],
)
def test_every_format_exits_alike(cli, write, text, code, severities):
    write("t.thread", text)
    runs = [cli("check", ".", "--strict", "--format", form) for form in ("text", "json", "github")]
    assert [run.code for run in runs] == [code] * 3
    assert [found["severity"] for found in json.loads(runs[1].out)] == severities
    assert re.findall(r"^::(\w+) ", runs[2].out, re.MULTILINE) == severities


def test_a_file_that_cannot_be_read_has_no_line(cli):
    (found,) = json.loads(cli("check", "gone.thread", "--json").out)
    assert (found["path"], found["line"], found["end_column"]) == ("gone.thread", None, None)


def test_an_annotation_is_one_line_and_names_the_file_from_the_root(
    cli, write, folder, monkeypatch
):
    write("app/a,b%.thread", MISSPELT)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(folder))
    monkeypatch.chdir("app")
    (line,) = cli("check", ".", "--format", "github").out.splitlines()
    assert line.startswith("::error file=app/a%2Cb%25.thread,line=3,col=")
    assert line.endswith("%0Ahint: did you mean `name`?")


@pytest.fixture
def pipe(cli, monkeypatch):
    def pipe(data, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli("fmt", "-", *flags)

    return pipe


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_stdin_is_formatted_as_a_file_is(cli, write, pipe, newline):
    messy = f"# é{newline}{' '.join(HELLO.split())}".encode()
    path = write("t.thread", messy)
    cli("fmt", path)
    tidy = path.read_bytes()
    assert pipe(messy) == pipe(tidy) == (0, tidy.decode(), "")
    assert (pipe(messy, "--check").code, pipe(tidy, "--check").code) == (1, 0)


@pytest.mark.parametrize("data", [b"thread {", HELLO.encode("utf-16"), b" " * 3_000_000], ids=len)
def test_bad_stdin_prints_nothing_that_could_replace_a_buffer(pipe, data):
    code, out, err = pipe(data)
    assert (code, out) == (2, "") and err.startswith("<stdin>:")


@pytest.mark.parametrize(
    "words",
    [
        "fmt - t.thread",
        "check t.thread --json --format github",
        "compile t.thread --watch --check",
        "compile gone --watch",
    ],
)
def test_what_makes_no_sense_is_refused(cli, write, words):
    write("t.thread", HELLO)
    code, out, err = cli(*words.split())
    assert (code, out) == (2, "") and err.startswith("error: ")


def test_watch_follows_edits_errors_imports_and_new_folders(write, folder):
    def wait_for(text):
        assert any(text in line for line in process.stderr), text

    write("flows/outer.thread", importing("../lib/hello.thread"))
    command = [sys.executable, "-m", "threadlang", "compile", "flows", "--watch"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            wait_for("cannot import")
            write("lib/hello.thread", HELLO)
            wait_for("hello_flow.py")
            write("lib/draft", BROKEN).replace("lib/hello.thread")  # As editors save.
            wait_for("hello.thread:1:")
            shutil.rmtree("lib")
            wait_for("cannot import")
            write("lib/hello.thread", HELLO)
            write("flows/new/deep/more.thread", HELLO)
            wait_for("more_flow.py")
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()
    assert process.returncode == 143
    assert (folder / "flows/outer_flow.py").is_file()


def test_the_hooks_name_commands_that_work(cli, write):
    hooks = (ROOT / ".pre-commit-hooks.yaml").read_text("utf-8")
    fmt, check = map(shlex.split, re.findall(r"entry: threadlang (.*)", hooks))
    path = write("t.thread", HELLO)
    assert (cli(*fmt, path).code, cli(*check, ".").code) == (0, 1)
    cli("compile", path)
    assert cli(*check, ".").code == 0
