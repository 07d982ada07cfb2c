"""The workflows that a server can run, and what it runs them with.

A request gives a name, source or IR. A name picks a module that the operator chose. Source and IR
go to the interpreter, and source has no path, so it cannot import.
"""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import runtime_support as rt
from runtime_support import AnyWorkflow, Options, RunRecord, RunStore, SetupError

from ..engine import workflow_of
from ..frontend import parse_program
from ..source import quote
from ..workflow_ir import load_ir_bytes, program_from_ir
from .fairness import run_fairly

_CACHED_BYTES = 4 * 1024 * 1024
"""The most text whose workflows are kept. The last one used is kept whatever its size."""
_ENTRY_BYTES = 8 * 1024
"""What an entry counts for besides its text, which bounds the number of small ones."""
_LARGE_BYTES = 16 * 1024


class Catalog:
    def __init__(
        self, modules: Iterable[AnyWorkflow], client: object, tools: object, options: Options
    ) -> None:
        self._client = client
        self.dry = rt.as_model_client(client).dry_run
        self.upgrade = options.get("upgrade", False)
        self._tools = tools
        self._options = options
        self._configs: WeakKeyDictionary[AnyWorkflow, rt.Config] = WeakKeyDictionary()
        self.modules: dict[str, AnyWorkflow] = {}
        for module in modules:
            if self.modules.setdefault(module.name, module) is not module:
                raise SetupError(f"two of the workflows to serve are named {module.name}")
            self.config_of(module)
        self._cache: OrderedDict[str, tuple[asyncio.Future[AnyWorkflow], int]] = OrderedDict()
        self._lanes = asyncio.Semaphore(1)
        # Small texts do not wait behind large ones, and at most two compete with the loop.
        self._small = ThreadPoolExecutor(1, thread_name_prefix="threadlang-parse")
        self._large = ThreadPoolExecutor(1, thread_name_prefix="threadlang-parse-large")

    def config_of(self, workflow: AnyWorkflow) -> rt.Config:
        """What its runs share. Raises `SetupError` unless the client and the tools will do."""
        if config := self._configs.get(workflow):
            return config
        # One set of replacements serves every workflow, so each takes those that concern it.
        models = self._options.get("models") or {}
        own = {old: new for old, new in models.items() if old == "*" or old in workflow.models}
        options = self._options | Options(models=own)
        try:
            config = workflow.configure(self._client, self._tools, options, durable=True)
        except rt.LLMError as error:
            raise SetupError(
                f"{workflow.name} calls a model, and the server has no provider: {error}"
            ) from None
        if workflow.is_dry(config) not in (None, self.dry):
            raise SetupError("a server's clients must be all real or all dry, and these are mixed")
        return self._configs.setdefault(workflow, config)

    async def run(self, record: RunRecord, store: RunStore) -> rt.Result[Any, Any]:
        workflow = await self.of_run(record)
        config = self.config_of(workflow)._replace(run_id=record.id)
        return await run_fairly(workflow, config, record.inputs, store, self._lanes)

    def named(self, name: str) -> AnyWorkflow:
        if name not in self.modules:
            served = ", ".join(self.modules) or "none; name modules with --workflow"
            raise SetupError(f"the server has no workflow {quote(name)} (it serves: {served})")
        return self.modules[name]

    def module_name(self, workflow: AnyWorkflow) -> str | None:
        return workflow.name if self.modules.get(workflow.name) is workflow else None

    async def from_source(self, source: str) -> AnyWorkflow:
        text = source.encode("utf-8", "surrogatepass")
        return await self._cached("source", text, lambda: workflow_of(parse_program(source)))

    async def from_ir(self, ir: bytes) -> AnyWorkflow:
        return await self._cached("ir", ir, lambda: workflow_of(program_from_ir(load_ir_bytes(ir))))

    async def of_run(self, record: RunRecord) -> AnyWorkflow:
        if not record.module:
            if record.definition_json:
                return await self.from_ir(record.definition_json.encode())
            if record.source:
                return await self.from_source(record.source)
        return self.named(record.module or record.program_name)

    async def _cached(
        self, kind: str, text: bytes, build: Callable[[], AnyWorkflow]
    ) -> AnyWorkflow:
        """Build off the loop, once for all who ask for the same text. A refusal is not kept."""
        key = kind + hashlib.sha256(text).hexdigest()
        if key in self._cache:
            self._cache.move_to_end(key)
        else:
            lane = self._large if len(text) > _LARGE_BYTES else self._small
            future = asyncio.get_running_loop().run_in_executor(lane, build)
            self._cache[key] = future, len(text) + _ENTRY_BYTES
            while len(self._cache) > 1 and sum(n for _, n in self._cache.values()) > _CACHED_BYTES:
                self._cache.popitem(last=False)
        try:
            return await asyncio.shield(self._cache[key][0])
        except Exception:
            self._cache.pop(key, None)
            raise

    def close(self) -> None:
        self._small.shutdown(cancel_futures=True)
        self._large.shutdown(cancel_futures=True)
