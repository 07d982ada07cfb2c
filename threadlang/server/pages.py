"""What all pages share. Each is one response: its policy allows only its own style and script."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from . import display
from .guard import is_page

_STYLE, _SCRIPT = (
    (files(__package__) / "static" / name).read_text("utf-8") for name in ("style.css", "live.js")
)


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {each.__name__: each for each in display.FILTERS}
_templates.filters["segment"] = partial(quote, safe="")
_templates.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "live": False}


def address(request: Request, path: str) -> str:
    """Where a browser finds one of the server's paths, since a proxy may put a prefix before it."""
    return str(request.scope.get("app_root_path", "")) + path


def link(request: Request, **changes: object) -> str:
    """This page with some of its query changed."""
    known = {**request.query_params, **changes}
    return "?" + urlencode({name: value for name, value in known.items() if value})


def page(
    request: Request,
    template: str,
    code: int = 200,
    headers: Mapping[str, str] | None = None,
    /,
    **values: object,
) -> Response:
    values |= {"request": request, "url": partial(address, request), "link": partial(link, request)}
    html = _templates.get_template(template).render(values).encode("utf-8", "backslashreplace")
    return Response(
        html, code, {**(headers or {}), "Content-Security-Policy": _POLICY}, "text/html"
    )


def wants_page(request: Request) -> bool:
    """Whether a browser is asking for a page of the dashboard."""
    return is_page(request.scope["path"]) and "text/html" in request.headers.get("accept", "")


@dataclass
class Slice:
    """One page of a list, with the links to its neighbours."""

    items: Sequence[object]
    start: int
    total: int
    before: str | None
    after: str | None


def paged(
    request: Request, name: str, start: int, items: Sequence[object], size: int, total: int
) -> Slice:
    """`name` is the query parameter that says where the page starts."""

    def starting(at: int) -> str:
        return link(request, **{name: at, "event": None})

    before = starting(max(0, min(start, total) - size)) if start else None
    after = starting(start + size) if start + size < total else None
    return Slice(items, start, total, before, after)
