"""`threadlang batch`."""

import asyncio
import io
import json
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Annotated, Any, BinaryIO, TextIO

from typer import Option

from runtime_support.cli import BackendFlags, UsageError, WorkflowFlags, note, printable
from runtime_support.cli.commands import FAILED, WAITING, Terminated, explain, report
from runtime_support.cli.flags import flag
from runtime_support.cli.given_inputs import parse_json
from runtime_support.cli.running import print_question
from runtime_support.cli.shell import as_argument, shell_line, this_program
from runtime_support.errors import StoreError
from runtime_support.limits import DEFAULT_CONCURRENCY, MAX_TEXT_CHARS
from runtime_support.store import RunStore

from ..batch import Outcome, Row, run_batch
from ..engine import workflow_of
from .sources import FromIR, SourceFile, count, load_program, refuse_to_replace


def batch(
    source: SourceFile,
    inputs: Annotated[str, Option(metavar="FILE", help="JSON Lines: an object of inputs a line.")],
    store: Annotated[str, Option(metavar="PATH", help="Where each row's run is kept.")],
    provider: BackendFlags,
    settings: WorkflowFlags,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="The results; - is stdout.")
    ] = "-",
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="The most rows that run at once.")
    ] = DEFAULT_CONCURRENCY,
    from_ir: FromIR = False,
) -> int:
    """Run a workflow over many rows. Running it again continues where it stopped."""
    workflow = workflow_of(load_program(source, from_ir))
    if not store:
        raise UsageError("--store is empty")
    for name, path in (("SOURCE", source), ("--inputs", inputs), ("--store", store)):
        if output != "-" and os.path.realpath(output) == os.path.realpath(path):
            raise UsageError(f"-o {output} would replace {name}; name another file")
    if output != "-":
        refuse_to_replace("-o", output)
    options, tools = settings.options(workflow), settings.load_tools()
    client = provider.client_for(workflow)
    statuses: Counter[str] = Counter()
    again = [
        *(*this_program(), "batch", as_argument(source), *["--from-ir"] * from_ir),
        *("--inputs", inputs, "--store", store, *flag("-o", output, default="-")),
        *flag("--concurrency", concurrency, default=DEFAULT_CONCURRENCY),
        *(*provider.words(), *settings.words()),
    ]

    def deliver(outcome: Outcome) -> None:
        line = json.dumps(outcome, ensure_ascii=False)
        results.write(f"{printable(line) if results.isatty() else line}\n")
        statuses[outcome["status"]] += 1
        if outcome["status"] != "completed":
            problem = outcome.get("error") or f"run {outcome['run_id']} waits for approval"
            note(f"{inputs}:{outcome['line']}: {problem}")
        for site, question in outcome.get("waiting", {}).items():
            print_question(site, question, [outcome["run_id"], "--store", store, "--site", site])
        advance()

    try:
        with (
            _opened(inputs) as lines,
            _replacing(output) as results,
            RunStore(store) as options["store"],
            _progress(lines) as advance,
            redirect_stdout(sys.stderr),
        ):
            work = run_batch(
                workflow,
                _rows(lines),
                client,
                tools,
                options,
                concurrency=concurrency,
                deliver=deliver,
            )
            _run_until_terminated(work)
            if not statuses:
                raise UsageError(f"--inputs {inputs} holds no rows")
    except (KeyboardInterrupt, StoreError) as error:
        code = report(error)
        if statuses or isinstance(error, KeyboardInterrupt):
            note(f"continue with: {shell_line(again)}")
        return code
    tally = "".join(f", {number} {status}" for status, number in sorted(statuses.items()))
    note(count(statuses.total(), "row") + tally)
    if statuses["completed"] < statuses.total():
        note(f"continue with: {shell_line(again)}")
    return (
        FAILED if statuses["failed"] or statuses["invalid"] else WAITING * ("waiting" in statuses)
    )


def _run_until_terminated(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM cancels the work, as asyncio has Ctrl-C do, so that each run is released."""

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        await task

    before = signal.getsignal(signal.SIGTERM)
    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        raise Terminated from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _opened(path: str) -> Iterator[TextIO]:
    """A pipe is read to its end first: waiting on it would stall the calls in flight."""
    with ExitStack() as stack:
        try:
            file: BinaryIO = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--inputs {explain(error)}") from None
        if not stack.enter_context(file).seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        yield stack.enter_context(io.TextIOWrapper(file, "utf-8-sig", "surrogateescape"))


def _rows(file: TextIO) -> Iterator[Row]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_TEXT_CHARS + 1), ""), 1):
        if number == 1 and "\0" in line:
            raise UsageError("--inputs is not UTF-8 text; if it is UTF-16, save it as UTF-8")
        if number == 1 and line.lstrip().startswith("["):
            raise UsageError("--inputs holds a JSON array; write one JSON object on each line")
        if len(line) > MAX_TEXT_CHARS:
            while line and not line.endswith("\n"):
                line = file.readline(MAX_TEXT_CHARS)
            yield Row(number, problem=f"the row is over the limit of {MAX_TEXT_CHARS:,} characters")
        elif line.strip():
            yield _row(number, line)


def _row(number: int, line: str) -> Row:
    text = line.strip().removeprefix("\ufeff")
    try:
        line.encode()
        if text.startswith("{"):
            return Row(number, parse_json(text, "the row"))
        problem = 'a row must be a JSON object on one line, such as {"name": "value"}'
    except UnicodeEncodeError as error:
        problem = f"the row is not UTF-8 text: see column {error.start + 1}"
    except UsageError as error:
        problem = str(error).replace("line 1 column", "column")
    return Row(number, problem=problem)


@contextmanager
def _replacing(path: str) -> Iterator[TextIO]:
    """The results of an earlier batch stay until this one has all of its own."""
    settings: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": "\n"}
    if path == "-":
        yield sys.stdout
    elif os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        with open(path, "w", **settings) as file:
            yield file
    else:
        folder, name = os.path.split(target := os.path.realpath(path))
        if not os.path.isdir(folder):
            raise UsageError(f"-o {path}: its directory does not exist")
        with tempfile.TemporaryDirectory(dir=folder, prefix=".threadlang-") as scratch:
            with open(draft := os.path.join(scratch, name), "w", **settings) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if os.path.exists(target):
                shutil.copymode(target, draft)
            os.replace(draft, target)


@contextmanager
def _progress(lines: TextIO) -> Iterator[Callable[[], object]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    start = lines.tell()
    total = sum(1 for _ in _rows(lines))
    lines.seek(start)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(file=sys.stderr)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("rows", total=total)
        yield lambda: progress.advance(task)
