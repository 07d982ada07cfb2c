"""The groups of flags that every command which runs workflows takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import click

import runtime_support as rt
from runtime_support import AnyWorkflow, LLMError, ModelClient, Options
from runtime_support.limits import DEFAULT_CONCURRENCY, DEFAULT_MCP_SECONDS

from .commands import Option, UsageError
from .loading import load_tools

_BACKENDS = ("dry-run", *rt.PROVIDERS)

McpTimeoutFlag = Annotated[
    float, Option(metavar="SECONDS", help="How long an MCP server has to start, or to answer.")
]


@dataclass
class BackendFlags:
    """Which provider answers model calls."""

    backend: Annotated[
        str | None,
        Option(help="Who answers model calls.  [default: anthropic]", choices=_BACKENDS),
    ] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="Make replies up, offline. Short for --backend dry-run.")
    ] = False
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The endpoint of the chosen --backend.")
    ] = None
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The most tokens in one reply.")
    ] = None
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The deadline of a model call, retries included."),
    ] = None

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError(f"--timeout must be a number of seconds above 0, not {self.timeout}")
        if self.base_url and not (self.backend or self.dry_run):
            # The default would send an Anthropic key to what is most often another provider.
            raise UsageError("--base-url needs --backend openai or --backend anthropic")

    @property
    def dry(self) -> bool:
        return self.dry_run or self.backend == "dry-run"

    def client(self) -> ModelClient:
        if self.dry:
            return rt.DryRunClient()
        provider: Callable[..., ModelClient] = getattr(
            rt, rt.PROVIDERS[self.backend or "anthropic"]
        )
        try:
            return provider(
                base_url=self.base_url, max_tokens=self.max_tokens, timeout=self.timeout
            )
        except LLMError as error:
            if self.backend:
                raise
            others = "or choose --backend openai, or --dry-run for made-up replies"
            raise LLMError(f"{error}; {others}") from None

    def client_for(self, workflow: AnyWorkflow) -> ModelClient | None:
        """A workflow that calls no model needs no provider. A dry run still spares its tools."""
        return self.client() if workflow.models or self.dry else None

    def describe(self, client: ModelClient | None) -> dict[str, str | None]:
        """The flags that shape this client's replies, with the environment's part and no secret."""
        if not isinstance(client, rt.RemoteClient):
            return {}
        return {
            "--backend": self.backend or "anthropic",
            "--base-url": client.address,
            "--max-tokens": str(self.max_tokens) if self.max_tokens else None,
        }


@dataclass
class ToolFlags:
    """Where the tools come from."""

    tools: Annotated[
        str | None,
        Option(metavar="MODULE", help="The tools: a module, a .py file, or either with :NAME."),
    ] = None
    mcp: Annotated[
        list[str] | None,
        Option(metavar="COMMAND_OR_URL", help="Use the tools of this MCP server. Repeatable."),
    ] = None
    mcp_timeout: McpTimeoutFlag = DEFAULT_MCP_SECONDS

    def load(self) -> object:
        """What a run takes as `tools`."""
        own = load_tools(self.tools)
        return [own, *(open_server(s, self.mcp_timeout) for s in self.mcp)] if self.mcp else own


def open_server(command_or_url: str, timeout: float) -> "rt.McpTools":
    """An MCP server's tools, until the command ends."""
    import logging

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # It prints tracebacks otherwise.
    try:
        return click.get_current_context().with_resource(
            rt.mcp_tools(command_or_url, timeout=timeout)
        )
    except rt.SetupError as error:
        raise UsageError(str(error)) from None


@dataclass
class WorkflowFlags(ToolFlags):
    """The tools, models and concurrency of a run."""

    model: Annotated[
        list[str] | None,
        Option(metavar="[OLD=]NEW", help="Call NEW in place of OLD, or of all. Repeatable."),
    ] = None
    max_concurrency: Annotated[
        int, Option(metavar="N", min=1, help="The most calls in flight in one run.")
    ] = DEFAULT_CONCURRENCY

    def options(self, workflow: AnyWorkflow | None = None) -> Options:
        """The run's options. With a workflow, a `--model` that would change nothing is refused."""
        models = {}
        for text in self.model or ():
            old, new = text.split("=", 1) if "=" in text else ("*", text)
            if not (old and new):
                raise UsageError(f"--model takes NEW or OLD=NEW, not {text!r}")
            if workflow and old != "*" and old not in workflow.models:
                known = ", ".join(sorted(workflow.models)) or "none"
                raise UsageError(f"--model: no step calls {old!r} (the models are: {known})")
            models[old] = new
        return {"models": models or None, "max_concurrency": self.max_concurrency}
