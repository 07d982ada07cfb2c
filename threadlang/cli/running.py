"""One run from the command line, for `threadlang run` and `python x_flow.py` alike."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar

import runtime_support as rt
from runtime_support import AnyWorkflow, Config, WorkflowError

from ..terminal import as_json, note, printable, write_result
from .commands import Option, Terminated, UsageError, as_command, report, run_program
from .flags import BackendFlags, WorkflowFlags
from .inputs import check_inputs, read_inputs
from .shell import print_question, this_command

T = TypeVar("T")


@dataclass(kw_only=True)
class RunFlags:
    pairs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="NAME=VALUE",
            help="An input; JSON unless a string. Repeatable.",
            once=True,
        ),
    ] = None
    inputs_file: Annotated[
        str | None,
        Option("--inputs", metavar="FILE", help="A JSON object of inputs; - is stdin.", once=True),
    ] = None
    provider: BackendFlags
    settings: WorkflowFlags
    store: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="Keep the run in this store, so it can resume.",
            once=True,
            may_be_empty=False,
        ),
    ] = None
    temporal: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Run on this Temporal server's workers.", once=True),
    ] = None
    resume: Annotated[
        str | None,
        Option(
            metavar="RUN_ID",
            help="Continue a run of --store, or rejoin one on --temporal.",
            once=True,
            may_be_empty=False,
        ),
    ] = None
    upgrade: Annotated[
        bool, Option(help="With --resume: go on under an edited workflow, if that is safe.")
    ] = False
    probe: Annotated[
        int | None, Option(metavar="N", min=1, help="Run N times into --store; report stability.")
    ] = None
    stream: Annotated[bool, Option(help="Print replies to stderr as they come.", once=True)] = False
    trace: Annotated[bool, Option(help="Print the run's events to stderr.", once=True)] = False
    metrics: Annotated[bool, Option(help="Print the run's metrics to stderr.", once=True)] = False

    def __post_init__(self) -> None:
        if self.temporal is not None:
            if self.store or self.probe or self.stream:
                raise UsageError("--temporal cannot go with --store, --probe or --stream")
        elif self.store is None and (self.resume or self.probe):
            raise UsageError(f"{'--resume' if self.resume else '--probe'} needs --store")
        if self.upgrade and not (self.resume and self.store):
            raise UsageError("--upgrade needs --store and --resume")
        if self.probe and (self.resume or self.stream):
            raise UsageError(f"--probe cannot go with {'--resume' if self.resume else '--stream'}")


def run_module(workflow: AnyWorkflow) -> NoReturn:
    """The command line of a generated module."""

    def command(flags: RunFlags) -> int:
        return run_workflow(workflow, flags)

    command.__doc__ = f"Run the {workflow.name} workflow.\n\n{_describe_inputs(workflow)}"
    run_program(as_command(command), f"python {os.path.basename(sys.argv[0])}")


def run_workflow(workflow: AnyWorkflow, flags: RunFlags) -> int:
    """Run as the flags say, and give the exit code."""
    inputs = read_inputs(workflow.inputs, flags.inputs_file, flags.pairs or ())
    options = flags.settings.options(workflow)
    if not flags.resume:
        check_inputs(workflow.inputs, inputs)
    if flags.temporal is not None:
        from .remote import run_remotely

        try:
            result = run_remotely(workflow, inputs, options, flags)
            return _print_result(flags, None, result, workflow.output)
        except WorkflowError as error:
            _print_details(flags, None, error.run_id, error.trace, "failed")
            raise
    tools, client = flags.settings.load(), flags.provider.client_for(workflow)
    config = workflow.configure(client, tools, options, durable=flags.store is not None)
    if flags.store is None:
        return _run_once(workflow, inputs, config, None, flags)

    from runtime_support.store import RunStore, new_run_id

    from .stored import open_store

    with open_store(flags.store) if flags.resume else RunStore(flags.store) as store:
        if flags.probe:
            from ..experiments.probe import run_probe

            with redirect_stdout(sys.stderr):
                found = until_terminated(run_probe(workflow, config, store, inputs, flags.probe))
            write_result(as_json(found.to_dict()))
            return 0
        if flags.resume:
            if (record := store.get_run(flags.resume)) is None:
                raise UsageError(f"{flags.store} has no run {flags.resume!r}")
            inputs = {**workflow.inputs.known(record.inputs), **inputs}
        config = config._replace(run_id=flags.resume or new_run_id(), upgrade=flags.upgrade)
        return _run_once(workflow, inputs, config, store, flags)


def until_terminated(work: Coroutine[Any, Any, T]) -> T:
    """SIGTERM cancels the work, as asyncio has Ctrl-C do, so that each run is released."""
    import asyncio

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        return await task

    before = signal.getsignal(signal.SIGTERM)
    try:
        return rt.run_async(main())
    except asyncio.CancelledError:
        raise Terminated from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _run_once(
    workflow: AnyWorkflow,
    inputs: dict[str, Any],
    config: Config,
    store: rt.RunStore | None,
    flags: RunFlags,
) -> int:
    inputs, executor = workflow.inputs.check(inputs), None
    try:
        if store:
            note(f"run_id: {config.run_id}")
        with redirect_stdout(sys.stderr), _live_view(config, flags) as shown:
            executor = rt.BlockingExecutor(shown)
            result = rt.drive(workflow.start(executor, inputs, store))
    except (WorkflowError, KeyboardInterrupt) as error:
        if store and not (executor and executor.journal):  # It never began, so cannot resume.
            if isinstance(error, rt.RunMismatch):
                raise UsageError(str(error)) from None
            raise
        with suppress(rt.StoreError):  # The first cause matters more than the metrics.
            _print_details(flags, store, config.run_id, getattr(error, "trace", ()), "failed")
        code = report(error)
        if isinstance(error, rt.Suspended):
            for site, question in error.waiting.items():
                print_question(
                    site, question, error.details[site], config.run_id, "--store", flags.store
                )
        if store:
            again = this_command("--store", flags.store, "--resume", config.run_id, after=error)
            note(f"resume with: {again}")
        return code
    return _print_result(flags, store, result, workflow.output)


def _print_result(
    flags: RunFlags, store: rt.RunStore | None, result: rt.Result[Any, Any], shape: rt.Shape
) -> int:
    output = result.output
    write_result(output if isinstance(output, str) else as_json(shape.plain(output)))
    if flags.trace or flags.metrics:  # A trace is rendered only when it is asked for.
        _print_details(flags, store, result.run_id, result.trace, "completed")
    return 0


def _live_view(config: Config, flags: RunFlags) -> AbstractContextManager[Config]:
    if not (flags.stream or (sys.stderr.isatty() and not config.client.dry_run)):
        return nullcontext(config)
    from .live import printing_tokens, showing_steps

    return printing_tokens(config) if flags.stream else showing_steps(config)


def _print_details(
    flags: RunFlags,
    store: rt.RunStore | None,
    run_id: str | None,
    events: Sequence[rt.TraceEvent],
    status: str,
) -> None:
    if flags.trace:
        for event in events:
            note(f"  [{event.phase}] {printable(event.message, one_line=True)}: {event.data}")
    if flags.metrics:
        stored = store.run_metrics(run_id) if store and run_id else None
        note(as_json((stored or rt.compute_metrics(events, status=status)).to_dict()))


def _describe_inputs(workflow: AnyWorkflow) -> str:
    spec = workflow.inputs
    names = [name if name in spec.required else f"{name} (optional)" for name in spec.shapes]
    described = [f"{k}: {printable(text, one_line=True)}" for k, text in spec.descriptions.items()]
    return "\n\n".join([f"Inputs: {', '.join(names) or 'none'}.", *described])
