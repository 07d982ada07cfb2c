"""What the server does, apart from HTTP."""

import asyncio
from collections.abc import Mapping

from runtime_support import AnyWorkflow, InputError, SetupError
from runtime_support.store import RunMismatch, RunNotFound, RunRecord, WrongState

from ..source import DiagnosticError, quote
from .catalog import Catalog
from .storage import Storage
from .workers import Workers


class RunService:
    def __init__(
        self, storage: Storage, catalog: Catalog, workers: Workers, max_pending: int
    ) -> None:
        self.storage = storage
        self.store = storage.store
        self.catalog = catalog
        self.workers = workers
        self._max_pending = max_pending
        self._steering = asyncio.Lock()
        """Keeps a cancellation from landing between the checks of `resume` and its write."""

    def require(self, run_id: str) -> RunRecord:
        if record := self.store.get_run(run_id):
            return record
        raise RunNotFound(f"there is no run {quote(run_id)}")

    async def find(self, run_id: str) -> RunRecord:
        return await self.storage.on_thread(lambda: self.require(run_id))

    async def submit(
        self, workflow: AnyWorkflow, inputs: Mapping[str, object], key: str | None, *, large: bool
    ) -> str:
        """Check a run and queue it. It is on the disk when its id is returned."""
        place = self.storage.on_thread if large else self.storage.on_loop
        run_id = await place(lambda: self._enqueue(workflow, inputs, key))
        self.workers.wake()
        await self.storage.sync()
        return run_id

    def _enqueue(self, workflow: AnyWorkflow, inputs: Mapping[str, object], key: str | None) -> str:
        if workflow.inputs.defaults is None:
            for name, value in inputs.items():
                if not isinstance(value, str):
                    raise InputError(
                        f"input {quote(name)} must be a string, "
                        f"since {workflow.name} has no `inputs` block"
                    )
        self.catalog.check(workflow)
        return self.store.enqueue(
            workflow.name,
            workflow.inputs.check(inputs),
            fingerprint=workflow.fingerprint,
            dry=self.catalog.dry,
            definition=workflow.definition,
            source=workflow.source,
            module=self._module_name(workflow),
            idempotency_key=key,
            max_pending=self._max_pending,
            sync=False,
        )

    async def resume(self, run_id: str) -> None:
        """Queue an unfinished run again, if this server can finish it."""
        module = self._module_name(await self._workflow_for(await self.find(run_id)))

        def requeue() -> None:
            record = self.require(run_id)
            if record.status == "cancelled" and not record.error:  # An interruption has an error.
                raise WrongState(f"run {run_id} was cancelled; submit a new run")
            self.store.requeue(run_id, module=module, max_pending=self._max_pending)

        async with self._steering:
            await self.storage.on_thread(requeue)
        self.workers.wake()

    async def cancel(self, run_id: str) -> str:
        """Give the run's status, which is `running` until another process that owns it stops."""
        async with self._steering:
            await self.storage.on_thread(lambda: self.store.cancel(run_id))
        await self.workers.interrupt(run_id)
        return (await self.find(run_id)).status

    async def approve(self, run_id: str, site: str | None, approved: bool) -> tuple[str, str]:
        """Give the site that was answered, and the run's status."""
        answer = await self.storage.on_thread(
            lambda: self.store.approve(run_id, site=site, approved=approved)
        )
        status = (await self.find(run_id)).status
        self.workers.wake()
        return answer.site, status

    async def _workflow_for(self, record: RunRecord) -> AnyWorkflow:
        try:
            if record.dry not in (None, self.catalog.dry):
                was, now = ("dry", "real") if record.dry else ("real", "dry-run")
                raise SetupError(f"it is a {was} run, and this is a {now} server")
            workflow = await self.catalog.of_run(record)
            if record.definition_sha256 not in (None, workflow.fingerprint):
                raise SetupError(f"the definition of {workflow.name} has changed since it started")
            self.catalog.check(workflow)
        except (SetupError, DiagnosticError) as error:
            raise RunMismatch(f"run {record.id} cannot resume here: {error}") from None
        return workflow

    def _module_name(self, workflow: AnyWorkflow) -> str | None:
        return workflow.name if self.catalog.modules.get(workflow.name) is workflow else None
