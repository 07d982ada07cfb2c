"""OpenTelemetry spans for runs, steps, model calls and tool calls, by the GenAI conventions.

It needs the `otel` extra. Nothing else in the runtime imports this module.
"""

from asyncio import CancelledError
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar, assert_never
from urllib.parse import urlsplit

try:
    from opentelemetry.trace import (
        Span,
        SpanKind,
        StatusCode,
        TracerProvider,
        get_current_span,
        get_tracer,
    )
except ImportError as error:
    raise ImportError(
        'tracing needs the extra threadlang[otel]: pip install "opentelemetry-api>=1.25,<2"'
    ) from error

from .clients.chat_providers import provider_at
from .clients.remote import RemoteClient
from .contracts.values import compact, plain, show, well_formed
from .core.adapter import unwrapped
from .core.calls import AgentTurn, Message, ModelRequest, SettingName
from .core.config import Config, Observer, StepRun, Subject, WorkflowRun, process_observers
from .core.routing import Router
from .errors import LLMError, Suspended
from .tools.calls import ToolRequest, ToolResult
from .trace import Usage

T = TypeVar("T")
Attributes = dict[str, Any]

_PROVIDER = "gen_ai.provider.name"
_TARGET_KEYS = {
    "invoke_workflow": "gen_ai.workflow.name",
    "invoke_agent": "gen_ai.agent.name",
    "chat": "gen_ai.request.model",
    "execute_tool": "gen_ai.tool.name",
}

_OTHER_HOSTS = {"api.perplexity.ai": "perplexity", "api.x.ai": "x_ai"}
"""Providers that have a name in the conventions, though a source cannot name them."""


def instrument(
    tracer_provider: TracerProvider | None = None, *, capture_content: bool = False
) -> None:
    """Trace every run in this process, to `tracer_provider` or else the global one.

    With `capture_content`, spans also hold prompts, replies, tools' arguments and results, and
    error messages, which may quote any of those.
    """
    process_observers[:] = [_Spans(tracer_provider, capture_content)]


def uninstrument() -> None:
    process_observers.clear()


class _Spans(Observer):
    def __init__(self, provider: TracerProvider | None, capture_content: bool) -> None:
        self._tracer = get_tracer("threadlang", tracer_provider=provider)
        self._capture = capture_content

    async def around(self, config: Config, subject: Subject, work: Awaitable[T]) -> T:
        name, attributes = _describe(config, subject)
        if isinstance(subject, ModelRequest) and subject.messages is not None:
            # With a mapping of clients, only its turns tell which provider an agent has.
            get_current_span().set_attribute(_PROVIDER, attributes[_PROVIDER])
        with self._tracer.start_as_current_span(
            name,
            kind=SpanKind.CLIENT if isinstance(subject, ModelRequest) else SpanKind.INTERNAL,
            attributes=_exportable(attributes),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            capture = self._capture and span.is_recording()
            if capture:
                span.set_attributes(_exportable(_sent(subject)))
            try:
                result = await work
            except BaseException as error:
                if isinstance(subject, ModelRequest) and isinstance(error, LLMError):
                    span.set_attributes(_tokens(error.usage))
                _mark_unfinished(span, error, capture)
                raise
            if isinstance(result, AgentTurn):
                span.set_attributes(_tokens(result.usage))
            if capture:
                span.set_attributes(_exportable(_received(result)))
            return result


def _exportable(attributes: Attributes) -> Attributes:
    """Those that have a value, without the lone surrogates that OTLP cannot encode."""
    return {
        key: well_formed(value) if isinstance(value, str) else value
        for key, value in attributes.items()
        if value is not None
    }


def _mark_unfinished(span: Span, error: BaseException, capture: bool) -> None:
    if isinstance(error, Suspended):
        span.set_attribute("threadlang.waiting", True)
    elif isinstance(error, CancelledError | GeneratorExit):
        span.set_attribute("threadlang.cancelled", True)
    else:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR, well_formed(str(error)) if capture else None)


def _describe(config: Config, subject: Subject) -> tuple[str, Attributes]:
    """The name of a span, and the attributes that it starts with."""
    details: Attributes
    if isinstance(subject, WorkflowRun):
        details = {
            "threadlang.fingerprint": subject.fingerprint,
            "threadlang.run_id": config.run_id,
            "threadlang.dry_run": config.client.dry_run,
        }
        return _operation("invoke_workflow", subject.name, details)
    step = subject.site.step if isinstance(subject, StepRun) else subject.step
    details = {"threadlang.step": step, "threadlang.site": str(subject.site)}
    if isinstance(subject, ModelRequest):
        client = unwrapped(config.client.client_of(subject.provider))
        if isinstance(client, RemoteClient):
            details["gen_ai.request.max_tokens"] = client.max_tokens
        for name, value in subject.stated().items():
            if key := _setting_key(name):
                details[key] = value
        details["gen_ai.request.stream"] = True if subject.stream is not None else None
        if files := subject.files:
            details["threadlang.files.count"] = len(files)
            details["threadlang.files.bytes"] = sum(file.size for file in files)
        details["gen_ai.output.type"] = "json" if subject.schema else None
        return _operation("chat", subject.model, details | _provider(client))
    if isinstance(subject, ToolRequest):
        return _operation("execute_tool", subject.tool, details | {"gen_ai.tool.type": "function"})
    if subject.kind == "agent":
        if not isinstance(config.client, Router):
            details[_PROVIDER] = _provider(unwrapped(config.client))[_PROVIDER]
        return _operation("invoke_agent", step, details)
    if subject.kind == "call":
        return _operation("invoke_workflow", subject.target, details)
    return f"step {step}", details


def _setting_key(name: SettingName) -> str | None:
    match name:
        case "max_tokens":
            return "gen_ai.request.max_tokens"
        case "temperature":
            return "gen_ai.request.temperature"
        case "reasoning":  # The conventions have no name for it.
            return "threadlang.reasoning"
        case "timeout":  # It is not sent.
            return None
        case _:
            assert_never(name)


def _operation(operation: str, target: str, details: Attributes) -> tuple[str, Attributes]:
    named = {"gen_ai.operation.name": operation, _TARGET_KEYS[operation]: target}
    return f"{operation} {target}", named | details


def _provider(client: object) -> Attributes:
    if not isinstance(client, RemoteClient):
        return {_PROVIDER: type(client).__name__}
    origin = urlsplit(client.address)
    known = provider_at(client.address)
    name = known.telemetry_name if known else _OTHER_HOSTS.get(origin.hostname or "")
    return {
        _PROVIDER: name or client.protocol,
        "server.address": origin.hostname,
        "server.port": origin.port or (443 if origin.scheme == "https" else 80),
    }


def _tokens(usage: Usage | None) -> Attributes:
    usage = usage or {}
    read, created = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    counts = {
        "gen_ai.usage.input_tokens": usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_creation.input_tokens": created,
        "gen_ai.usage.reasoning.output_tokens": usage.get("reasoning_tokens"),
        "gen_ai.response.model": usage.get("response_model"),
    }
    return _exportable(counts)


def _sent(subject: Subject) -> Attributes:
    if isinstance(subject, ToolRequest):
        return {"gen_ai.tool.call.arguments": show(subject.arguments)}
    if not isinstance(subject, ModelRequest):
        return {}
    own = subject.messages or [{"role": "user", "content": subject.prompt}]
    messages = [*(subject.history or ()), *own]
    content = {"gen_ai.input.messages": compact([_message(each) for each in messages])}
    if subject.system:
        content["gen_ai.system_instructions"] = compact([_text(subject.system)])
    return content


def _received(result: object) -> Attributes:
    if isinstance(result, ToolResult):
        return {"gen_ai.tool.call.result": show(result.value)}
    if not isinstance(result, AgentTurn):
        return {}
    message = _message({"role": "assistant", "text": result.text, "tool_calls": result.tool_calls})
    reason = "tool_call" if result.tool_calls else "stop"
    return {"gen_ai.output.messages": compact([{**message, "finish_reason": reason}])}


def _message(message: Message) -> Mapping[str, object]:
    """An agent's message in the conventions' form."""
    parts: list[Mapping[str, object]]
    if message["role"] == "tool":
        answer = {"id": message["tool_call_id"], "response": message["content"]}
        parts = [{"type": "tool_call_response", **answer}]
    else:
        text = message.get("content") or message.get("text")
        parts = [_text(text)] if text else []
        calls = message.get("tool_calls", ())
        parts += [{"type": "tool_call", **plain(call)} for call in calls]
    return {"role": message["role"], "parts": parts}


def _text(text: str) -> Mapping[str, object]:
    return {"type": "text", "content": text}
