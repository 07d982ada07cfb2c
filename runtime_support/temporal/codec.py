"""The size of a payload after the application's codec, which may make it larger.

The SDK retries a task whose payload is over the server's limit, so that has to be seen first.
"""

from temporalio import activity
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext

from ..errors import LimitError
from ..limits import MAX_TEMPORAL_PAYLOAD_BYTES
from . import payloads

_SERVER_LIMIT = 2 * 2**20 - 1024
_MOST_GROWTH = 4


def may_outgrow(sent: RawValue) -> bool:
    return payloads.size(sent) * _MOST_GROWTH > MAX_TEMPORAL_PAYLOAD_BYTES


async def encoded_size(
    sent: RawValue, converter: DataConverter, namespace: str, workflow_id: str
) -> int:
    context = WorkflowSerializationContext(namespace=namespace, workflow_id=workflow_id)
    codec = converter.with_context(context).payload_codec
    if codec is None or converter.external_storage or not may_outgrow(sent):
        return payloads.size(sent)
    return sum(each.ByteSize() for each in await codec.encode([sent.payload]))


async def size_on_this_worker(sent: RawValue) -> int:
    info, converter = activity.info(), activity.client().data_converter
    return await encoded_size(sent, converter, info.namespace, info.workflow_id or "")


def require_fit(size: int, what: str) -> None:
    if size > _SERVER_LIMIT:
        raise LimitError(
            f"{what} takes {size:,} bytes after the payload codec, over Temporal's limit of 2 MiB; "
            "pass a path or an id in place of large content, or let the codec compress"
        )
