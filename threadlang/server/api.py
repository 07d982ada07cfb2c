"""The routes of the JSON API."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from runtime_support.errors import StoreError
from runtime_support.shapes import schema_of
from runtime_support.values import compact

from ..source import quote
from . import openapi
from .catalog import AnyWorkflow
from .plane import Plane
from .settings import DEFAULT_PAGE, MAX_KEY_CHARS, MAX_PAGE
from .storage import public_reason
from .wire import member, number, read_object, reply, run_filter, sized


class Api:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._store = plane.store
        self._on_thread = plane.storage.on_thread

    def routes(self) -> list[Route]:
        run = "/runs/{run_id:path}"  # An application may choose an id with a slash in it.
        return [
            Route("/runs", self.runs, methods=["GET", "POST"]),
            Route(f"{run}/metrics", self.run_metrics),
            Route(f"{run}/resume", self.resume, methods=["POST"]),
            Route(f"{run}/cancel", self.cancel, methods=["POST"]),
            Route(f"{run}/approve", self.approve, methods=["POST"]),
            Route(run, self.run),
            Route("/metrics", self.metrics),
            Route("/workflows", self.workflows),
            Route("/healthz", self.health),
            Route("/readyz", self.readiness),
            Route("/openapi.json", self.description),
        ]

    async def runs(self, request: Request) -> Response:
        return await (self._submit if request.method == "POST" else self._list)(request)

    async def _submit(self, request: Request) -> Response:
        body = await read_object(request)
        key = request.headers.get("idempotency-key")
        if key is not None and not 0 < len(key) <= MAX_KEY_CHARS:
            raise HTTPException(400, f"Idempotency-Key must have 1 to {MAX_KEY_CHARS} characters")
        inputs = member(body, "inputs", dict, {})
        workflow = await self._workflow_in(request, body)
        run_id = await self._plane.submit(workflow, inputs, key, large=request.state.large)
        return reply({"run_id": run_id, "status": "pending"}, 201, {"Location": f"/runs/{run_id}"})

    async def _workflow_in(self, request: Request, body: dict[str, Any]) -> AnyWorkflow:
        catalog = self._plane.catalog
        match [name for name in ("source", "ir", "workflow") if body.get(name) is not None]:
            case ["source"]:
                return await catalog.from_source(member(body, "source", str))
            case ["ir"]:
                text = await sized(request, lambda: compact(member(body, "ir", dict)))
                return await catalog.from_ir(text.encode("utf-8", "backslashreplace"))
            case ["workflow"]:
                return catalog.named(member(body, "workflow", str))
        raise HTTPException(400, "give exactly one of `source`, `ir` and `workflow`")

    async def _list(self, request: Request) -> Response:
        status, workflow = run_filter(request)
        limit = number(request, "limit", DEFAULT_PAGE, 1, MAX_PAGE)
        offset = number(request, "offset", 0, 0)

        def read() -> Response:
            found = self._store.list_runs(
                limit=limit, offset=offset, status=status, workflow=workflow
            )
            return reply(
                {"runs": [run.to_dict() for run in found], "limit": limit, "offset": offset}
            )

        return await self._on_thread(read)

    async def run(self, request: Request) -> Response:
        def read() -> Response:
            record = self._plane.require(request.path_params["run_id"])
            trace = [
                {"phase": event.phase, "message": event.message, "data": event.data}
                for event in self._store.load_events(record.id)
            ]
            return reply(record.to_dict() | {"trace": trace})

        return await self._on_thread(read)

    async def run_metrics(self, request: Request) -> Response:
        record = await self._plane.find(request.path_params["run_id"])
        return reply({"run_id": record.id, "metrics": record.metrics.to_dict()})

    async def resume(self, request: Request) -> Response:
        run_id = request.path_params["run_id"]
        await self._plane.resume(run_id)
        return reply({"run_id": run_id, "status": "pending"})

    async def cancel(self, request: Request) -> Response:
        run_id = request.path_params["run_id"]
        return reply({"run_id": run_id, "status": await self._plane.cancel(run_id)})

    async def approve(self, request: Request) -> Response:
        run_id = request.path_params["run_id"]
        body = await read_object(request, optional=True)
        for name in body.keys() - {"site", "approved"}:  # A misspelt "no" must not approve.
            raise HTTPException(400, f"unknown key {quote(name)}; the keys are: site, approved")
        site = None if body.get("site") is None else member(body, "site", str)
        approved = member(body, "approved", bool, True)
        site, status = await self._plane.approve(run_id, site, approved)
        return reply({"run_id": run_id, "status": status, "site": site, "approved": approved})

    async def metrics(self, _: Request) -> Response:
        return await self._on_thread(lambda: reply(self._store.aggregate_metrics().to_dict()))

    async def workflows(self, _: Request) -> Response:
        def described(workflow: AnyWorkflow) -> dict[str, Any]:
            spec = workflow.inputs
            schema = schema_of({name: shape.annotation for name, shape in spec.shapes.items()})
            for name, text in spec.descriptions.items():
                schema["properties"][name] = schema["properties"][name] | {"description": text}
            return {
                "name": workflow.name,
                "definition_sha256": workflow.fingerprint,
                "inputs": schema | {"required": spec.required},
            }

        return reply({"workflows": [*map(described, self._plane.catalog.modules.values())]})

    # Anyone may ask these two, so their errors do not name the store's path.

    async def health(self, _: Request) -> Response:
        try:
            await self._plane.storage.on_loop(self._store.check_health)
        except StoreError as error:
            problem = public_reason(error)
            return reply({"ok": False, "database": "unavailable", "error": problem}, 503)
        return reply({"ok": True, "database": "ok"})

    async def readiness(self, request: Request) -> Response:
        if (health := await self.health(request)).status_code != 200:
            return health
        counts = await self._on_thread(self._store.counts_by_status)
        limit, healthy = self._plane.workers.limit, self._plane.workers.healthy
        problem = self._plane.workers.problem
        report = {
            "ok": not problem,
            "workers": {"configured": limit, "alive": limit if healthy else 0, "healthy": healthy},
            "queue": {status: counts.get(status, 0) for status in ("pending", "running")},
        }
        return reply(report | {"error": problem}, 503) if problem else reply(report)

    async def description(self, _: Request) -> Response:
        return reply(openapi.document())
