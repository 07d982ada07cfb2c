"""The parts of a running server, which the handler of every route is given."""

import asyncio
from dataclasses import dataclass, field

from runtime_support import RunNotFound, RunRecord, RunStore

from ..source import quote
from .catalog import Catalog
from .storage import Storage
from .workers import Workers


@dataclass(frozen=True)
class RunService:
    store: RunStore
    storage: Storage
    catalog: Catalog
    workers: Workers
    max_pending: int
    read_only_ui: bool = False
    steering: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Keeps a cancellation from landing between the checks of a resume and its write."""

    def require(self, run_id: str) -> RunRecord:
        if record := self.store.get_run(run_id):
            return record
        raise RunNotFound(f"there is no run {quote(run_id)}")

    async def find(self, run_id: str) -> RunRecord:
        return await self.storage.on_thread(self.require, run_id)
