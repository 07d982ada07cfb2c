"""`threadlang eval`, and the flags that `tune` shares with it."""

import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import runtime_support as rt
from runtime_support.limits import DEFAULT_CONCURRENCY
from runtime_support.store import RunStore

from ..engine import workflow_of
from ..experiments.evals.cases import CaseFile, EvalError
from ..experiments.evals.comparison import Baseline
from ..experiments.evals.evaluation import Evaluation, Named, is_saved_report
from ..experiments.evals.text import calls_made, eval_text
from ..experiments.evals.trials import Bench
from ..files import write_files
from ..terminal import as_json, note, write_result
from .commands import FAILED, Option, UsageError, as_bad_usage, report
from .flags import BackendFlags, WorkflowFlags
from .live import progress_bar
from .loading import load_python
from .running import until_terminated
from .shell import this_command
from .sources import SourceFile, check_output, load_program

T = TypeVar("T")

_DEFAULT_STORE = ".threadlang/evals.db"

JsonFlag = Annotated[bool, Option("--json", help="Print the report as JSON.")]


@dataclass
class EvalFlags:
    """The cases, and how they are run and scored."""

    cases: Annotated[str, Option(metavar="FILE", help="The cases: CSV or JSON lines; - is stdin.")]
    store: Annotated[
        str, Option(metavar="PATH", help="Where replies and runs are kept.", may_be_empty=False)
    ] = _DEFAULT_STORE
    score: Annotated[
        list[str] | None,
        Option(metavar="MODULE", help="Score with its functions of (case, result). Repeatable."),
    ] = None
    judge: Annotated[
        list[str] | None, Option(metavar="FILE", help="Score with this workflow. Repeatable.")
    ] = None
    repeat: Annotated[int, Option(metavar="N", min=1, help="Run each case so many times.")] = 1
    fresh: Annotated[bool, Option(help="Ignore the replies that are kept.")] = False
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="The most cases that run at once.")
    ] = DEFAULT_CONCURRENCY

    def file(self) -> CaseFile:
        return (
            CaseFile("-", sys.stdin.buffer.read()) if self.cases == "-" else CaseFile.of(self.cases)
        )

    @contextmanager
    def bench(
        self, provider: BackendFlags, settings: WorkflowFlags, *workflows: rt.AnyWorkflow
    ) -> Iterator[Bench]:
        """Within it, what the user's code prints stays out of the report."""
        judges = [workflow_of(load_program(path)) for path in self.judge or ()]
        scorers = [load_python("--score", each) for each in self.score or ()]
        options, tools = settings.options(workflows[0]), settings.load()
        client = provider.client_for(*workflows, *judges)
        if self.store == _DEFAULT_STORE and not (folder := Path(self.store).parent).exists():
            write_files({folder / ".gitignore": b"*\n"})
        with RunStore(self.store) as store, redirect_stdout(sys.stderr):
            yield Bench(
                store,
                client,
                tools,
                options,
                scorers=scorers,
                judges=judges,
                repeat=self.repeat,
                fresh=self.fresh,
                concurrency=self.concurrency,
            )


def run_to_end(bench: Bench, work: Coroutine[Any, Any, T], runs: int | None) -> T:
    """With a progress bar. If the work is stopped, this says how to go on, and exits."""
    replies = bench.replies

    def so_far() -> str:
        return calls_made(replies.made, replies.reused, replies.spent_usd)

    try:
        with progress_bar("runs", runs, so_far) as bench.on_run:
            return until_terminated(work)
    except (KeyboardInterrupt, rt.LLMError, rt.BudgetError) as error:
        code = report(error)
        note(f"stopped with no score; {so_far()}, and the replies are kept")
        if replies.fresh:
            note("with --fresh it would start again; without, it uses these and any older replies")
        else:
            note(f"continue with: {this_command()}")
        sys.exit(code)


def eval_(
    source: SourceFile,
    flags: EvalFlags,
    provider: BackendFlags,
    settings: WorkflowFlags,
    against: Annotated[
        str | None, Option(metavar="FILE", help="Compare with a source, or a saved .json report.")
    ] = None,
    least: Annotated[
        float | None, Option("--min", metavar="SCORE", help="Exit 1 if the score is under this.")
    ] = None,
    html: Annotated[
        str | None, Option(metavar="FILE", help="Write the report as a page too.")
    ] = None,
    json: JsonFlag = False,
) -> int:
    """Score a workflow on cases. A call that was made before is not paid for again."""
    if least is not None and not 0 <= least <= 1:
        raise UsageError(f"--min must be a score from 0 to 1, not {least}")
    if html is not None:
        others = {"SOURCE": source, "--cases": flags.cases, "--store": flags.store}
        check_output("--html", html, others | {"--against": against or source})
    workflows = [workflow_of(load_program(source))]
    with as_bad_usage(EvalError):
        file = flags.file()
        other: Named | Baseline | None = None
        if against is not None and is_saved_report(against):
            other = Baseline.read(against)
        elif against is not None:
            workflows.append(workflow_of(load_program(against)))
            other = against, workflows[1]
        with flags.bench(provider, settings, *workflows) as bench:
            evaluation = Evaluation(bench, (source, workflows[0]), file, other)
            found = run_to_end(bench, evaluation.run(), evaluation.runs)
    write_result(as_json(found.to_dict()) if json else eval_text(found))
    if html:
        from ..experiments.evals.page import eval_page

        write_files({Path(html): eval_page(found).encode(errors="backslashreplace")})
    if found.worst and not json:
        note(f"\nsee a run with: threadlang show RUN_ID --store {flags.store}")
    problems = []
    if found.against and found.against.regression:
        problems.append(f"the score is really lower than that of {against}")
    if least is not None and round(found.score, 9) < least:
        problems.append(f"the score {found.score:.4g} is under --min {least}")
    for problem in problems:
        note(f"failed: {problem}")
    return FAILED if problems else 0
