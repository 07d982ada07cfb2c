"""The key by which a tool knows that it has seen a call before."""

from contextvars import ContextVar

from .calls import ToolRequest

CURRENT_CALL: ContextVar[tuple[str, ToolRequest]] = ContextVar("current tool call")


def idempotency_key() -> str:
    """Inside a tool: a key that is the same when a run repeats this call, and else differs."""
    import hashlib
    import json

    try:
        run, call = CURRENT_CALL.get()
    except LookupError:
        raise RuntimeError("idempotency_key() works only inside a tool that a run calls") from None
    text = json.dumps([run, call.site, call.number, call.tool, call.arguments], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
