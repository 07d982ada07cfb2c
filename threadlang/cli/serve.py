"""`threadlang serve`, which is also `threadlang-serve`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

from runtime_support import SetupError

from .. import server
from ..server.settings import (
    DEFAULT_HOST,
    DEFAULT_MAX_PENDING,
    DEFAULT_PORT,
    DEFAULT_WORKERS,
    TOKEN_VARIABLE,
)
from .commands import Option, UsageError, as_bad_usage, as_command, run_program
from .flags import BackendFlags, WorkflowFlags
from .loading import load_workflow


@dataclass(kw_only=True)
class ServeFlags:
    store: Annotated[
        str,
        Option(
            metavar="PATH", help="The store, whose pending runs are the queue.", may_be_empty=False
        ),
    ]
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback needs a token.")
    ] = DEFAULT_HOST
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = (
        DEFAULT_PORT
    )
    root_path: Annotated[
        str | None, Option(metavar="PATH", help="The prefix under which a proxy shows the server.")
    ] = None
    read_only_ui: Annotated[
        bool, Option(help="Leave out the dashboard's forms, so that its pages only read.")
    ] = False
    workers: Annotated[int, Option(metavar="N", min=1, help="The most runs in flight.")] = (
        DEFAULT_WORKERS
    )
    workflow: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Serve this compiled module. Repeatable.")
    ] = None
    upgrade: Annotated[
        bool, Option(help="Let runs go on under an edited --workflow, where that is safe.")
    ] = False
    provider: BackendFlags
    settings: WorkflowFlags
    auth_token_env: Annotated[
        str, Option(metavar="NAME", help="The environment variable that holds the token.")
    ] = TOKEN_VARIABLE
    max_pending: Annotated[
        int, Option(metavar="N", min=1, help="Answer 429 while this many runs are pending.")
    ] = DEFAULT_MAX_PENDING
    max_retained: Annotated[
        int | None, Option(metavar="N", min=0, help="Delete the oldest completed runs beyond N.")
    ] = None


def serve(flags: ServeFlags) -> None:
    """Serve the HTTP API and the dashboard, and run what is queued."""
    token = os.environ.get(flags.auth_token_env)
    if token is not None and not token.strip():
        raise UsageError(
            f"{flags.auth_token_env} is empty: set it to a token, or unset it to serve only "
            "this machine"
        )
    if token is None and flags.auth_token_env != TOKEN_VARIABLE:
        raise UsageError("--auth-token-env names an environment variable that is not set")
    workflows = [*map(load_workflow, flags.workflow or ())]
    options = flags.settings.options()
    with as_bad_usage(SetupError):
        server.serve(
            flags.store,
            host=flags.host,
            port=flags.port,
            n_workers=flags.workers,
            llm_client=flags.provider.client(),
            tools=flags.settings.load(),
            auth_token=token,
            max_pending=flags.max_pending,
            max_retained=flags.max_retained,
            workflows=workflows,
            upgrade=flags.upgrade,
            root_path=flags.root_path or "",
            read_only_ui=flags.read_only_ui,
            max_concurrency=options["max_concurrency"],
            models=options["models"],
            prices=options["prices"],
            max_cost=options["max_cost"],
        )


def main() -> NoReturn:
    run_program(as_command(serve), "threadlang-serve")
