"""A client that makes up replies, to try a workflow without a model."""

from collections.abc import Iterator

from ..core.calls import AgentTurn, ModelRequest, ToolCall
from ..core.client import ModelClient
from ..errors import LLMError
from ..tools.calls import ToolSpec


class DryRunClient(ModelClient):
    """Echoes the prompt, takes a route's first label, and as an agent calls its first tool once.

    Where a contract rules that reply out, it searches for one that passes.
    """

    dry_run = True
    skips_effects = True

    def respond(self, request: ModelRequest) -> AgentTurn:
        subject = request.prompt
        if request.messages is not None:
            latest = {message["role"]: message.get("content", "") for message in request.messages}
            if request.tools and "tool" not in latest:
                return AgentTurn("", (_call(request.tools[0]),), made_up=True)
            subject = latest.get("tool", latest.get("user", ""))
        text = f"[dry-run:{request.model}] {subject}"
        if _has_contract(request):
            text = _passing_reply(request, text)
        if request.stream is not None and text:
            request.stream.write(text)
        return AgentTurn(text, made_up=True)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        if not request.patterns:
            return self.respond(request)
        import asyncio
        from dataclasses import replace

        # Matching and searching may take seconds.
        turn = await asyncio.to_thread(self.respond, replace(request, stream=None))
        if request.stream is not None and turn.text:
            request.stream.write(turn.text)
        return turn


def _call(tool: ToolSpec) -> ToolCall:
    from ..contracts.samples import sample_arguments

    return ToolCall("call_0", tool.name, sample_arguments(tool.parameters))


def _has_contract(request: ModelRequest) -> bool:
    return bool(request.patterns) or not (
        request.options is None and request.schema is None and request.max_chars is None
    )


def _passing_reply(request: ModelRequest, usual: str) -> str:
    for reply in _candidates(request, usual):
        if _passes(request, reply.strip()):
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
        from ..contracts.samples import json_replies

        yield from json_replies(request.schema, request.patterns, request.max_chars)
    elif request.options is not None:
        yield from request.options or [""]
    else:
        yield usual
        if request.max_chars is not None:
            yield usual[: request.max_chars]
        from ..contracts.samples import sample_text

        if (found := sample_text(request.patterns, request.max_chars)) is not None:
            yield found


def _passes(request: ModelRequest, reply: str) -> bool:
    if request.max_chars is not None and len(reply) > request.max_chars:
        return False
    if not request.patterns:
        return True
    from ..contracts.samples import matches_all

    return matches_all(request.patterns, reply)
