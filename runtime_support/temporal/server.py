"""Reaching a Temporal server, and saying plainly what went wrong with it."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHandle,
)
from temporalio.envconfig import ClientConfig
from temporalio.service import PayloadLimitsConfig, RPCError, RPCStatusCode

from ..errors import WorkflowError

_CONNECT_SECONDS = 10
_UNREACHABLE = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class TemporalError(WorkflowError):
    """The server refused a request, or ended the run itself."""


class Unreachable(TemporalError):
    """The server does not answer. A run that has started goes on when it is back."""


class Cancelled(TemporalError):
    """The run was cancelled."""


async def connect(address: str | None = None, **options: Any) -> Client:
    """A client, set up by the SDK's `TEMPORAL_*` variables and profiles, and then by `options`."""
    try:
        config: dict[str, Any] = {**ClientConfig.load_client_connect_config()}
    except (RuntimeError, OSError, ValueError) as error:
        raise TemporalError(f"cannot read the Temporal settings: {error}") from None
    configured = config.pop("target_host", None)
    if not (address := configured if address is None else address):
        raise TemporalError("there is no Temporal address: give HOST:PORT")
    if not re.fullmatch(r"(\[[^\]]+\]|[^\s/:]+):\d{1,5}", address):
        raise TemporalError(f"a Temporal address is HOST:PORT, not {address!r}")
    # Sizes are checked before they are sent, so the SDK's warnings would say nothing new.
    config["payload_limits"] = PayloadLimitsConfig(payloads_warn_size=0, memo_warn_size=0)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await Client.connect(address, **config | options)
    except TimeoutError:
        cause = f"no answer in {_CONNECT_SECONDS} s"
    except (RuntimeError, ValueError) as error:
        # The innermost message, where the SDK gives the whole of a nested Rust value.
        cause = [str(error), *re.findall(r'(?:message|error): "([^"]+)"', str(error))][-1]
    raise Unreachable(f"cannot reach the Temporal server at {address}: {cause}")


@contextmanager
def translate_errors(client: Client, run_id: str | None = None) -> Iterator[None]:
    """Turn the SDK's errors from requests into ours."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise TemporalError(f"Temporal takes only valid UTF-8, not {error.object!r}") from None
    except RPCError as error:
        server = f"the Temporal server at {client.service_client.config.target_host}"
        kind = TemporalError
        if error.status in _UNREACHABLE:
            kind, problem = Unreachable, f"cannot reach {server}: {error.message}"
        elif error.status == RPCStatusCode.NOT_FOUND and "namespace" in error.message.lower():
            problem = f"{server} has no namespace {client.namespace!r}"
        elif error.status == RPCStatusCode.NOT_FOUND and run_id:
            problem = f"{server} has no run {run_id!r}"
            if "already completed" in error.message:
                problem = f"run {run_id} has ended"
        else:
            problem = f"{server} refused the request: {error.message}"
        failure = kind(problem)
        failure.run_id = run_id
        raise failure from error


async def check_namespace(client: Client) -> str:
    """The id of the client's namespace. It fails plainly if a worker could not use the client."""
    with translate_errors(client):
        request = DescribeNamespaceRequest(namespace=client.namespace)
        described = await client.workflow_service.describe_namespace(request, retry=True)
    return described.namespace_info.id


async def describe_running(handle: WorkflowHandle[Any, Any]) -> WorkflowExecutionDescription:
    """The description of a run that has not ended."""
    described = await handle.describe()
    if described.status and described.status != WorkflowExecutionStatus.RUNNING:
        raise TemporalError(f"run {handle.id} has ended: it is {described.status.name.lower()}")
    return described


async def cancel(client: Client, run_id: str) -> None:
    """Ask a run to stop. Its calls in flight are cancelled, and no more start."""
    handle = client.get_workflow_handle(run_id)
    with translate_errors(client, run_id):
        await describe_running(handle)
        await handle.cancel()
