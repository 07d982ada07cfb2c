"""Remembering which models are down, so that calls with a fallback do not each wait for them.

The memory is of a client, and so is shared by all the runs in this process that use that client.
"""

import logging
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic

from ..errors import LLMError, ModelSkipped
from .calls import AgentTurn, ModelRequest

logger = logging.getLogger("threadlang")

SKIP_SECONDS = 30.0
"""How long a model that is down is left alone. Then one call tries it again."""
_MAX_OUTAGES = 256


@dataclass
class _Outage:
    client: object
    """Held so that no other client can get its `id`."""
    cause: str = ""
    status: int | None = None
    permanent: bool = False
    until: float = 0
    trying: bool = False
    steps: set[str] = field(default_factory=set)
    """Those that have gone on to their fallback because of it."""


_outages: dict[tuple[int, str | None, str, float | None], _Outage] = {}
_lock = threading.Lock()


async def unless_down(
    client: object, request: ModelRequest, call: Callable[[], Awaitable[AgentTurn]]
) -> AgentTurn:
    """Make a call that has a fallback, or raise `ModelSkipped`."""
    # A model that is too slow for one step's timeout is not down for a step that waits longer.
    key = id(client), request.provider, request.model, request.timeout
    with _lock:
        if known := _outages.get(key):
            known.steps.add(request.step)
            if known.trying or monotonic() < known.until:
                message = f"model {request.model!r} was down at its last call: {known.cause}"
                skipped = ModelSkipped(message, shared=True)
                skipped.status, skipped.permanent = known.status, known.permanent
                raise skipped
            known.trying = True
    try:
        turn = await call()
    except LLMError as error:
        with _lock:
            if error.shared and error.status not in (400, 422):  # Those may be about a setting.
                if key not in _outages:
                    logger.warning("asking the fallback for now, since %s", error)
                    if len(_outages) >= _MAX_OUTAGES:
                        del _outages[next(iter(_outages))]
                outage = _outages.setdefault(key, _Outage(client))
                outage.cause, outage.status = str(error), error.status
                outage.permanent = error.permanent
                outage.until = monotonic() + SKIP_SECONDS
                outage.steps.add(request.step)
            else:
                _outages.pop(key, None)
        raise
    finally:
        if known:
            known.trying = False
    with _lock:
        _outages.pop(key, None)
    return turn


def forget(step: str) -> None:
    """The last model of a step is down too, so nothing is gained by skipping the others."""
    with _lock:
        for key in [key for key, outage in _outages.items() if step in outage.steps]:
            del _outages[key]
