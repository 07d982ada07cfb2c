"""The routes of the JSON API."""

from typing import Annotated, Any

from msgspec import Meta, structs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from runtime_support import AggregateMetrics, AnyWorkflow, StoreError, compact, schema_of
from runtime_support.limits import MAX_REQUEST_BYTES

from . import openapi, schemas
from .catalog import Catalog
from .messages import in_thread_if_large, json_response
from .routes import Route
from .service import RunService
from .settings import MAX_KEY_CHARS
from .storage import public_reason

JSON = dict[str, Any]


async def submit_run(service: RunService, request: Request, body: schemas.Submission) -> Response:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= MAX_KEY_CHARS:
        raise HTTPException(400, f"Idempotency-Key must have 1 to {MAX_KEY_CHARS} characters")
    workflow = await _workflow_in(service.catalog, request, body)
    run_id = await service.submit(workflow, body.inputs, key, large=request.state.large)
    return json_response(
        {"run_id": run_id, "status": "pending"}, 201, {"Location": f"/runs/{run_id}"}
    )


async def _workflow_in(catalog: Catalog, request: Request, body: schemas.Submission) -> AnyWorkflow:
    match body.source, body.ir, body.workflow:
        case str(source), None, None:
            return await catalog.from_source(source)
        case None, dict(), None:
            text = await in_thread_if_large(request, lambda: compact(body.ir))
            return await catalog.from_ir(text.encode("utf-8", "backslashreplace"))
        case None, None, str(name):
            return catalog.named(name)
    raise HTTPException(400, "give exactly one of `source`, `ir` and `workflow`")


def list_runs(service: RunService, _: Request, query: schemas.RunQuery) -> JSON:
    found = service.store.list_runs(**structs.asdict(query))
    return {"runs": [run.to_dict() for run in found], "limit": query.limit, "offset": query.offset}


def get_run(service: RunService, _: Request, run_id: str) -> JSON:
    record = service.require(run_id)
    trace = [
        {"phase": event.phase, "message": event.message, "data": event.data}
        for event in service.store.load_events(run_id)
    ]
    return record.to_dict() | {"trace": trace}


def get_run_metrics(service: RunService, _: Request, run_id: str) -> JSON:
    return {"run_id": run_id, "metrics": service.require(run_id).metrics.to_dict()}


async def resume_run(service: RunService, _: Request, run_id: str) -> JSON:
    await service.resume(run_id)
    return {"run_id": run_id, "status": "pending"}


async def cancel_run(service: RunService, _: Request, run_id: str) -> JSON:
    return {"run_id": run_id, "status": await service.cancel(run_id)}


async def approve_run(service: RunService, _: Request, run_id: str, body: schemas.Answer) -> JSON:
    site, status = await service.approve(run_id, body.site, body.approved)
    return {"run_id": run_id, "status": status, "site": site, "approved": body.approved}


def get_metrics(service: RunService, _: Request) -> JSON:
    return service.store.aggregate_metrics().to_dict()


def list_workflows(service: RunService, _: Request) -> JSON:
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

    return {"workflows": [*map(described, service.catalog.modules.values())]}


# Anyone may ask these two, so their errors do not name the store's path.


async def get_health(service: RunService, _: Request) -> Response:
    try:
        await service.storage.on_loop(service.store.check_health)
    except StoreError as error:
        problem = public_reason(error)
        return json_response({"ok": False, "database": "unavailable", "error": problem}, 503)
    return json_response({"ok": True, "database": "ok"})


async def get_readiness(service: RunService, request: Request) -> Response:
    if (health := await get_health(service, request)).status_code != 200:
        return health
    counts = await service.storage.on_thread(service.store.counts_by_status)
    limit, healthy = service.workers.limit, service.workers.healthy
    problem = service.workers.problem
    report = {
        "ok": not problem,
        "workers": {"configured": limit, "alive": limit if healthy else 0, "healthy": healthy},
        "queue": {status: counts.get(status, 0) for status in ("pending", "running")},
    }
    return json_response(report | {"error": problem}, 503) if problem else json_response(report)


def get_description(service: RunService, _: Request) -> JSON:
    return openapi.document(ROUTES)


_KEY = Annotated[str, Meta(min_length=1, max_length=MAX_KEY_CHARS)]
_RUN = "/runs/{run_id}"

# fmt: off
ROUTES = [
    Route("POST", "/runs", submit_run, "Queue a run", schemas.RUN_STATUS, (409, 429), status=201,
          body=schemas.Submission, body_required=True, body_limit=MAX_REQUEST_BYTES,
          headers={"Idempotency-Key": _KEY}),
    Route("GET", "/runs", list_runs, "Newest runs first", schemas.RUN_LIST, query=schemas.RunQuery),
    Route("GET", f"{_RUN}/metrics", get_run_metrics, "Its metrics", schemas.RUN_METRICS, (404,)),
    Route("POST", f"{_RUN}/resume", resume_run, "Resume it", schemas.RUN_STATUS, (404, 409, 429)),
    Route("POST", f"{_RUN}/cancel", cancel_run, "Cancel it", schemas.RUN_STATUS, (404, 409)),
    Route("POST", f"{_RUN}/approve", approve_run, "Answer a question that the run waits on",
          schemas.ANSWERED, (404, 409), body=schemas.Answer),
    Route("GET", _RUN, get_run, "A run and its trace", schemas.RUN, (404,)),
    Route("GET", "/metrics", get_metrics, "The metrics of all runs", AggregateMetrics),
    Route("GET", "/workflows", list_workflows, "The served workflows", schemas.WORKFLOW_LIST),
    Route("GET", "/healthz", get_health, "Whether the store works", schemas.HEALTH),
    Route("GET", "/readyz", get_readiness, "Whether runs are taken", schemas.READINESS),
    Route("GET", "/openapi.json", get_description, "This document"),
]
# fmt: on
