"""The ways in which a run can end without a result."""

from collections.abc import Mapping, Sequence
from typing import Self

from .trace import TraceEvent, Usage


class WorkflowError(Exception):
    """A run did not complete. `trace` holds its events, and `step` names where it stopped."""

    trace: Sequence[TraceEvent] = ()
    step: str | None = None
    site: str | None = None
    run_id: str | None = None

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
    """A model call failed. `usage` is what the provider billed for it, if it said."""

    usage: Usage | None = None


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


class StoreError(WorkflowError):
    """The store cannot be used, or refuses this run."""


class Suspended(WorkflowError):
    """A durable run waits for approval. `waiting` maps each waiting site to its question."""

    def __init__(self, waiting: Mapping[str, str]) -> None:
        super().__init__(dict(waiting))
        self.waiting = dict(waiting)

    def __str__(self) -> str:
        return f"the run waits for approval at {', '.join(self.waiting)}"


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
