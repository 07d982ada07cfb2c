"""What the command line shows on stderr while a run goes on."""

import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar

import runtime_support as rt
from runtime_support import Config

from ..terminal import count, note, printable

T = TypeVar("T")

MAX_STEPS_SHOWN = 10


@contextmanager
def printing_tokens(config: Config) -> Iterator[Config]:
    """Print replies as they are generated, each stretch under the name of its site."""
    lock = Lock()
    current = None

    def end_line() -> None:
        nonlocal current
        if current is not None:
            note("")
        current = None

    def show(event: rt.StreamEvent) -> None:
        nonlocal current
        with lock:
            if isinstance(event, rt.Delta):
                if event.site != current:
                    end_line()
                    note(f"[{event.site}] ", end="")
                    current = event.site
                note(event.text, end="")
            elif isinstance(event, rt.Withdrawn):
                end_line()
                note(f"[{event.site}] (withdrawn)")
            elif isinstance(event, rt.TraceEvent) and rt.parse_event(event).site == current:
                end_line()

    try:
        yield rt.listening(config, show)
    finally:
        end_line()


class HoldingBack:
    """For rich to draw: how many calls wait for a rate limit at that moment, if any do."""

    def __init__(self) -> None:
        self._calls = rt.calls_held_back

    def __rich__(self) -> str:
        held = self._calls()
        return f"holding back {count(held, 'call')} for the rate limit" if held else ""


@contextmanager
def progress_bar(
    what: str, total: int | None, cost: Callable[[], str]
) -> Iterator[Callable[[], object]]:
    """On a terminal, a bar for many runs. It gives the function to call as each one ends."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, RenderableColumn, TextColumn

    more = MofNCompleteColumn(), TextColumn("{task.fields[cost]}"), RenderableColumn(HoldingBack())
    columns = *Progress.get_default_columns(), *more
    console = Console(file=sys.stderr)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(what, total=total, cost="")
        yield lambda: progress.update(task, advance=1, cost=cost())


@contextmanager
def showing_steps(config: Config) -> Iterator[Config]:
    """Keep a list of the running steps at the foot of the terminal."""
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    running = _RunningSteps()
    spinner, holding_back = Spinner("dots"), HoldingBack()

    def draw() -> Group:
        now, steps = time.monotonic(), [*running.since.items()]
        lines = [
            Text.assemble(str(spinner.render(now)), f" {site} ", (f"{now - since:.1f}s", "dim"))
            for site, since in steps[:MAX_STEPS_SHOWN]
        ]
        if len(steps) > MAX_STEPS_SHOWN:
            lines.append(Text(f"  and {len(steps) - MAX_STEPS_SHOWN} more"))
        if notice := holding_back.__rich__():
            lines.append(Text(notice))
        return Group(*lines)

    console = Console(file=sys.stderr)
    with Live(console=console, get_renderable=draw, transient=True, refresh_per_second=10):
        yield config._replace(observers=(*config.observers, running))


class _RunningSteps(rt.Observer):
    def __init__(self) -> None:
        self.since: dict[str, float] = {}

    async def around(self, config: Config, subject: rt.Subject, work: Awaitable[T]) -> T:
        if not isinstance(subject, rt.StepRun):
            return await work
        site = printable(subject.site)
        self.since[site] = time.monotonic()
        try:
            return await work
        finally:
            del self.since[site]
