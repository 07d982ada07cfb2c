"""All that a generated module imports, and all that an application needs to run one.

What every run needs is imported here. The rest loads when it is first named.
"""

from typing import TYPE_CHECKING

from .agent import Agent
from .calls import AgentTurn, ApprovalRequest, ModelRequest, ToolCall, ToolSpec
from .clients.base import AgentLLMClient, FullClient, LLMClient, ModelClient, RouteLLMClient
from .contracts import Check, Matches, MaxChars, NonEmpty, OneOf
from .errors import (
    ContractError,
    InputError,
    LimitError,
    LLMError,
    SetupError,
    SkippedStepError,
    StoreError,
    Suspended,
    ToolError,
    WorkflowError,
)
from .events import TraceEvent
from .idempotency import idempotency_key
from .model_steps import LLM, EmitLLM, Route
from .result import Result
from .run import Run
from .steps import Approval, ToolStep
from .streaming import Delta, StreamEvent, Withdrawn
from .tools import DeclaredTool, FunctionTool, Tool, tool
from .values import equal, join, show, unassigned
from .workflow import Call, Options, Workflow, require_protocol

PROVIDERS = {"anthropic": "AnthropicClient", "openai": "OpenAICompatClient"}
"""The client that each value of `--backend` names."""

_LAZY = {
    "AnthropicClient": "clients.anthropic",
    "DryRunClient": "clients.dry_run",
    "OpenAICompatClient": "clients.openai_compat",
    "ReplayClient": "clients.replay",
    "AggregateMetrics": "metrics",
    "ProbeRunData": "metrics",
    "RunMetrics": "metrics",
    "QueueFull": "store",
    "RunBusy": "store",
    "RunCancelled": "store",
    "RunMismatch": "store",
    "RunNotFound": "store",
    "RunRecord": "store",
    "StoreLocked": "store",
    "StoreUnusable": "store",
    "WrongState": "store",
    "RunStore": "store",
    "ScriptedClient": "clients.scripted",
    "ToolRegistry": "tools.registry",
    "aggregate": "metrics",
    "default_registry": "tools.registry",
    "compute_metrics": "metrics",
    "import_workflow": "importing",
}

if TYPE_CHECKING:
    from .clients.anthropic import AnthropicClient
    from .clients.dry_run import DryRunClient
    from .clients.openai_compat import OpenAICompatClient
    from .clients.replay import ReplayClient
    from .clients.scripted import ScriptedClient
    from .importing import import_workflow
    from .metrics import AggregateMetrics, ProbeRunData, RunMetrics, aggregate, compute_metrics
    from .store import (
        QueueFull,
        RunBusy,
        RunCancelled,
        RunMismatch,
        RunNotFound,
        RunRecord,
        RunStore,
        StoreLocked,
        StoreUnusable,
        WrongState,
    )
    from .tools.registry import ToolRegistry, default_registry
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(
            __import__(_LAZY[name], globals(), level=1, fromlist=[name]), name
        )
        return value


__all__ = [
    "Agent",
    "AgentLLMClient",
    "AgentTurn",
    "AggregateMetrics",
    "AnthropicClient",
    "Approval",
    "ApprovalRequest",
    "Call",
    "Check",
    "ContractError",
    "DeclaredTool",
    "Delta",
    "DryRunClient",
    "EmitLLM",
    "FullClient",
    "FunctionTool",
    "InputError",
    "LLM",
    "LLMClient",
    "LLMError",
    "LimitError",
    "Matches",
    "MaxChars",
    "ModelClient",
    "ModelRequest",
    "NonEmpty",
    "OneOf",
    "OpenAICompatClient",
    "Options",
    "PROVIDERS",
    "ReplayClient",
    "ProbeRunData",
    "Result",
    "Route",
    "RouteLLMClient",
    "QueueFull",
    "Run",
    "RunBusy",
    "RunCancelled",
    "RunMismatch",
    "RunNotFound",
    "StoreLocked",
    "StoreUnusable",
    "WrongState",
    "RunMetrics",
    "RunRecord",
    "RunStore",
    "ScriptedClient",
    "SetupError",
    "SkippedStepError",
    "StoreError",
    "StreamEvent",
    "Suspended",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolRegistry",
    "ToolSpec",
    "ToolStep",
    "TraceEvent",
    "Withdrawn",
    "Workflow",
    "WorkflowError",
    "aggregate",
    "compute_metrics",
    "default_registry",
    "equal",
    "idempotency_key",
    "import_workflow",
    "join",
    "require_protocol",
    "show",
    "tool",
    "unassigned",
]
