"""All that a generated module imports, and all that an application needs to run one.

Each name is loaded when it is first used. `limits`, `store`, `telemetry` and `temporal` are public
too. No other module is.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_FOR_APPLICATIONS = {
    "errors": "BudgetError "
    "ContractError InputError LLMError LimitError SetupError SkippedStepError "
    "StoreError Suspended ToolError WorkflowError WrongAnswer",
    "trace": "TraceEvent",
    "contracts.files": "File",
    "contracts.messages": "Message ToolUse",
    "contracts.annotations": "Bounds Labels",
    "contracts.shapes": "within_bounds",
    "contracts.values": "equal join narrow present show tagged unassigned",
    "contracts.lists": "contains first flatten join_items last numbered take total",
    "contracts.rules": "Check Matches MaxChars NonEmpty OneOf",
    "tools.calls": "ToolSpec",
    "tools.forms": "DeclaredTool FunctionTool Tool tool",
    "tools.registry": "ToolRegistry default_registry",
    "tools.idempotency": "idempotency_key",
    "tools.mcp": "McpTools mcp_tools",
    "core.agent": "Agent",
    "core.attachments": "FileLimits",
    "core.calls": "AgentTurn ApprovalRequest ModelRequest Question ToolCall",
    "core.catching": "Caught Problem",
    "core.client": "AgentLLMClient Clients FullClient LLMClient ModelClient RouteLLMClient",
    "core.importing": "import_workflow",
    "core.metrics": "AggregateMetrics ProbeRunData RunMetrics aggregate compute_metrics",
    "core.model_steps": "LLM EmitLLM Route",
    "core.models": "Model",
    "core.result": "Result",
    "core.run": "Run",
    "core.sharing": "AttachedFiles CachePoint Computed FixedText InputText ItemText OutputText",
    "core.steps": "Approval Ask ToolStep",
    "core.streaming": "Delta Partial StreamEvent Withdrawn",
    "core.workflow": "Call Options StreamOptions Workflow require_protocol",
    "clients.anthropic": "AnthropicClient",
    "clients.openai": "OpenAIClient",
    "clients.openai_compat": "OpenAICompatClient",
    "store": "QueueFull RunBusy RunCancelled RunMismatch RunNotFound RunRecord "
    "RunStore StoreLocked StoreUnusable WrongState",
    "testing.dry_run": "DryRunClient",
    "testing.replay": "ReplayClient",
    "testing.scripted": "ScriptedClient",
}
_FOR_THE_COMPILER = {
    "errors": "describe_error",
    "trace": "is_approval wanted_by",
    "regex.match": "fullmatch",
    "contracts.files": "Reference files_in",
    "contracts.inputs": "InputSpec",
    "contracts.rules": "Contract",
    "contracts.samples": "sample_json",
    "contracts.annotations": "TAG bare labels_of members_of",
    "contracts.labels": "unusable_labels",
    "contracts.schemas": "schema_of",
    "contracts.shapes": "Shape",
    "contracts.values": "compact plain",
    "tools.builtin": "BUILT_IN",
    "tools.calls": "ToolRequest",
    "tools.idempotency": "CURRENT_CALL",
    "tools.mcp": "McpTool",
    "tools.mcp_address": "McpAddress",
    "tools.mcp_schema": "SchemaField SchemaType",
    "core.adapter": "as_model_client",
    "core.asyncio_executor": "AsyncioExecutor",
    "core.background": "run_async",
    "core.blocking_executor": "BlockingExecutor",
    "core.budget": "Budget",
    "core.calling": "drive",
    "core.calls": "SettingName",
    "core.metrics": "usages",
    "prices": "Prices checked_prices cost_of is_amount show_cost",
    "core.config": "Config Observer StepRun Subject",
    "core.event_parsing": "parse_event",
    "core.events": "Rejected",
    "core.executor": "LocalExecutor",
    "core.model_steps": "ModelStep",
    "core.site": "EMIT Site",
    "core.steps": "AnyStep",
    "core.streaming": "listening",
    "core.workflow": "PROTOCOL AnyWorkflow",
    "store.journal": "LogJournal",
    "store.replies": "KeptReply request_key",
    "clients.endpoint": "is_loopback",
    "clients.openai_compat": "openai_backend",
    "clients.providers": "ProviderClients KNOWN_PROVIDERS",
    "clients.pacer": "calls_held_back",
    "clients.remote": "RemoteClient",
}
"""What the compiler and its commands use besides. These may change in any release."""

if TYPE_CHECKING:
    from .clients.anthropic import AnthropicClient as AnthropicClient
    from .clients.endpoint import is_loopback as is_loopback
    from .clients.openai import OpenAIClient as OpenAIClient
    from .clients.openai_compat import OpenAICompatClient as OpenAICompatClient
    from .clients.openai_compat import openai_backend as openai_backend
    from .clients.pacer import calls_held_back as calls_held_back
    from .clients.providers import KNOWN_PROVIDERS as KNOWN_PROVIDERS
    from .clients.providers import ProviderClients as ProviderClients
    from .clients.remote import RemoteClient as RemoteClient
    from .contracts.annotations import TAG as TAG
    from .contracts.annotations import Bounds as Bounds
    from .contracts.annotations import Labels as Labels
    from .contracts.annotations import bare as bare
    from .contracts.annotations import labels_of as labels_of
    from .contracts.annotations import members_of as members_of
    from .contracts.files import File as File
    from .contracts.files import Reference as Reference
    from .contracts.files import files_in as files_in
    from .contracts.inputs import InputSpec as InputSpec
    from .contracts.labels import unusable_labels as unusable_labels
    from .contracts.lists import contains as contains
    from .contracts.lists import first as first
    from .contracts.lists import flatten as flatten
    from .contracts.lists import join_items as join_items
    from .contracts.lists import last as last
    from .contracts.lists import numbered as numbered
    from .contracts.lists import take as take
    from .contracts.lists import total as total
    from .contracts.messages import Message as Message
    from .contracts.messages import ToolUse as ToolUse
    from .contracts.rules import Check as Check
    from .contracts.rules import Contract as Contract
    from .contracts.rules import Matches as Matches
    from .contracts.rules import MaxChars as MaxChars
    from .contracts.rules import NonEmpty as NonEmpty
    from .contracts.rules import OneOf as OneOf
    from .contracts.samples import sample_json as sample_json
    from .contracts.schemas import schema_of as schema_of
    from .contracts.shapes import Shape as Shape
    from .contracts.shapes import within_bounds as within_bounds
    from .contracts.values import compact as compact
    from .contracts.values import equal as equal
    from .contracts.values import join as join
    from .contracts.values import narrow as narrow
    from .contracts.values import plain as plain
    from .contracts.values import present as present
    from .contracts.values import show as show
    from .contracts.values import tagged as tagged
    from .contracts.values import unassigned as unassigned
    from .core.adapter import as_model_client as as_model_client
    from .core.agent import Agent as Agent
    from .core.asyncio_executor import AsyncioExecutor as AsyncioExecutor
    from .core.attachments import FileLimits as FileLimits
    from .core.background import run_async as run_async
    from .core.blocking_executor import BlockingExecutor as BlockingExecutor
    from .core.budget import Budget as Budget
    from .core.calling import drive as drive
    from .core.calls import AgentTurn as AgentTurn
    from .core.calls import ApprovalRequest as ApprovalRequest
    from .core.calls import ModelRequest as ModelRequest
    from .core.calls import Question as Question
    from .core.calls import SettingName as SettingName
    from .core.calls import ToolCall as ToolCall
    from .core.catching import Caught as Caught
    from .core.catching import Problem as Problem
    from .core.client import AgentLLMClient as AgentLLMClient
    from .core.client import Clients as Clients
    from .core.client import FullClient as FullClient
    from .core.client import LLMClient as LLMClient
    from .core.client import ModelClient as ModelClient
    from .core.client import RouteLLMClient as RouteLLMClient
    from .core.config import Config as Config
    from .core.config import Observer as Observer
    from .core.config import StepRun as StepRun
    from .core.config import Subject as Subject
    from .core.event_parsing import parse_event as parse_event
    from .core.events import Rejected as Rejected
    from .core.executor import LocalExecutor as LocalExecutor
    from .core.importing import import_workflow as import_workflow
    from .core.metrics import AggregateMetrics as AggregateMetrics
    from .core.metrics import ProbeRunData as ProbeRunData
    from .core.metrics import RunMetrics as RunMetrics
    from .core.metrics import aggregate as aggregate
    from .core.metrics import compute_metrics as compute_metrics
    from .core.metrics import usages as usages
    from .core.model_steps import LLM as LLM
    from .core.model_steps import EmitLLM as EmitLLM
    from .core.model_steps import ModelStep as ModelStep
    from .core.model_steps import Route as Route
    from .core.models import Model as Model
    from .core.result import Result as Result
    from .core.run import Run as Run
    from .core.sharing import AttachedFiles as AttachedFiles
    from .core.sharing import CachePoint as CachePoint
    from .core.sharing import Computed as Computed
    from .core.sharing import FixedText as FixedText
    from .core.sharing import InputText as InputText
    from .core.sharing import ItemText as ItemText
    from .core.sharing import OutputText as OutputText
    from .core.site import EMIT as EMIT
    from .core.site import Site as Site
    from .core.steps import AnyStep as AnyStep
    from .core.steps import Approval as Approval
    from .core.steps import Ask as Ask
    from .core.steps import ToolStep as ToolStep
    from .core.streaming import Delta as Delta
    from .core.streaming import Partial as Partial
    from .core.streaming import StreamEvent as StreamEvent
    from .core.streaming import Withdrawn as Withdrawn
    from .core.streaming import listening as listening
    from .core.workflow import PROTOCOL as PROTOCOL
    from .core.workflow import AnyWorkflow as AnyWorkflow
    from .core.workflow import Call as Call
    from .core.workflow import Options as Options
    from .core.workflow import StreamOptions as StreamOptions
    from .core.workflow import Workflow as Workflow
    from .core.workflow import require_protocol as require_protocol
    from .errors import BudgetError as BudgetError
    from .errors import ContractError as ContractError
    from .errors import InputError as InputError
    from .errors import LimitError as LimitError
    from .errors import LLMError as LLMError
    from .errors import SetupError as SetupError
    from .errors import SkippedStepError as SkippedStepError
    from .errors import StoreError as StoreError
    from .errors import Suspended as Suspended
    from .errors import ToolError as ToolError
    from .errors import WorkflowError as WorkflowError
    from .errors import WrongAnswer as WrongAnswer
    from .errors import describe_error as describe_error
    from .prices import Prices as Prices
    from .prices import checked_prices as checked_prices
    from .prices import cost_of as cost_of
    from .prices import is_amount as is_amount
    from .prices import show_cost as show_cost
    from .regex.match import fullmatch as fullmatch
    from .store import QueueFull as QueueFull
    from .store import RunBusy as RunBusy
    from .store import RunCancelled as RunCancelled
    from .store import RunMismatch as RunMismatch
    from .store import RunNotFound as RunNotFound
    from .store import RunRecord as RunRecord
    from .store import RunStore as RunStore
    from .store import StoreLocked as StoreLocked
    from .store import StoreUnusable as StoreUnusable
    from .store import WrongState as WrongState
    from .store.journal import LogJournal as LogJournal
    from .store.replies import KeptReply as KeptReply
    from .store.replies import request_key as request_key
    from .testing.dry_run import DryRunClient as DryRunClient
    from .testing.replay import ReplayClient as ReplayClient
    from .testing.scripted import ScriptedClient as ScriptedClient
    from .tools.builtin import BUILT_IN as BUILT_IN
    from .tools.calls import ToolRequest as ToolRequest
    from .tools.calls import ToolSpec as ToolSpec
    from .tools.forms import DeclaredTool as DeclaredTool
    from .tools.forms import FunctionTool as FunctionTool
    from .tools.forms import Tool as Tool
    from .tools.forms import tool as tool
    from .tools.idempotency import CURRENT_CALL as CURRENT_CALL
    from .tools.idempotency import idempotency_key as idempotency_key
    from .tools.mcp import McpTool as McpTool
    from .tools.mcp import McpTools as McpTools
    from .tools.mcp import mcp_tools as mcp_tools
    from .tools.mcp_address import McpAddress as McpAddress
    from .tools.mcp_schema import SchemaField as SchemaField
    from .tools.mcp_schema import SchemaType as SchemaType
    from .tools.registry import ToolRegistry as ToolRegistry
    from .tools.registry import default_registry as default_registry
    from .trace import TraceEvent as TraceEvent
    from .trace import is_approval as is_approval
    from .trace import wanted_by as wanted_by
else:
    __all__ = " ".join(_FOR_APPLICATIONS.values()).split()
    _HOMES = {
        name: f"{__name__}.{home}"
        for home, names in (*_FOR_APPLICATIONS.items(), *_FOR_THE_COMPILER.items())
        for name in names.split()
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__():
        return __all__
