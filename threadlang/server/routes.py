"""The declaration of a route, which serves it, checks its requests and describes it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from starlette import routing
from starlette.requests import Request
from starlette.responses import Response

from .messages import json_response, read_body, read_query
from .schemas import Fields
from .service import RunService
from .settings import SMALL_BODY_BYTES


@dataclass(frozen=True)
class Route:
    """`handler` gets the service, the request, the parts of the path, and any `query` and `body`.

    It gives JSON or a response. One that is not async runs on a thread, so it may read the store.
    """

    method: str
    path: str
    handler: Callable[..., Any]
    summary: str = ""
    reply: object = dict[str, Any]
    errors: Sequence[int] = ()
    """Statuses besides those that any route can give."""
    status: int = 200
    query: type[Fields] = Fields
    body: type[Fields] = Fields
    body_required: bool = False
    body_limit: int = SMALL_BODY_BYTES
    is_form: bool = False
    """Whether the handler reads the body itself, since that is not JSON."""
    headers: Mapping[str, object] = field(default_factory=dict)


def to_starlette(routes: Sequence[Route], service: RunService) -> list[routing.Route]:
    paths: dict[str, dict[str, Route]] = {}
    for route in routes:  # An application may choose a run id with a slash in it.
        paths.setdefault(route.path.replace("}", ":path}"), {})[route.method] = route
    return [
        routing.Route(path, partial(_handle, service, methods), methods=[*methods])
        for path, methods in paths.items()
    ]


async def _handle(service: RunService, methods: Mapping[str, Route], request: Request) -> Response:
    route = methods["GET" if request.method == "HEAD" else request.method]
    query = read_query(request, route.query)
    body = Fields()
    if not route.is_form:
        body = await read_body(request, route.body, route.body_limit, required=route.body_required)
    given = {"query": query, "body": body}
    declared = {name: value for name, value in given.items() if type(value) is not Fields}
    call = partial(route.handler, service, request, **request.path_params, **declared)
    if inspect.iscoroutinefunction(route.handler):
        return _as_response(await call())
    return await service.storage.on_thread(lambda: _as_response(call()))


def _as_response(reply: object) -> Response:
    return reply if isinstance(reply, Response) else json_response(reply)
