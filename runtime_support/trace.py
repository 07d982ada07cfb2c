"""Every kind of trace event.

A run logs an entry, `(builder, step, *details)`, and calls the builder only if somebody reads the
trace. Messages and keys are protocol: stores, metrics and users' tools depend on them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .calls import AgentTurn, ToolCall
from .errors import WorkflowError
from .events import TraceEvent, Usage

Entry = tuple[Any, ...]
Record = Callable[[Entry], None]

EMIT = "<emit>"
"""Stands where a step name would, for the emit block. No step can have this name."""


def expand(log: Iterable[Entry | list[Any]]) -> list[TraceEvent]:
    """The events of a log, in program order. A list in a log is the log of a branch."""
    events: list[TraceEvent] = []
    for entry in log:
        if isinstance(entry, tuple):
            events.append(entry[0](*entry[1:]))
        else:
            events += expand(entry)
    return events


def built(event: TraceEvent) -> TraceEvent:
    return event


def extended(_step: str, entry: Entry, extra: Mapping[str, Any]) -> TraceEvent:
    event: TraceEvent = entry[0](*entry[1:])
    event.data.update(extra)
    return event


def noting(entry: Entry, **extra: object) -> Entry:
    """`entry` with more keys in its data. Those that are None or False are left out."""
    kept = {key: value for key, value in extra.items() if value is not None and value is not False}
    return (extended, entry[1], entry, kept) if kept else entry


def billed(entry: Entry, usage: Usage | None) -> Entry:
    return entry if usage is None else (extended, entry[1], entry, {"usage": usage})


def context(name: str, value: str) -> TraceEvent:
    return TraceEvent("context", "Context assignment", {"name": name, "value": value})


def calling(step: str, model: str, prompt: str) -> TraceEvent:
    data = {"step": step, "model": model, "prompt": prompt}
    return TraceEvent("step", f"Calling LLM for step '{step}'", data)


def produced(step: str, output: object) -> TraceEvent:
    return TraceEvent("step", f"Step '{step}' produced output", {"step": step, "output": output})


def rejected(step: str, response: str, violations: list[str], attempt: int) -> TraceEvent:
    data = {"step": step, "response": response, "violations": violations, "attempt": attempt}
    return TraceEvent("contract", f"Step '{step}' output rejected", data)


def resumed(step: str, phase: str, output: object) -> TraceEvent:
    data = {"step": step, "output": output, "resumed": True}
    return TraceEvent(phase, f"Step '{step}' resumed from checkpoint", data)


def route_calling(
    step: str, model: str, prompt: str, labels: Sequence[str], attempt: int
) -> TraceEvent:
    data = {"step": step, "model": model, "prompt": prompt, "labels": [*labels], "attempt": attempt}
    return TraceEvent("route", f"Calling LLM for route step '{step}'", data)


def route_rejected(step: str, response: str, labels: Sequence[str], attempt: int) -> TraceEvent:
    data = {"step": step, "response": response, "labels": [*labels], "attempt": attempt}
    return TraceEvent("route", f"Route step '{step}' output rejected", data)


def route_chose(step: str, label: str, target: str, was_resumed: bool) -> TraceEvent:
    """For the `else` arm, `label` is the reply."""
    data = {"step": step, "label": label, "target": target, "resumed": was_resumed}
    return TraceEvent("route", f"Route step '{step}' chose '{label}'", data)


def agent_started(
    step: str, model: str, prompt: str, tools: Sequence[str], max_iters: int
) -> TraceEvent:
    data = {"step": step, "model": model, "prompt": prompt}
    return TraceEvent(
        "agent", f"Agent step '{step}' started", {**data, "tools": [*tools], "max_iters": max_iters}
    )


def agent_turn(step: str, turn: int, reply: AgentTurn) -> TraceEvent:
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
    data = {"step": step, "turn": turn, "text": reply.text, "tool_calls": calls}
    return TraceEvent("agent", f"Agent '{step}' turn {turn}", data)


def agent_finished(step: str, turns: int, output: object) -> TraceEvent:
    data = {"step": step, "turns": turns, "output": output}
    return TraceEvent("agent", f"Agent '{step}' finished", data)


def tool_called(step: str, phase: str, tool: str, arguments: object, result: object) -> TraceEvent:
    """The phase is `agent` when a model asked, and `tool` for a `tool` step or a `check`."""
    data = {"step": step, "tool": tool, "arguments": arguments, "result": result}
    return TraceEvent(phase, f"Tool '{tool}' called", data)


def tool_denied(step: str, call: ToolCall, code: str, result: str) -> TraceEvent:
    data = {"step": step, "tool": call.name, "arguments": call.arguments}
    return TraceEvent(
        "denial", f"Tool '{call.name}' denied", {**data, "code": code, "result": result}
    )


def workflow_called(step: str, workflow: str, inputs: object) -> TraceEvent:
    data = {"step": step, "workflow": workflow, "inputs": inputs}
    return TraceEvent("call", f"Step '{step}' called workflow '{workflow}'", data)


def approval_requested(step: str, question: str) -> TraceEvent:
    data = {"step": step, "question": question}
    return TraceEvent("approval", f"Step '{step}' asked for approval", data)


def loop_stopped(_step: str, limit: int) -> TraceEvent:
    return TraceEvent("loop", f"Loop stopped at its limit of {limit}", {"limit": limit})


def term(_step: str, source: str, value: str) -> TraceEvent:
    return TraceEvent("runtime", "Expression term evaluated", {"source": source, "value": value})


def emit_calling(_step: str, model: str, prompt: str) -> TraceEvent:
    return TraceEvent("emit", "Calling LLM for emit", {"model": model, "prompt": prompt})


def emitted(_step: str, output: object) -> TraceEvent:
    return TraceEvent("emit", "Output emitted", {"output": output})


def failed(_step: str, error: WorkflowError) -> TraceEvent:
    data: dict[str, Any] = {"step": error.step, "error": type(error).__name__}
    if error.site != error.step:
        data["site"] = error.site
    if usage := getattr(error, "usage", None):
        data["usage"] = usage
    return TraceEvent("error", str(error), data)
