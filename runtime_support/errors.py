"""The ways in which a run can end without a result."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from .trace import TraceEvent, Usage, wanted_by


class WorkflowError(Exception):
    """A run did not complete. `trace` holds its events, and `step` names where it stopped."""

    trace: Sequence[TraceEvent] = ()
    step: str | None = None
    site: str | None = None
    run_id: str | None = None
    shared = False
    """Whether every call would fail alike, as with an outage, a bad key or no credit."""

    def at(self, step: str | None, site: str | None) -> Self:
        """Blame a step, unless one further in is blamed already."""
        if self.site is None:
            self.step, self.site = step, site
        return self


class _Located(WorkflowError):
    """An error that is raised by code that does not know its step."""

    def __str__(self) -> str:
        return super().__str__() + (f" (in step '{self.site}')" if self.step else "")


class SetupError(WorkflowError):
    """The client, tools or options do not suit the workflow. No call was made."""


class InputError(_Located):
    """An input is missing, unknown or of the wrong type."""


class LLMError(WorkflowError):
    """A model call failed."""

    usage: Usage | None = None
    """What the provider billed for it, if it said."""
    status: int | None = None
    """The HTTP status, if the provider answered with an error."""
    request_id: str | None = None
    """The provider's name for the request, which its support will ask for."""
    provider_message: str | None = None
    """The provider's own words, without the key. They may quote the prompt, so are never kept."""
    permanent = False
    """Set where the status does not show that no wait would help, as with a 429 for no credit."""

    def __init__(self, *args: object, shared: bool = False) -> None:
        super().__init__(*args)
        self.shared = shared

    @property
    def needs_mending(self) -> bool:
        """Whether no wait would help, as with a bad key, no credit or an unknown model."""
        status = self.status or 500
        return self.shared and (self.permanent or (status < 500 and status not in (408, 409, 429)))

    @classmethod
    def caused_by(cls, error: BaseException, message: str) -> Self:
        """An error that says `message`, and keeps what is known of a client's `error`.

        An exception of another library is shared if it, or one that it was raised from, is a
        failed connection or has such a status. Any other is taken to concern this call alone.
        """
        wrapped = cls(message)
        if isinstance(error, LLMError):
            for name in (*LLM_ERROR_FACTS, "provider_message"):
                setattr(wrapped, name, getattr(error, name))
            return wrapped
        chain = causes_of(error)
        wrapped.status = next(filter(None, map(_http_status, chain)), None)
        if wrapped.status:
            wrapped.shared = is_shared_status(wrapped.status)
            wrapped.permanent = any("insufficient_quota" in str(link) for link in chain)
        else:
            kinds = {kind.__name__ for link in chain for kind in type(link).__mro__}
            wrapped.shared = not kinds.isdisjoint(_CONNECTION_ERRORS)
            wrapped.shared |= isinstance(error, SetupError | LimitError | StoreError)
        return wrapped


class ModelSkipped(LLMError):
    """A model was not called, since it has just been down. Its step goes on to the fallback."""


LLM_ERROR_FACTS = ("usage", "status", "request_id", "shared", "permanent")
"""The attributes of an `LLMError` that are safe to keep."""

# By name, so that the standard library's, requests', httpx's and the SDKs' need no import.
_CONNECTION_ERRORS = frozenset(
    [
        "ConnectionError",
        "TimeoutError",
        "gaierror",
        "SSLError",
        "TransportError",
        "APIConnectionError",
    ]
)


def is_shared_status(status: int) -> bool:
    """Whether an HTTP error is about the account, the address or the provider, not the prompt."""
    return status not in (400, 413, 422)


def _http_status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status"):
            if isinstance(status := getattr(holder, name, None), int) and 300 <= status < 600:
                return status
    return None


class ContractError(WorkflowError):
    """A model answered, but never acceptably: a broken contract, a missed route, `max_iters`."""


class ToolError(WorkflowError):
    """The tool of a `tool` step or a `check` rule raised, or returned the wrong type."""


class SkippedStepError(_Located):
    """An expression read the output of a step that did not run."""

    @classmethod
    def of(cls, step: str) -> Self:
        return cls(
            f"step '{step}' did not run, so it has no output; "
            f"write steps.{step}.output? to read a step that may be skipped"
        )


class LimitError(_Located):
    """A text, a list or a regular expression passed its limit."""


class BudgetError(WorkflowError):
    """`max_cost` is spent, so the next model call was not made. A stored run can go on."""

    is_spent = False
    """False if the run stopped because a call could not be priced."""


class StoreError(WorkflowError):
    """The store cannot be used, or refuses this run."""


class WrongAnswer(InputError, TypeError):
    """A value does not fit the question that it answers."""


class Suspended(WorkflowError):
    """A durable run waits for a person. `waiting` maps each waiting site to its question.

    `details` has the rest of each question: the `schema` and `default` of an `ask`, or the `tool`
    and `arguments` of a call.
    """

    def __init__(
        self, waiting: Mapping[str, str], details: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        super().__init__(dict(waiting))
        self.waiting = dict(waiting)
        self.details = {site: (details or {}).get(site, {}) for site in waiting}

    def __str__(self) -> str:
        return f"the run waits for {wanted_by(*self.details.values())} at {', '.join(self.waiting)}"


def causes_of(error: BaseException) -> list[BaseException]:
    """An exception, and those that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
