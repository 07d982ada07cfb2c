"""The OpenAPI document, derived from the declarations of the routes."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from .. import __version__
from .guard import OPEN_PATHS
from .routes import Route
from .schemas import ERROR, Fields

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
_ERRORS_BY_METHOD = {"GET": (400, 401, 421, 503), "POST": (400, 401, 403, 413, 415, 421, 503)}


def document(routes: Sequence[Route]) -> dict[str, Any]:
    components: dict[str, Any] = {}

    def schema(kind: object) -> dict[str, Any]:
        (found,), named = msgspec.json.schema_components(
            [kind], ref_template="#/components/schemas/{name}"
        )
        components.update(named)
        return found

    def content(kind: object, **more: object) -> dict[str, Any]:
        return {**more, "content": {"application/json": {"schema": schema(kind)}}}

    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        places = {
            "path": dict.fromkeys(re.findall(r"{(\w+)}", route.path), str),
            "query": {field.name: field.type for field in msgspec.structs.fields(route.query)},
            "header": route.headers,
        }
        errors = sorted({*route.errors, *_ERRORS_BY_METHOD[route.method]})
        operation = paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": re.sub("_(.)", lambda found: found[1].upper(), route.handler.__name__),
            "summary": route.summary,
            "security": [] if route.path in OPEN_PATHS else [{"token": []}, {}],
            "parameters": [
                {"name": name, "in": place, "required": place == "path", "schema": schema(kind)}
                for place, kinds in places.items()
                for name, kind in kinds.items()
            ],
            "responses": {str(route.status): content(route.reply, description=route.summary)}
            | {str(code): content(ERROR, description=_ERRORS[code]) for code in errors},
        }
        if route.body is not Fields:
            operation["requestBody"] = content(route.body, required=route.body_required)
    return {
        "openapi": "3.1.0",
        "info": {"title": "ThreadLang control plane", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
