"""A client that makes up replies, to try a workflow without a model."""

from collections.abc import Iterator

from ..contracts.samples import json_replies, matches_all, sample_arguments, sample_text
from ..core.attachments import FileLimits
from ..core.calls import AgentTurn, ModelRequest, ToolCall
from ..core.client import ModelClient
from ..errors import LLMError


class DryRunClient(ModelClient):
    """Echoes the prompt, takes a route's first label, and as an agent calls its first tool once.

    Where a contract rules that reply out, it searches for one that passes.
    """

    dry_run = True
    file_limits = FileLimits()
    skips_effects = True

    def respond(self, request: ModelRequest) -> AgentTurn:
        subject = request.prompt
        if request.messages is not None:
            own = request.messages[len(request.history or ()) :]
            latest = {message["role"]: message.get("content", "") for message in own}
            if request.tools and "tool" not in latest:
                tool = request.tools[0]
                call = ToolCall("call_0", tool.name, sample_arguments(tool.parameters))
                return AgentTurn("", (call,), made_up=True)
            subject = latest.get("tool", latest.get("user", ""))
        return AgentTurn(_reply(request, f"[dry-run:{request.model}] {subject}"), made_up=True)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        if request.patterns:  # Matching and searching may take seconds, so they get a thread.
            return await super().arespond(request)
        return self.respond(request)


def _reply(request: ModelRequest, usual: str) -> str:
    """The first candidate that passes the step's rules."""
    for reply in _candidates(request, usual):
        fits = request.max_chars is None or len(reply.strip()) <= request.max_chars
        if fits and matches_all(request.patterns, reply.strip()):
            return reply
    rules = [f"matches {pattern!r}" for pattern in request.patterns]
    if request.options:
        rules.append(f"one_of {', '.join(request.options)}")
    if request.max_chars is not None:
        rules.append(f"max_chars {request.max_chars}")
    if request.schema is not None:
        rules.append("the type that it returns")
    raise LLMError(
        f"the dry run found no reply that satisfies all of: {'; '.join(rules)}. "
        "If the rules can be met together, give the step a reply with ScriptedClient"
    )


def _candidates(request: ModelRequest, usual: str) -> Iterator[str]:
    if request.schema is not None:
        yield from json_replies(request.schema, request.patterns, request.max_chars)
    elif request.options is not None:
        yield from request.options or [""]
    else:
        yield usual
        if request.max_chars is not None:
            yield usual[: request.max_chars]
        if (found := sample_text(request.patterns, request.max_chars)) is not None:
            yield found
