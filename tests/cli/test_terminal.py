import os
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.cli.workflows import HELLO, TWO
from tests.provider import Provider

pty = pytest.importorskip("pty")


def test_a_terminal_shows_the_running_step_and_obeys_no_reply(write):
    write("two.thread", TWO)
    shown = threading.Event()
    ours, theirs = pty.openpty()
    screen = b""
    with Provider("one", lambda _: shown.wait(20) and "a\x1b]0;title\x07b") as provider:
        backend = ["--backend", "openai", "--base-url", provider.openai_url]
        with subprocess.Popen(
            ["threadlang", "two.thread", "--input", "topic=x", *backend],
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm"},
        ) as process:
            os.close(theirs)
            with suppress(OSError):
                while chunk := os.read(ours, 4096):
                    screen += chunk
                    if b" second " in screen:
                        shown.set()
    os.close(ours)
    assert process.returncode == 0 and shown.is_set()
    assert screen.endswith(b"a\\x1b]0;title\\x07b\r\n")


def test_stream_prints_tokens_and_marks_a_rejected_reply(cli, write):
    write("two.thread", TWO.replace("inputs.topic }", "inputs.topic expect { max_chars 5 } }"))
    with Provider("far too long", "short", "the end") as provider:
        backend = ["--backend", "openai", "--base-url", provider.openai_url]
        _, out, err = cli("two.thread", "--input", "topic=x", "--stream", *backend)
    assert out == "the end\n"
    assert err == "[first] far too long\n[first] (withdrawn)\n[first] short\n[second] the end\n"


@pytest.mark.parametrize("words", [["hello.thread", "--input", "name=x"], ["--help"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_quiet(write, words, unbuffered):
    write("hello.thread", HELLO)
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(
        ["threadlang", *words], stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
