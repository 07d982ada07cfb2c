"""Every kind of event that a run records.

The runtime works with these classes. Users and stores see each as a `TraceEvent`: `render` makes
one, and `event_parsing.py` reads one back. The messages and keys are protocol.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, dataclass_transform

from ..contracts.values import plain
from ..errors import LLMError, WorkflowError
from ..prices import priced
from ..tools.calls import ToolResult
from ..trace import Details, TraceEvent, Usage, wanted_by
from .calls import ToolCall
from .site import EMIT, TRY, Site


@dataclass_transform()
@dataclass(init=False, eq=False, repr=False)
class Event:
    """Each subclass lists its fields as a dataclass does."""

    site: Site

    def __init__(self, *fields: object) -> None:
        """A subclass becomes a dataclass at its first event, and then has its own `__init__`.

        Making them all at once would add a tenth to the time that importing a module takes.
        """
        dataclass(eq=False, repr=False)(type(self)).__init__(self, *fields)

    @abstractmethod
    def render(self) -> TraceEvent:
        """The event as users and stores see it."""

    def _show(self, phase: str, message: str, data: dict[str, Any], **optional: Any) -> TraceEvent:
        """`{step}` in a message is the step's name. Optional keys are left out when unset."""
        step = self.site.step
        if step[0] != "<":
            data = {"step": step, **data}
        for key, value in optional.items():
            if value is not None and value is not False:
                data[key] = priced(value) if key == "usage" else value
        if step != self.site:
            data["site"] = str(self.site)
        return TraceEvent(phase, message.replace("{step}", step, 1), data)


@dataclass(init=False, eq=False, repr=False)
class Billed(Event):
    """The first event after a model's reply, which reports what that reply cost."""

    usage: Usage | None


class Unused(Billed):
    """A call that was billed though no other event reports it, since it or its step failed."""

    def render(self) -> TraceEvent:
        return self._show("usage", "A call was billed and gave no output", {}, usage=self.usage)


class ContextSet(Event):
    name: str
    value: str

    def render(self) -> TraceEvent:
        return self._show("context", "Context assignment", {"name": self.name, "value": self.value})


class Attached(Event):
    """The files that go with each call of a step, as their name, media type, size and hash."""

    files: Sequence[Mapping[str, Any]]

    def render(self) -> TraceEvent:
        return self._show("attach", "Step '{step}' attached files", {"files": [*self.files]})


class Continued(Event):
    """The history that goes with each call of a step, as its length and its hash."""

    messages: int
    sha256: str

    def render(self) -> TraceEvent:
        data = {"history": {"messages": self.messages, "sha256": self.sha256}}
        return self._show("history", "Step '{step}' continued a conversation", data)


class ModelCalled(Event):
    """A call of an `llm` step, a route (which has `labels`) or `emit llm`."""

    model: str
    prompt: str
    system: str | None
    replayed: bool
    labels: Sequence[str] | None = None
    attempt: int = 1

    def render(self) -> TraceEvent:
        data: dict[str, Any] = {"model": self.model, "prompt": self.prompt}
        if self.labels is not None:
            phase, message = "route", "Calling LLM for route step '{step}'"
            data |= {"labels": [*self.labels], "attempt": self.attempt}
        elif self.site.endswith(EMIT):
            phase, message = "emit", "Calling LLM for emit"
        else:
            phase, message = "step", "Calling LLM for step '{step}'"
        return self._show(phase, message, data, system=self.system, replayed=self.replayed)


class Produced(Billed):
    """A step's output, as JSON or a snapshot. `reply` is the model's text that it was read from."""

    output: object
    reply: str | None = None

    def render(self) -> TraceEvent:
        output = plain(self.output)
        message, reply = "Step '{step}' produced output", _if_different(self.reply, output)
        return self._show("step", message, {"output": output}, reply=reply, usage=self.usage)


class Rejected(Billed):
    """A reply that broke its contract or, if there are `labels`, missed its route."""

    reply: str
    attempt: int
    violations: Sequence[str]
    labels: Sequence[str] | None = None

    def render(self) -> TraceEvent:
        if self.labels is None:
            phase, kind, why = "contract", "Step", {"violations": [*self.violations]}
        else:
            phase, kind, why = "route", "Route step", {"labels": [*self.labels]}
        data = {"response": self.reply, **why, "attempt": self.attempt}
        return self._show(phase, kind + " '{step}' output rejected", data, usage=self.usage)


class FellBack(Billed):
    """A step goes on to its next model, after which it has `left` more.

    `cause` is `error`, `contract`, `down` if the model was not called since it has just been down,
    or `resumed` if an earlier attempt had gone on already. `needs_mending` is that of the error.
    """

    model: str
    fallback: str
    left: int
    cause: str
    reason: str
    needs_mending: bool = False

    def render(self) -> TraceEvent:
        data = {"model": self.model, "fallback": self.fallback, "left": self.left}
        data |= {"cause": self.cause, "reason": self.reason}
        message = f"Step '{{step}}' fell back from '{self.model}' to '{self.fallback}'"
        more = {"needs_mending": self.needs_mending, "usage": self.usage}
        return self._show("fallback", message, data, **more)


class Resumed(Event):
    output: object
    is_route: bool

    def render(self) -> TraceEvent:
        phase, data = "route" if self.is_route else "step", {"output": self.output}
        return self._show(phase, "Step '{step}' resumed from checkpoint", data, resumed=True)


class RouteChose(Billed):
    """For the `else` arm, `label` is the reply."""

    label: str
    target: str | None
    resumed: bool
    reply: str | None = None

    def render(self) -> TraceEvent:
        data = {"label": self.label, "target": self.target, "resumed": self.resumed}
        message = f"Route step '{{step}}' chose '{self.label}'"
        reply = _if_different(self.reply, self.label)
        return self._show("route", message, data, reply=reply, usage=self.usage)


class AgentStarted(Event):
    model: str
    prompt: str
    system: str | None
    tools: Sequence[str]
    max_iters: int

    def render(self) -> TraceEvent:
        data: dict[str, Any] = {"model": self.model, "prompt": self.prompt}
        data |= {"tools": [*self.tools], "max_iters": self.max_iters}
        return self._show("agent", "Agent step '{step}' started", data, system=self.system)


class AgentReplied(Billed):
    turn: int
    text: str
    tool_calls: Sequence[ToolCall]
    replayed: bool
    model: str | None = None
    """Given where the step has a fallback."""

    def render(self) -> TraceEvent:
        calls = [{"name": call.name, "arguments": call.arguments} for call in self.tool_calls]
        data = {"turn": self.turn, "text": self.text, "tool_calls": calls}
        message = f"Agent '{{step}}' turn {self.turn}"
        more = {"model": self.model, "replayed": self.replayed, "usage": self.usage}
        return self._show("agent", message, data, **more)


class AgentFinished(Event):
    turns: int
    output: object

    def render(self) -> TraceEvent:
        data = {"turns": self.turns, "output": plain(self.output)}
        return self._show("agent", "Agent '{step}' finished", data)


class ToolCalled(Event):
    """A call by an agent's model, or else by a `tool` step or a `check` rule."""

    tool: str
    arguments: Mapping[str, Any] | str
    result: ToolResult
    for_model: bool
    replayed: bool

    def render(self) -> TraceEvent:
        value, failed, skipped = self.result
        data = {"tool": self.tool, "arguments": self.arguments, "result": value}
        if failed is not None and failed != (self.for_model and reads_as_failure(value)):
            data["failed"] = failed
        phase, message = "agent" if self.for_model else "tool", f"Tool '{self.tool}' called"
        return self._show(phase, message, data, replayed=self.replayed, placeholder=skipped)


class ToolDenied(Event):
    tool: str
    arguments: Mapping[str, Any] | str
    code: str
    result: str

    def render(self) -> TraceEvent:
        data = {"tool": self.tool, "arguments": self.arguments}
        data |= {"code": self.code, "result": self.result}
        event = self._show("denial", "", data)
        event.message = f"Tool '{self.tool}' denied"  # The name is a model's, and may be any text.
        return event


class WorkflowCalled(Event):
    workflow: str
    inputs: object

    def render(self) -> TraceEvent:
        data = {"workflow": self.workflow, "inputs": self.inputs}
        return self._show("call", f"Step '{{step}}' called workflow '{self.workflow}'", data)


class ApprovalRequested(Event):
    """Any question for a person."""

    question: str
    details: Details

    def render(self) -> TraceEvent:
        data = {"question": self.question, **self.details}
        return self._show("approval", f"Step '{{step}}' asked for {wanted_by(self.details)}", data)


class LoopStopped(Event):
    limit: int

    def render(self) -> TraceEvent:
        message = f"Loop stopped at its limit of {self.limit}"
        return self._show("loop", message, {"limit": self.limit})


class TermEvaluated(Event):
    source: str
    value: str

    def render(self) -> TraceEvent:
        data = {"source": self.source, "value": self.value}
        return self._show("runtime", "Expression term evaluated", data)


class Emitted(Billed):
    output: object
    reply: str | None = None

    def render(self) -> TraceEvent:
        data, reply = {"output": plain(self.output)}, _if_different(self.reply, self.output)
        return self._show("emit", "Output emitted", data, reply=reply, usage=self.usage)


class Failed(Billed):
    """The failure that ended a run. `error` is the name of its class."""

    step: str | None
    error: str
    message: str

    @staticmethod
    def by(error: WorkflowError) -> "Failed":
        usage = error.usage if isinstance(error, LLMError) else None
        return Failed(Site(error.site or EMIT), usage, error.step, type(error).__name__, str(error))

    def render(self) -> TraceEvent:
        data: dict[str, Any] = {"step": self.step, "error": self.error}
        if self.step is not None and self.site != self.step:
            data["site"] = str(self.site)
        return TraceEvent(
            "error", self.message, data | ({"usage": priced(self.usage)} if self.usage else {})
        )


class FailureCaught(Billed):
    """A failure that a `catch` took. If it was outside any step, the site is that of the `try`."""

    kind: str
    message: str
    replayed: bool

    def render(self) -> TraceEvent:
        data = {"kind": self.kind, "message": self.message}
        message = "Step '{step}' failed, and the failure was caught"
        if self.site.step.startswith(TRY):
            message, data["site"] = "A failure outside any step was caught", str(self.site)
        return self._show("catch", message, data, replayed=self.replayed, usage=self.usage)


class Rendered(Event):
    """An event that is kept as it was read: from a store, or of a kind that is not known here."""

    event: TraceEvent

    @staticmethod
    def of(event: TraceEvent) -> "Rendered":
        return Rendered(Site(event.data.get("site") or event.data.get("step") or EMIT), event)

    def render(self) -> TraceEvent:
        return self.event


Log: TypeAlias = "list[Event | tuple[Callable[..., Event], tuple[Any, ...]] | Log]"
"""Events in program order, each made already or as its class and fields. A list inside a log is
the log of a parallel branch."""


def events_in(log: Log) -> list[Event]:
    events: list[Event] = []
    for entry in log:
        if isinstance(entry, list):
            events += events_in(entry)
        else:
            events.append(entry[0](*entry[1]) if isinstance(entry, tuple) else entry)
    return events


def render(log: Log) -> list[TraceEvent]:
    return [event.render() for event in events_in(log)]


def reads_as_failure(result: object) -> bool:
    """How a tool's failure is written. An event says so only where this would mislead."""
    return isinstance(result, str) and result.startswith("error:")


def _if_different(reply: str | None, output: object) -> str | None:
    """A reply, unless it is the output itself or nothing but the output's JSON."""
    if reply is None or reply == output:
        return None
    if isinstance(output, str):
        return reply
    import json

    try:
        return None if json.loads(reply) == output else reply
    except (ValueError, RecursionError):
        return reply
