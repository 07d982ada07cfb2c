"""`threadlang approve` and `answer`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from runtime_support import WrongAnswer, compact
from runtime_support.store import RunNotFound, WrongState

from ..strict_json import InvalidJSON, read_json
from ..terminal import note
from .commands import Argument, Option, UsageError
from .shell import takes_text
from .stored import RunId, StoreOfRun, TemporalOfRun, open_store

Site = Annotated[str | None, Option(help="Which question; all but the first need it.")]
Read = Callable[[Mapping[str, Any] | None], object]
"""Gives the answer for a question's schema, which is None if the question was not found."""


def approve(
    run_id: RunId,
    store: StoreOfRun = None,
    temporal: TemporalOfRun = None,
    site: Site = None,
    reject: Annotated[bool, Option("--reject", help="Answer no.")] = False,
) -> None:
    """Say yes or no to the question that a run waits on."""
    told = _send("approve", run_id, store, temporal, site, lambda _: not reject)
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

    note(f"answered {_send('answer', run_id, store, temporal, site, read)}")


def _send(
    command: str, run_id: str, store: str | None, temporal: str | None, site: str | None, read: Read
) -> str:
    """Record an answer. Gives its site, and when it takes effect."""
    if temporal is not None and store is None:
        from .remote import answer_remotely

        return answer_remotely(temporal, run_id, site, read)
    if store is None or temporal is not None:
        raise UsageError(f"{command} needs one of --store and --temporal")
    with open_store(store) as stored:
        asked = (
            each
            for each in stored.load_approvals(run_id)
            if site == each.site or (site is None and not each.answered_at)
        )
        try:
            given = stored.answer(run_id, site, read(next((each.schema for each in asked), None)))
        except (RunNotFound, WrongState, WrongAnswer) as error:
            raise UsageError(str(error).replace("name one of", "give --site one of", 1)) from None
        run = stored.get_run(run_id)
    then = "a server takes the run up" if run and run.queued else "the run is resumed"
    return f"{given.site}; it takes effect when {then}"
