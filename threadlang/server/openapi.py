"""The OpenAPI description of the routes in `api.py`."""

from typing import Any

from runtime_support.metrics import COUNTS, SUMMED
from runtime_support.store import STATUSES

from .. import __version__
from .settings import DEFAULT_PAGE, MAX_KEY_CHARS, MAX_OFFSET, MAX_PAGE

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_FLAG = {"type": "boolean"}
_OBJECT = {"type": "object"}
_MEASURE = {"type": ["number", "null"]}
_TEXT_OR_NULL = {"type": ["string", "null"]}
_TIME = {"type": "string", "format": "date-time"}
_STATUS = {"type": "string", "enum": [*STATUSES]}
_EXAMPLE = {
    "source": 'thread Hello { context {} emit text { "Hello, " + inputs.name } }',
    "inputs": {"name": "world"},
}
_ERRORS = {
    400: "The request is invalid",
    401: "The token is missing or wrong",
    403: "Without a token: the request comes from another Origin",
    404: "There is no such run",
    409: "The run's state, or the idempotency key's first use, does not allow this",
    413: "The body is too large",
    415: "The body is not JSON",
    421: "Without a token: the Host is not a loopback address",
    429: "The queue is full; see Retry-After",
    503: "The store is locked or unusable",
}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(optional: Schema | None = None, /, **required: Schema) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _map(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _parameter(place: str, name: str, schema: Schema) -> Schema:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}


def _operation(
    name: str, summary: str, result: Schema, *errors: int, status: int = 200, **more: Any
) -> Schema:
    responses = {str(status): {"description": summary, **_json(result)}}
    for code in sorted({*errors, 401, 421, 503}):
        responses[str(code)] = {"description": _ERRORS[code], **_json(_ref("Error"))}
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _schemas() -> Schema:
    inputs = {"inputs": _OBJECT}
    outcomes = {"success_rate": _MEASURE, "avg_duration_ms": _MEASURE}
    hashes = ("program_sha256", "inputs_sha256", "definition_sha256", "ir_version")
    observed = ("duration_ms", "input_tokens", "output_tokens", "total_tokens")
    return {
        "Error": _object(error=_TEXT),
        "Submission": {
            "oneOf": [
                _object(inputs, source=_TEXT),
                _object(inputs, ir=_OBJECT),
                _object(inputs, workflow=_TEXT),
            ],
            "examples": [_EXAMPLE],
        },
        "Answer": {
            **_object({"site": _TEXT_OR_NULL, "approved": _FLAG | {"default": True}}),
            "additionalProperties": False,
        },
        "RunStatus": _object(run_id=_TEXT, status=_STATUS),
        "Summary": _object(
            {"waiting": _map(_TEXT) | {"description": "The open question at each site."}},
            id=_TEXT,
            program_name=_TEXT,
            status=_STATUS,
            inputs=_OBJECT,
            output={"description": "Any JSON value; null until the run completes."},
            error=_TEXT_OR_NULL,
            created_at=_TIME,
            updated_at=_TIME,
            **dict.fromkeys(hashes, _TEXT_OR_NULL),
        ),
        "TraceEvent": _object(phase=_TEXT, message=_TEXT, data=_OBJECT),
        "RunMetrics": _object(
            deterministic=_object(status=_STATUS, **dict.fromkeys(COUNTS, _COUNT)),
            observational=_object(**dict.fromkeys(observed, _MEASURE)),
        ),
        "Aggregate": _object(
            total_runs=_COUNT,
            by_status=_map(_COUNT),
            **outcomes,
            **{f"total_{name}": _COUNT for name in SUMMED},
            by_program=_map(_object(runs=_COUNT, completed=_COUNT, failed=_COUNT, **outcomes)),
        ),
    }


def _run_paths() -> Schema:
    run = {"parameters": [_parameter("path", "run_id", _TEXT)]}
    status = _ref("RunStatus")
    key = _TEXT | {"minLength": 1, "maxLength": MAX_KEY_CHARS}
    limit = _COUNT | {"minimum": 1, "maximum": MAX_PAGE, "default": DEFAULT_PAGE}
    traced = {"allOf": [_ref("Summary"), _object(trace=_list(_ref("TraceEvent")))]}
    metrics = _object(run_id=_TEXT, metrics=_ref("RunMetrics"))
    submit = _operation(
        "submitRun",
        "Queue a run of source, of Workflow IR or of a served workflow",
        status,
        *(400, 403, 409, 413, 415, 429),
        status=201,
        parameters=[_parameter("header", "Idempotency-Key", key)],
        requestBody={"required": True, **_json(_ref("Submission"))},
    )
    listing = _operation(
        "listRuns",
        "Runs, newest first",
        _object(runs=_list(_ref("Summary")), limit=_COUNT, offset=_COUNT),
        400,
        parameters=[
            _parameter("query", "limit", limit),
            _parameter("query", "offset", _COUNT | {"maximum": MAX_OFFSET, "default": 0}),
            _parameter("query", "status", _STATUS),
            _parameter("query", "workflow", _TEXT),
        ],
    )
    approve = _operation(
        "approveRun",
        "Answer a question that a run waits on",
        {"allOf": [status, _object(site=_TEXT, approved=_FLAG)]},
        *(400, 403, 404, 409, 413, 415),
        requestBody=_json(_ref("Answer")),
    )
    resume = _operation("resumeRun", "Queue an unfinished run again", status, 403, 404, 409, 429)
    cancel = _operation("cancelRun", "Cancel a run", status, 403, 404, 409)
    return {
        "/runs": {"post": submit, "get": listing},
        "/runs/{run_id}": {**run, "get": _operation("getRun", "A run and its trace", traced, 404)},
        "/runs/{run_id}/metrics": {
            **run,
            "get": _operation("getRunMetrics", "The metrics of a run", metrics, 404),
        },
        "/runs/{run_id}/resume": {**run, "post": resume},
        "/runs/{run_id}/cancel": {**run, "post": cancel},
        "/runs/{run_id}/approve": {**run, "post": approve},
    }


def _server_paths() -> Schema:
    served = _object(workflows=_list(_object(name=_TEXT, definition_sha256=_TEXT, inputs=_OBJECT)))
    health = _object(ok=_FLAG, database=_TEXT)
    readiness = _object(
        ok=_FLAG,
        workers=_object(configured=_COUNT, alive=_COUNT, healthy=_FLAG),
        queue=_object(pending=_COUNT, running=_COUNT),
    )
    operations = {
        "/metrics": _operation("getMetrics", "The metrics of all runs", _ref("Aggregate")),
        "/workflows": _operation("listWorkflows", "The served workflows and their inputs", served),
        "/healthz": _operation("getHealth", "Whether the store works", health, security=[]),
        "/readyz": _operation("getReadiness", "Whether runs are taken", readiness, security=[]),
    }
    return {path: {"get": operation} for path, operation in operations.items()}


def document() -> Schema:
    return {
        "openapi": "3.1.0",
        "info": {"title": "ThreadLang control plane", "version": __version__},
        "paths": _run_paths() | _server_paths(),
        "security": [{"token": []}, {}],
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
