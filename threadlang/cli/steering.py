"""`threadlang approve`, `answer` and `cancel`, for a run in a store or on Temporal."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from runtime_support import WrongAnswer, compact
from runtime_support.store import RunNotFound, WrongState

from ..strict_json import InvalidJSON, read_json
from ..terminal import note
from .commands import Argument, Option, UsageError
from .shell import takes_text
from .stored import RunId, open_store

StoreOfRun = Annotated[str | None, Option(metavar="PATH", help="The run's store.")]
TemporalOfRun = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The run's Temporal server.")
]
Site = Annotated[str | None, Option(help="Which question; all but the first need it.")]
Read = Callable[[Mapping[str, Any] | None], object]
"""Gives the answer for a question's schema, which is None if the question was not found."""

_CANCEL_SECONDS = 2
"""Long enough for a server to notice."""


def approve(
    run_id: RunId,
    store: StoreOfRun = None,
    temporal: TemporalOfRun = None,
    site: Site = None,
    reject: Annotated[bool, Option("--reject", help="Answer no.")] = False,
) -> None:
    """Say yes or no to the question that a run waits on."""
    told = _send(run_id, store, temporal, site, lambda _: not reject)
    note(f"{'rejected' if reject else 'approved'} {told}")


def answer(
    run_id: RunId,
    value: Annotated[str, Argument(metavar="VALUE", help="The answer; JSON unless a string.")],
    store: StoreOfRun = None,
    temporal: TemporalOfRun = None,
    site: Site = None,
) -> None:
    """Give a run the value that it asked for."""

    def read(schema: Mapping[str, Any] | None) -> object:
        try:
            value.encode()
            if schema and takes_text(schema):
                return None if value == "null" and "anyOf" in schema else value
            return read_json(value)
        except UnicodeEncodeError:
            raise UsageError("the answer is not valid UTF-8 text") from None
        except InvalidJSON as error:
            if schema is None:
                return value
            is_bool = schema.get("type") == "boolean"
            wanted = "true or false" if is_bool else f"JSON of the schema {compact(schema):.500}"
            raise UsageError(f"the answer {error}; this question takes {wanted}") from None

    note(f"answered {_send(run_id, store, temporal, site, read)}")


def cancel(run_id: RunId, store: StoreOfRun = None, temporal: TemporalOfRun = None) -> None:
    """Stop a run. One that is not a server's stops before its next call."""
    with _steering(store, temporal):
        if store is None:
            from . import remote

            remote.ask_server(temporal, lambda client: remote.temporal.cancel(client, run_id))
            note(f"asked run {run_id} to stop")
            return
        with open_store(store) as stored:
            deadline = time.monotonic() + _CANCEL_SECONDS
            while (status := stored.cancel(run_id)) == "running" and time.monotonic() < deadline:
                time.sleep(0.05)
    stopped = status == "cancelled"
    note(f"cancelled run {run_id}" if stopped else f"run {run_id} will stop before its next call")


def _send(
    run_id: str, store: str | None, temporal: str | None, site: str | None, read: Read
) -> str:
    """Record an answer. Gives its site, and when it takes effect."""
    with _steering(store, temporal):
        if store is None:
            from .remote import answer_remotely

            return answer_remotely(temporal, run_id, site, read)
        with open_store(store) as stored:
            schemas = (
                each.schema
                for each in stored.load_approvals(run_id)
                if site == each.site or (site is None and not each.answered_at)
            )
            given = stored.answer(run_id, site, read(next(schemas, None)))
            run = stored.get_run(run_id)
    then = "a server takes the run up" if run and run.queued else "the run is resumed"
    return f"{given.site}; it takes effect when {then}"


@contextmanager
def _steering(store: str | None, temporal: str | None) -> Iterator[None]:
    """What the store or the server refuses is a mistake in the command."""
    if (store is None) == (temporal is None):
        raise UsageError("say where the run is with one of --store and --temporal")
    try:
        yield
    except (RunNotFound, WrongState, WrongAnswer, UsageError) as error:
        raise UsageError(str(error).replace("name one of", "give --site one of", 1)) from None
