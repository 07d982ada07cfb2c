"""`threadlang worker`."""

import asyncio
import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..terminal import note
from .commands import Argument, Option
from .flags import BackendFlags, ToolFlags
from .loading import load_workflow

if TYPE_CHECKING:
    from temporalio.worker import Worker


def worker(
    modules: Annotated[list[Path], Argument(metavar="MODULE.py...", help="Generated modules.")],
    address: Annotated[str, Option("--temporal", metavar="HOST:PORT", help="The Temporal server.")],
    provider: BackendFlags,
    tools: ToolFlags,
    max_calls: Annotated[
        int, Option(metavar="N", min=1, help="The most calls in flight for each module.")
    ] = 100,
) -> None:
    """Serve the runs of generated modules from a Temporal server, until interrupted.

    Namespace, TLS and API key come from the Temporal SDK's variables, such as TEMPORAL_NAMESPACE,
    or from its profile.
    """
    from .remote import connect, temporal  # Here, so that --help needs no temporalio.

    flows = {temporal.task_queue(flow): flow for flow in map(load_workflow, modules)}.values()
    toolbox = tools.load()
    llm_client = provider.client_for(*flows)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    async def serve() -> None:
        client = await connect(address, "WARN")
        await temporal.check_namespace(client)
        settings = {"llm_client": llm_client, "tools": toolbox}
        workers = [
            temporal.worker(client, flow, **settings, max_concurrent_activities=max_calls)
            for flow in flows
        ]
        for flow, each in zip(flows, workers, strict=True):
            note(f"serving {flow.name} on task queue {each.task_queue}")
        try:
            await _until_stopped(workers)
        except RuntimeError as error:
            raise temporal.TemporalError(
                f"the worker stopped: {error.__cause__ or error}"
            ) from None

    asyncio.run(serve())


async def _until_stopped(workers: "list[Worker]") -> None:
    """Run until a signal or a worker's failure. A second signal does not wait for calls."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        note("stopping when the calls in flight have finished; interrupt again to stop now")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        loop.add_signal_handler(signal.SIGINT, on_signal)
        loop.add_signal_handler(signal.SIGTERM, on_signal)
    runs = [asyncio.create_task(each.run()) for each in workers]
    try:
        endings = [*runs, asyncio.create_task(stop.wait())]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    finally:
        live = [each for each, run in zip(workers, runs, strict=True) if not run.done()]
        await asyncio.gather(*runs, *[each.shutdown() for each in live])
