"""The routes of the JSON API."""

from typing import Annotated, Any

from msgspec import UNSET, Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

import runtime_support as rt
from runtime_support.limits import MAX_REQUEST_BYTES

from ..source import DiagnosticError, quote
from . import openapi, schemas
from .catalog import Catalog
from .messages import in_thread_if_large, json_list_response, json_response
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
    run_id = await service.storage.transact(
        lambda: _enqueue(service, workflow, body.inputs, key), large=request.state.large
    )
    service.workers.wake()
    await service.storage.sync()  # The run is on the disk before its id is given.
    location = f"{request.scope['app_root_path']}/runs/{run_id}"
    return json_response({"run_id": run_id, "status": "pending"}, 201, {"Location": location})


async def _workflow_in(
    catalog: Catalog, request: Request, body: schemas.Submission
) -> rt.AnyWorkflow:
    match body.source, body.ir, body.workflow:
        case str(source), None, None:
            return await catalog.from_source(source)
        case None, dict(), None:
            text = await in_thread_if_large(request, lambda: rt.compact(body.ir))
            return await catalog.from_ir(text.encode("utf-8", "backslashreplace"))
        case None, None, str(name):
            return catalog.named(name)
    raise HTTPException(400, "give exactly one of `source`, `ir` and `workflow`")


def _enqueue(service: RunService, workflow: rt.AnyWorkflow, inputs: JSON, key: str | None) -> str:
    if workflow.inputs.defaults is None:
        for name, value in inputs.items():
            if not isinstance(value, str):
                raise rt.InputError(
                    f"input {quote(name)} must be a string, "
                    f"since {workflow.name} has no `inputs` block"
                )
    config, checked = service.catalog.config_of(workflow), workflow.inputs.check(inputs)
    workflow.check_files(checked, config)
    return service.store.enqueue(
        workflow.name,
        workflow.inputs.plain(checked),
        fingerprint=workflow.fingerprint,
        dry=service.catalog.dry,
        definition=workflow.definition,
        source=workflow.source,
        module=service.catalog.module_name(workflow),
        idempotency_key=key,
        max_pending=service.max_pending,
        sync=False,
    )


def list_runs(service: RunService, _: Request, query: schemas.RunQuery) -> Response:
    found = service.store.iter_runs(limit=query.limit, offset=query.offset, **query.filter())
    summaries = (run.to_dict() for run in found)
    return json_list_response("runs", summaries, limit=query.limit, offset=query.offset)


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
    """Queue an unfinished run again, if this server can finish it."""
    workflow = await _workflow_to_resume(service, await service.find(run_id))
    async with service.steering:
        record = await service.find(run_id)
        if record.status == "cancelled" and not record.error:  # An interruption has an error.
            raise rt.WrongState(f"run {run_id} was cancelled; submit a new run")
        module = service.catalog.module_name(workflow)
        await service.storage.on_thread(
            service.store.requeue, run_id, module=module, max_pending=service.max_pending
        )
    service.workers.wake()
    return {"run_id": run_id, "status": "pending"}


async def _workflow_to_resume(service: RunService, record: rt.RunRecord) -> rt.AnyWorkflow:
    catalog = service.catalog
    try:
        if record.dry not in (None, catalog.dry):
            was, now = ("dry", "real") if record.dry else ("real", "dry-run")
            raise rt.SetupError(f"it is a {was} run, and this is a {now} server")
        workflow = await catalog.of_run(record)
        if record.definition_sha256 not in (None, workflow.fingerprint):
            if not catalog.upgrade:
                raise rt.SetupError(
                    f"the definition of {workflow.name} has changed since it started, and the "
                    "server was started without --upgrade"
                )
            find_problem = service.store.upgrade_problem
            if problem := await service.storage.on_thread(find_problem, record.id, workflow):
                raise rt.SetupError(problem)
        catalog.config_of(workflow)
    except (rt.SetupError, DiagnosticError) as error:
        raise rt.RunMismatch(f"run {record.id} cannot resume here: {error}") from None
    return workflow


async def cancel_run(service: RunService, _: Request, run_id: str) -> JSON:
    """The status is `running` until another process that owns the run stops it."""
    async with service.steering:
        await service.storage.on_thread(service.store.cancel, run_id)
    await service.workers.interrupt(run_id)
    return {"run_id": run_id, "status": (await service.find(run_id)).status}


async def approve_run(service: RunService, _: Request, run_id: str, body: schemas.Answer) -> JSON:
    return await _answer(service, run_id, body.site, "approved", body.approved)


async def answer_run(
    service: RunService, _: Request, run_id: str, body: schemas.TypedAnswer
) -> JSON:
    if body.value is UNSET:
        raise rt.InputError('an answer needs a value, as in {"site": "edit", "value": "text"}')
    return await _answer(service, run_id, body.site, "value", body.value)


async def _answer(
    service: RunService, run_id: str, site: str | None, key: str, value: object
) -> JSON:
    """Store an answer. The reply repeats it under `key`."""
    answer = await service.storage.on_thread(service.store.answer, run_id, site, value)
    status = (await service.find(run_id)).status
    service.workers.wake()
    return {"run_id": run_id, "status": status, "site": answer.site, key: answer.value}


def get_questions(service: RunService, _: Request, run_id: str) -> JSON:
    asked = service.store.questions(service.require(run_id).id)
    return {"questions": [{key: getattr(q, key) for key in schemas.QUESTION_KEYS} for q in asked]}


def get_metrics(service: RunService, _: Request) -> JSON:
    return service.store.aggregate_metrics().to_dict()


def list_workflows(service: RunService, _: Request) -> JSON:
    def described(workflow: rt.AnyWorkflow) -> dict[str, Any]:
        spec = workflow.inputs
        schema = rt.schema_of({name: shape.annotation for name, shape in spec.shapes.items()})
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
        await service.storage.transact(service.store.check_health)
    except rt.StoreError as error:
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


def get_description(service: RunService, request: Request) -> JSON:
    return openapi.document(ROUTES) | {"servers": [{"url": request.scope["app_root_path"] or "/"}]}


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
    Route("POST", f"{_RUN}/approve", approve_run, "Say yes or no to what the run waits on",
          schemas.ANSWERED, (404, 409), body=schemas.Answer),
    Route("POST", f"{_RUN}/answer", answer_run, "Give the run a value that it asked for",
          schemas.VALUE_TAKEN, (404, 409), body=schemas.TypedAnswer, body_required=True,
          body_limit=MAX_REQUEST_BYTES),
    Route("GET", f"{_RUN}/questions", get_questions, "What it waits on", schemas.QUESTIONS, (404,)),
    Route("GET", _RUN, get_run, "A run and its trace", schemas.RUN, (404,)),
    Route("GET", "/metrics", get_metrics, "The metrics of all runs", rt.AggregateMetrics),
    Route("GET", "/workflows", list_workflows, "The served workflows", schemas.WORKFLOW_LIST),
    Route("GET", "/healthz", get_health, "Whether the store works", schemas.HEALTH),
    Route("GET", "/readyz", get_readiness, "Whether runs are taken", schemas.READINESS),
    Route("GET", "/openapi.json", get_description, "This document"),
]
# fmt: on
