import json
import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.workflows import TWO
from tests.provider import Provider
from tests.support import thread

BATCH = ["batch", "two.thread", "--inputs", "rows.jsonl", "--store", "runs.db", "-o", "out.jsonl"]
posix = pytest.mark.skipif(os.name == "nt", reason="POSIX signals and terminals")


@pytest.fixture(autouse=True)
def _files(write):
    write("two.thread", TWO)
    write("rows.jsonl", '{"topic": "a"}\n{"topic": "b"}\n')


def real(provider):
    return ["--backend", "openai", "--base-url", provider.openai_url]


def outputs():
    return [json.loads(line)["output"] for line in Path("out.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_dry_and_real_batches_never_share_results(cli, order):
    with Provider("real") as provider:
        for dry in order * 2:
            assert cli(*BATCH, *real(provider), *["--dry-run"] * dry).code == 0
            assert [output.startswith("[dry-run") for output in outputs()] == [dry, dry]
    assert len(provider.requests) == 4


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_old_results_and_prints_the_command_that_continues(write, spawn, stop):
    write("out.jsonl", "earlier")
    asked, released = threading.Event(), threading.Event()

    def hang(_request):
        asked.set()
        released.wait(30)
        return "late"

    with (
        Provider("one", hang, "two") as provider,
        subprocess.Popen(
            ["threadlang", *BATCH, "--concurrency", "1", *real(provider)],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        assert asked.wait(30)
        process.send_signal(stop)
        err = process.stderr.read()
        released.set()
        assert process.wait() == 128 + stop
        command = re.fullmatch(r"interrupted\ncontinue with: (.*)\n", err)[1]
        assert Path("out.jsonl").read_text() == "earlier"
        assert not [*Path().glob(".threadlang-*")]
        assert spawn(*shlex.split(command), cold=False).code == 0
    assert outputs() == ["two", "two"]
    assert [request.prompt for request in provider.requests].count("One: a") == 1


@posix
def test_a_terminal_shows_progress_through_rows_from_a_pipe():
    ours, theirs = os.openpty()
    shown, screen = threading.Event(), b""

    def reply(request):
        return "done" if request.prompt != "One: b" or shown.wait(20) else "late"

    with (
        Provider(reply) as provider,
        subprocess.Popen(
            ["threadlang", *BATCH, "--inputs", "-", *real(provider)],
            stdin=subprocess.PIPE,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm"},
        ) as process,
    ):
        os.close(theirs)
        with process.stdin:
            process.stdin.write(b"\xef\xbb\xbf" + Path("rows.jsonl").read_bytes())
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
                if b"1/2" in screen:
                    shown.set()
    os.close(ours)
    assert process.returncode == 0 and shown.is_set()
    assert screen.endswith(b"2 rows, 2 completed\r\n")
    assert outputs() == ["done", "done"]


def test_no_output_replaces_the_rows_under_another_name(cli):
    os.link(BATCH[BATCH.index("--inputs") + 1], "alias.jsonl")
    assert "would replace --inputs" in cli(*BATCH, "--dry-run", "-o", "alias.jsonl").err


def test_no_output_replaces_a_store(cli):
    cli(*BATCH, "--dry-run")
    for words in [*BATCH, "--dry-run", "--store", "other.db", "-o"], ["two.thread", "--emit-ir"]:
        code, _, err = cli(*words, "runs.db")
        assert code == 2 and "would replace a store" in err
    assert len(json.loads(cli("runs", "--store", "runs.db", "--json").out)) == 2


def test_a_row_of_another_format_is_told_what_a_row_is(cli, write):
    write("rows.jsonl", 'topic,size\n{"topic": "a"}\n')
    code, _, err = cli(*BATCH, "--dry-run")
    assert code == 1 and "rows.jsonl:1: a row must be a JSON object on one line" in err
    assert "1 completed" in err


def test_a_missing_value_written_as_nan_reaches_no_prompt(cli, write):
    write("rows.jsonl", '{"topic": NaN}')
    code, _, err = cli(*BATCH, "--dry-run")
    assert code == 1 and "`NaN` is not a finite number" in err


def test_a_waiting_row_says_how_to_approve_it(cli, write):
    write("two.thread", thread("step gate { approve { inputs.topic } }"))
    code, _, err = cli(*BATCH)
    assert code == 3
    for words in re.findall(r"with: threadlang (approve .*)", err):
        assert cli(*shlex.split(words)).code == 0
    assert cli(*BATCH).code == 0


@posix
def test_a_full_disk_stops_the_batch_and_it_goes_on_when_there_is_room(write, spawn, cli):
    import resource

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    write("rows.jsonl", "".join(f'{{"topic": "{n}"}}\n' for n in range(20)))
    write("out.jsonl", "earlier")
    with Provider("one", "two", "x" * 600_000, "fine") as provider:
        words = ["threadlang", *BATCH, "--concurrency", "1", *real(provider)]
        full = spawn(*words, preexec_fn=little_room)
        assert full.code == 1 and "disk is full" in full.err and len(provider.requests) == 3
        assert Path("out.jsonl").read_text() == "earlier"
        assert cli(*shlex.split(full.err.split("continue with: ")[1])[1:]).code == 0
    assert outputs() == ["two", *["fine"] * 19] and len(provider.requests) == 41


def test_a_tool_that_a_dry_run_leaves_out_is_named_once(write, cli):
    write("two.thread", thread('step a { agent "m" { tools [save] max_iters 3 "Go" } }'))
    write("mine.py", 'def save(text: str) -> str:\n    """Save."""\n    raise SystemExit(9)\n')
    probe = ["run", "two.thread", "--probe=3", "--store=runs.db"]
    for words in (["run", "two.thread"], probe, BATCH):
        done = cli(*words, "--dry-run", "--tools=mine.py")
        (line,) = [line for line in done.err.splitlines() if "save" in line]
        assert done.code == 0 and line.startswith("warning: dry run: save may have side effects")
