"""The groups of flags that every command which runs workflows takes."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import click

import runtime_support as rt
from runtime_support import AnyWorkflow, ModelClient, Options
from runtime_support.limits import DEFAULT_CONCURRENCY, DEFAULT_MCP_SECONDS

from ..terminal import note
from .commands import Option, UsageError, as_bad_usage
from .inputs import read_json_file
from .loading import load_tools

_BACKENDS = ("dry-run", "anthropic", "openai")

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
    providers: Annotated[
        list[str] | None,
        Option("--provider", metavar="NAME=URL", help="Where a declared provider is. Repeatable."),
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
        if self._provider_urls() and self.backend and not self.dry:
            note("warning: --backend takes every call, so --provider has no effect")

    def _provider_urls(self) -> dict[str, str | None]:
        """A bare name stands for a well-known provider at its usual address."""
        urls: dict[str, str | None] = {}
        for text in self.providers or ():
            name, equals, url = text.partition("=")
            if not name.isidentifier() or (equals and not url.startswith(("http://", "https://"))):
                raise UsageError("--provider takes NAME=URL, as in local=http://localhost:8000/v1")
            if urls.setdefault(name, url or None) != (url or None):
                raise UsageError(f"--provider gives {name!r} two addresses")
        return urls

    @property
    def dry(self) -> bool:
        return self.dry_run or self.backend == "dry-run"

    def client(self) -> "ModelClient | rt.ProviderClients":
        """One client for every call if a backend was chosen, and else one for each provider."""
        if self.dry:
            return rt.DryRunClient()
        options: dict[str, Any] = {"max_tokens": self.max_tokens, "timeout": self.timeout}
        if self.backend is None:
            return rt.ProviderClients(self._provider_urls(), **options)
        make = rt.AnthropicClient if self.backend == "anthropic" else rt.openai_backend
        return make(base_url=self.base_url, **options)

    def client_for(self, *workflows: AnyWorkflow) -> "ModelClient | rt.ProviderClients | None":
        """Workflows that call no model need no provider. A dry run still spares their tools."""
        declared = {provider for workflow in workflows for provider in workflow.providers}
        for name in self._provider_urls().keys() - declared - {"anthropic"}:
            note(f"warning: --provider {name}: no model is declared with this provider")
        return self.client() if self.dry or any(each.models for each in workflows) else None

    def describe(self, client: object) -> dict[str, str | None]:
        """The flags that shape a configured client's replies, with the environment's part.

        They hold no secret.
        """
        if isinstance(client, rt.RemoteClient):
            client = {"*": client}
        if not isinstance(client, dict):
            return {}
        addresses = {name: each.address for name, each in sorted(client.items())}
        default = addresses.pop("*", None)
        return {
            "--backend": self.backend or (default and "anthropic"),
            "--base-url": default,
            "--provider": ", ".join(f"{name}={at}" for name, at in addresses.items()) or None,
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
    with as_bad_usage(rt.SetupError):
        tools = rt.mcp_tools(command_or_url, timeout=timeout)
        return click.get_current_context().with_resource(tools)


@dataclass
class WorkflowFlags(ToolFlags):
    """The tools, models, concurrency and budget of a run."""

    model: Annotated[
        list[str] | None,
        Option(metavar="[OLD=]NEW", help="Call NEW in place of OLD, or of all. Repeatable."),
    ] = None
    max_concurrency: Annotated[
        int, Option(metavar="N", min=1, help="The most calls in flight in one run.")
    ] = DEFAULT_CONCURRENCY
    max_cost: Annotated[
        float | None,
        Option(metavar="USD", help="Make no more model calls once this much is spent."),
    ] = None
    prices: Annotated[
        str | None,
        Option(metavar="FILE", help="JSON with each model's dollars for a million tokens."),
    ] = None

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
        if self.max_cost is not None and not rt.is_amount(self.max_cost):
            raise UsageError(f"--max-cost must be a number of dollars from 0, not {self.max_cost}")
        return {
            "models": models or None,
            "max_concurrency": self.max_concurrency,
            "max_cost": self.max_cost,
            "prices": None if self.prices is None else _read_prices(self.prices),
        }


def _read_prices(file: str) -> "rt.Prices":
    with as_bad_usage(rt.SetupError, subject=f"--prices {file}:"):
        return rt.checked_prices(read_json_file("--prices", file))
