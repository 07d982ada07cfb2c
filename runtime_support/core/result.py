"""What a completed run gives."""

from typing import Any, Generic, TypeVar

from ..trace import TraceEvent
from .events import Log, Rendered, render

OutputT_co = TypeVar("OutputT_co", covariant=True)
StepsT_co = TypeVar("StepsT_co", covariant=True)


class Result(Generic[OutputT_co, StepsT_co]):
    __slots__ = ("_log", "_trace", "output", "run_id", "step_outputs")

    def __init__(
        self, output: OutputT_co, step_outputs: StepsT_co, log: Log, run_id: str | None
    ) -> None:
        self.output = output
        self.step_outputs = step_outputs
        self.run_id = run_id
        self._log = log
        self._trace: list[TraceEvent] | None = None

    @property
    def trace(self) -> list[TraceEvent]:
        """The events of the run, in program order. They are built when first asked for."""
        if self._trace is None:
            self._trace = render(self._log)
        return self._trace

    def _fields(self) -> tuple[Any, ...]:
        return self.output, self.step_outputs, self.trace, self.run_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self._fields() == other._fields()

    def __reduce__(self) -> tuple[Any, ...]:
        log = [*map(Rendered.of, self.trace)]
        return Result, (self.output, self.step_outputs, log, self.run_id)

    def __repr__(self) -> str:
        return (
            f"Result(output={self.output!r}, step_outputs={self.step_outputs!r}, "
            f"run_id={self.run_id!r})"
        )
