"""Reading an event back from the form in which users and stores see it."""

from ..tools.calls import ToolResult
from ..trace import TraceEvent
from . import events as e
from .calls import ToolCall


def parse_event(event: TraceEvent) -> e.Event:
    """The event that this one is the rendering of, in any release or in the original."""
    data = event.data
    unknown = e.Rendered.of(event)
    site = unknown.site
    usage, system, replayed = data.get("usage"), data.get("system"), bool(data.get("replayed"))
    match event.phase, data:
        case "step" | "route" as phase, {"output": output} if data.get("resumed"):
            return e.Resumed(site, output, phase == "route")
        case "step", {"output": output}:
            return e.Produced(site, usage, output, data.get("reply"))
        case "step" | "route" | "emit", {"model": model, "prompt": prompt}:
            labels, attempt = data.get("labels"), data.get("attempt", 1)
            return e.ModelCalled(site, model, prompt, system, replayed, labels, attempt)
        case "context", _:
            return e.ContextSet(site, data.get("name", ""), data.get("value", ""))
        case "usage", _:
            return e.Unused(site, usage)
        case "error", _:
            return e.Failed(site, usage, data.get("step"), data.get("error", ""), event.message)
        case "fallback", {"model": model, "fallback": fallback, "left": left, "cause": cause}:
            why = cause, data.get("reason", ""), data.get("needs_mending", False)
            return e.FellBack(site, usage, model, fallback, left, *why)
        case "history", {"history": {"messages": messages, "sha256": sha256}}:
            return e.Continued(site, messages, sha256)
        case "attach", {"files": files}:
            return e.Attached(site, files)
        case "catch", {"kind": kind, "message": message}:
            return e.FailureCaught(site, usage, kind, message, replayed)
        case "denial", {"tool": tool, "arguments": arguments}:
            return e.ToolDenied(site, tool, arguments, data.get("code", ""), data.get("result", ""))
        case "agent", {"model": model, "prompt": prompt, "tools": tools, "max_iters": max_iters}:
            return e.AgentStarted(site, model, prompt, system, tools, max_iters)
        case "agent", {"turn": turn, "text": text, "tool_calls": listed}:
            calls = [ToolCall("", call["name"], call["arguments"]) for call in listed]
            return e.AgentReplied(site, usage, turn, text, calls, replayed, data.get("model"))
        case "agent", {"turns": turns, "output": output}:
            return e.AgentFinished(site, turns, output)
        case "agent" | "tool" as phase, {"tool": tool, "arguments": arguments, "result": value}:
            failed = data.get("failed", phase == "agent" and e.reads_as_failure(value))
            result = ToolResult(value, failed, "placeholder" in data)
            return e.ToolCalled(site, tool, arguments, result, phase == "agent", replayed)
        case "contract" | "route", {"response": reply}:
            attempt, violations = data.get("attempt", 0), data.get("violations", ())
            return e.Rejected(site, usage, reply, attempt, violations, data.get("labels"))
        case "route", {"label": label, "target": target}:
            resumed = bool(data.get("resumed"))
            return e.RouteChose(site, usage, label, target, resumed, data.get("reply"))
        case "emit", {"output": output}:
            return e.Emitted(site, usage, output, data.get("reply"))
        case "call", {"workflow": workflow, "inputs": inputs}:
            return e.WorkflowCalled(site, workflow, inputs)
        case "approval", {"question": question}:
            keys = ("schema", "default", "tool", "arguments")
            return e.ApprovalRequested(site, question, {k: data[k] for k in keys if k in data})
        case "loop", {"limit": limit}:
            return e.LoopStopped(site, limit)
        case "runtime", {"source": source, "value": value}:
            return e.TermEvaluated(site, source, value)
    return unknown
