"""The `--temporal` side of the commands."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from runtime_support import AnyWorkflow, Options, Question, Result

from ..terminal import note
from .commands import UsageError
from .flags import BackendFlags
from .running import RunFlags
from .shell import print_question, shell_line, this_command

try:
    from runtime_support import temporal
except ImportError as error:
    raise UsageError(str(error)) from None

if TYPE_CHECKING:
    from temporalio.client import Client

__all__ = ["answer_remotely", "ask_server", "connect", "run_remotely", "temporal"]

T = TypeVar("T")


async def connect(address: str | None, log_level: str = "ERROR") -> Client:
    """A client for a command. The SDK's native log, which would go to stdout, goes to stderr."""
    from temporalio import runtime

    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio"))
    log = runtime.LoggingConfig(runtime.TelemetryFilter(log_level, "ERROR"), forwarding)
    chosen = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=log))
    runtime.Runtime.set_default(chosen, error_if_already_set=False)
    return await temporal.connect(address)


def run_remotely(
    workflow: AnyWorkflow, inputs: dict[str, Any], options: Options, flags: RunFlags
) -> Result[Any, Any]:
    """Start or rejoin a run, and wait for it. An interruption ends only the waiting."""
    dry, server = flags.provider.dry, ["--temporal", flags.temporal]
    run_id, started = flags.resume or os.urandom(16).hex(), False
    if flags.settings.tools or flags.settings.mcp or (flags.provider != BackendFlags() and not dry):
        note("warning: the workers choose the backend and the tools; these flags do not reach them")

    def ask(asked: Question) -> None:
        print_question(asked.site, asked.question, asked.details, run_id, *server)

    async def follow() -> Result[Any, Any]:
        nonlocal started
        client = await connect(flags.temporal)
        if flags.resume and options["max_cost"] is None:
            run = await temporal.attach(client, workflow, run_id, dry_run=dry, inputs=inputs)
        else:
            run = await temporal.start(
                client,
                workflow,
                inputs,
                run_id=run_id,
                dry_run=dry,
                models=options["models"],
                max_concurrency=options["max_concurrency"],
                prices=options["prices"],
                max_cost=options["max_cost"],
            )
        started = True
        note(f"run_id: {run_id}")
        return await run.result(on_waiting=ask, on_notice=note)

    try:
        return asyncio.run(follow())
    except (KeyboardInterrupt, temporal.Unreachable):
        if started:
            again = this_command(*server, "--resume", run_id)
            stop = ["threadlang", "cancel", run_id, *server]
            note(f"the run goes on; wait for it again with: {again}")
            note(f"or cancel it with: {shell_line(stop)}")
        raise


def answer_remotely(
    address: str | None,
    run_id: str,
    site: str | None,
    read: Callable[[Mapping[str, Any] | None], object],
) -> str:
    """Answer a run's question, and give its site. `read` makes the value for a schema."""

    async def answer(client: Client) -> str:
        waiting = await temporal.open_questions(client, run_id)
        asked = waiting.get(next(iter(waiting), "") if site is None else site)
        value = read(asked.schema if asked else None)
        return await temporal.answer(client, run_id, value, site=site)

    return ask_server(address, answer)


def ask_server(address: str | None, request: Callable[[Client], Awaitable[T]]) -> T:
    """What the server refuses is a mistake in the command. Its being down is not."""

    async def send() -> T:
        client = await connect(address)
        try:
            return await request(client)
        except temporal.Unreachable:
            raise
        except temporal.TemporalError as error:
            raise UsageError(str(error)) from None

    return asyncio.run(send())
