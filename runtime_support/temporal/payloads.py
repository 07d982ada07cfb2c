"""What callers, workflows and activities send each other.

Payloads are encoded here, because the SDK's JSON sorts keys, and models and traces see their
order. A data converter's codec still applies to them.
"""

import json
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from .. import errors
from ..contracts.files import files_in, linker
from ..core.calls import AgentTurn, ModelRequest, ToolCall
from ..errors import LLM_ERROR_FACTS, LimitError, LLMError, WorkflowError
from ..limits import MAX_TEMPORAL_PAYLOAD_BYTES

_ERRORS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, WorkflowError)
}
_MESSAGE_CHARS = 50_000

LOST = "lost"
"""Marks the reply to a tool call that is not safe to repeat, and may have been made. Under this
key is the number of tries that the reply stands for."""


def pack(value: object, what: str, limit: int = MAX_TEMPORAL_PAYLOAD_BYTES) -> RawValue:
    """`value` as a payload. `what` names it, if it cannot be one.

    An object that refers to files carries their bytes, once each, under its key `files`.
    """
    advice = "pass a path or an id in place of large content"
    try:
        text = _as_json(value)
        if '"sha256"' in text and isinstance(value, dict) and (held := [*files_in(value)]):
            text = _as_json(value | {"files": {file.sha256: file.base64 for file in held}})
            advice = f"its files may have about {limit * 3 // 4:,} bytes in all"
    except (TypeError, ValueError, RecursionError) as error:
        raise WorkflowError(f"{what} cannot be sent through Temporal: {error}") from None
    try:
        data, encoding = text.encode(), b"json/plain"
    except UnicodeEncodeError:  # A lone surrogate, which `json.loads` takes back from bytes.
        data, encoding = text.encode(errors="surrogatepass"), b"binary/plain"
    if len(data) > limit:
        raise LimitError(
            f"{what} takes {len(data):,} bytes, over the limit of {limit:,} for a payload on "
            f"Temporal; {advice}"
        )
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


def unpack(raw: RawValue) -> Any:
    value = json.loads(raw.payload.data)
    if isinstance(value, dict) and isinstance(held := value.pop("files", None), dict):
        return linker(lambda sha256: b64decode(held[sha256]), held)(value)
    return value


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_members)


def size(raw: RawValue) -> int:
    return len(raw.payload.data)


def _members(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, ToolCall):
        return vars(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


def non_default_fields(record: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    return {
        each.name: value
        for each in fields(record)
        if (value := getattr(record, each.name)) != each.default
    }


def from_request(request: ModelRequest) -> dict[str, Any]:
    """Tools go by name, for the worker to describe, and an agent's prompt goes once."""
    sent = non_default_fields(request)
    if request.options is not None:
        sent["options"] = [*request.options]
    if request.files:
        sent["files"] = [file.reference() for file in request.files]
    if request.messages is not None:
        sent.pop("prompt", None)
        sent["tools"] = [spec.name for spec in request.tools]
    return sent


def to_request(sent: dict[str, Any], tools: Mapping[str, Any]) -> ModelRequest:
    request = ModelRequest(**sent)
    request.history = request.history and [*map(_with_calls, request.history)]
    request.files = tuple(files_in(request.files))
    if request.messages is not None:
        request.prompt = request.messages[0]["content"]
        request.messages = [*map(_with_calls, request.messages)]
        request.tools = [tools[name].spec for name in sent["tools"]]
    return request


def to_turn(sent: Mapping[str, Any]) -> AgentTurn:
    return AgentTurn(**_with_calls(sent))


def _with_calls(sent: Mapping[str, Any]) -> Mapping[str, Any]:
    if "tool_calls" not in sent:
        return sent
    return {**sent, "tool_calls": tuple(ToolCall(**call) for call in sent["tool_calls"])}


def from_error(error: WorkflowError, **more: object) -> ApplicationError:
    """The failure that stands for one of our errors. Temporal does not retry it."""
    kind = next(each.__name__ for each in type(error).__mro__ if each in _ERRORS.values())
    details = {
        "message": BaseException.__str__(error)[:_MESSAGE_CHARS],
        "step": error.step,
        "site": error.site,
        **{name: getattr(error, name, None) for name in LLM_ERROR_FACTS},
        **more,
    }
    return ApplicationError(
        str(error)[:2_000].encode(errors="backslashreplace").decode(),
        pack(details, "an error").payload.data,
        type=kind,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )


def to_error(failure: BaseException | None) -> tuple[WorkflowError, dict[str, Any]] | None:
    """Our error and all that was sent with it, if the failure came from `from_error`."""
    if not (isinstance(failure, ApplicationError) and failure.type in _ERRORS and failure.details):
        return None
    details = json.loads(failure.details[0])
    error = _ERRORS[failure.type](details["message"]).at(details["step"], details["site"])
    if isinstance(error, LLMError):
        vars(error).update({name: details[name] for name in LLM_ERROR_FACTS if name in details})
    return error, details
