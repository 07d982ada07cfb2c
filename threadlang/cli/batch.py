"""`threadlang batch`."""

import io
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Annotated, BinaryIO, TextIO

import runtime_support as rt
from runtime_support import StoreError
from runtime_support.limits import DEFAULT_CONCURRENCY
from runtime_support.store import RunStore

from ..engine import workflow_of
from ..execir.attached import reads_file_names
from ..experiments.batch import Batch
from ..experiments.many import Outcome
from ..experiments.reruns import BatchPlan, RerunRefused
from ..experiments.results import result_writer
from ..experiments.rows import Row, Rows, UnreadableRows
from ..files import replacing
from ..terminal import count, note
from .commands import FAILED, WAITING, Option, UsageError, as_bad_usage, quote_provider, report
from .flags import BackendFlags, WorkflowFlags
from .live import progress_bar
from .loading import locate_tools
from .running import until_terminated
from .shell import print_question, this_command
from .sources import FromIR, SourceFile, check_output, load_program


def batch(
    source: SourceFile,
    inputs: Annotated[str, Option(metavar="FILE", help="The rows: CSV or JSON lines; - is stdin.")],
    store: Annotated[
        str, Option(metavar="PATH", help="Where each row's run is kept.", may_be_empty=False)
    ],
    provider: BackendFlags,
    settings: WorkflowFlags,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="The results: .csv or JSON lines.")
    ] = "-",
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="The most rows that run at once.")
    ] = DEFAULT_CONCURRENCY,
    rerun: Annotated[
        bool, Option(help="Run every row anew, and repeat its writes.", once=True)
    ] = False,
    keep: Annotated[bool, Option(help="Keep rows that finished with other settings.")] = False,
    from_ir: FromIR = False,
) -> int:
    """Run a workflow over many rows. Running it again continues where it stopped."""
    workflow = workflow_of(program := load_program(source, from_ir))
    if rerun and keep:
        raise UsageError("--rerun cannot go with --keep")
    if output != "-":
        check_output("-o", output, {"SOURCE": source, "--inputs": inputs, "--store": store})
    options, tools = settings.options(workflow), settings.load()
    client = provider.client_for(workflow)
    config = workflow.configure(client, tools, options, durable=True)
    home = os.path.dirname(os.path.realpath(store))  # A project may move, with its store.
    shaping = {
        **provider.describe(client),
        "--tools": settings.tools and _relative(locate_tools(settings.tools), home),
        "--mcp": ", ".join(sorted(str(rt.McpAddress(each)) for each in settings.mcp or ())) or None,
    }
    tally, plan = _Tally(inputs, store), None
    on_busy = cache(lambda: note("another process is running some of these rows; waiting for it"))
    try:
        with _copy_of(inputs) as file, _results(output) as results, redirect_stdout(sys.stderr):
            rows = Rows(file, inputs, workflow.inputs)
            if not any(rows):
                raise UnreadableRows("holds no rows")
            with RunStore(store) as stored:
                plan = BatchPlan(
                    workflow,
                    config,
                    stored,
                    rows,
                    _relative(source, home),
                    shaping,
                    rerun=rerun,
                    keep=keep,
                    file_names=reads_file_names(program),
                )
                if plan.continues_rerun:
                    note("continuing the last --rerun of these rows, which did not finish")
                running = Batch(plan, on_busy)
                write = result_writer(results, output, workflow.output, bool(plan.dry))
                total = len(plan.runs) + len(plan.problems)
                with progress_bar("rows", total, running.spending.progress) as advance:

                    def deliver(row: Row, outcome: Outcome) -> None:
                        write(row.line, outcome)
                        tally.add(row, outcome)
                        advance()

                    until_terminated(running.run(rows, concurrency, deliver))
                results.flush()
                if not (tally.statuses["waiting"] or (plan.writes and tally.statuses["failed"])):
                    plan.end_rerun()
    except UnreadableRows as error:
        raise UsageError(f"--inputs {inputs} {error}") from None
    except RerunRefused as error:
        raise UsageError(str(error)) from None
    except (KeyboardInterrupt, StoreError, rt.LLMError, rt.BudgetError) as error:
        code = report(error)
        if plan and isinstance(error, rt.BudgetError):
            earlier = sum(run.status == "completed" for run in plan.runs.values())
            completed = earlier + tally.statuses["completed"] - tally.reused
            note(f"{completed} of {count(len(plan.runs), 'row')} completed")
        if plan or isinstance(error, KeyboardInterrupt):
            more = ["--rerun"] if rerun and not plan else []
            note(f"continue with: {this_command(*more, after=error)}")
        return code
    if cost := running.spending.summary():
        note(cost)
    note(f"{tally} (dry run)" if plan.dry else str(tally))
    if tally.exit_code:
        note(f"continue with: {this_command()}")
    return tally.exit_code


class _Tally:
    """Counts how the rows ended, and tells the user of each that did not complete."""

    def __init__(self, inputs: str, store: str) -> None:
        self._inputs, self._store = inputs, store
        self.statuses: Counter[str] = Counter()
        self.reused = 0

    def add(self, row: Row, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.reused += outcome.reused
        if outcome.status != "completed":
            wanted = rt.wanted_by(*outcome.details.values())
            problem = outcome.error or f"run {outcome.run_id} waits for {wanted}"
            note(f"{self._inputs}:{row.line}: {problem}")
        if isinstance(outcome.cause, rt.LLMError):
            quote_provider(outcome.cause)
        for site, question in outcome.waiting.items():
            details = outcome.details[site]
            print_question(site, question, details, outcome.run_id, "--store", self._store)

    @property
    def exit_code(self) -> int:
        if self.statuses["failed"] or self.statuses["invalid"]:
            return FAILED
        return WAITING if self.statuses["waiting"] else 0

    def __str__(self) -> str:
        parts = [f"{number} {status}" for status, number in sorted(self.statuses.items())]
        if self.reused:
            parts.append(f"{self.reused} reused from the store")
        return ", ".join([count(self.statuses.total(), "row"), *parts])


def _relative(path: str, folder: str) -> str:
    try:
        return os.path.relpath(os.path.realpath(path), folder)
    except ValueError:  # On another drive.
        return os.path.realpath(path)


@contextmanager
def _copy_of(path: str) -> Iterator[BinaryIO]:
    """The rows are read more than once. A pipe cannot be, and a file may be saved in between."""
    with tempfile.TemporaryFile() as copy:
        with (
            as_bad_usage(OSError, subject="--inputs"),
            nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file,
        ):
            shutil.copyfileobj(file, copy)
        yield copy


@contextmanager
def _results(path: str) -> Iterator[TextIO]:
    """The results of an earlier batch stay until this one has all of its own."""
    if path == "-":
        yield sys.stdout
        return
    with replacing() as open_file, open_file(Path(path)) as file:
        yield (text := io.TextIOWrapper(file, "utf-8", "backslashreplace", newline=""))
        text.detach()
