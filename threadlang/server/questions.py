"""A run's open questions as a page shows them."""

import hashlib
import json
import shlex
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import Request

from runtime_support.store import ApprovalRecord, canonical

from .forms import Field, Form
from .pages import address
from .settings import TOKEN_VARIABLE


def key_of(asked: ApprovalRecord) -> str:
    """What a form names its question by. Another question at the same site has another key."""
    text = canonical([asked.site, asked.question, asked.details, asked.asked_at])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Draft(NamedTuple):
    """An answer that a person has begun, and why it was refused, if it was."""

    key: str
    value: object
    problem: str | None = None


@dataclass
class OpenQuestion:
    request: Request
    run_id: str
    asked: ApprovalRecord
    draft: Draft | None = None

    @property
    def key(self) -> str:
        return key_of(self.asked)

    @property
    def form(self) -> Field:
        asked = self.asked
        start = self.draft.value if self.draft else asked.default
        return Form(asked.schema, asked.default).fields(start)

    def command(self, route: str, **body: object) -> str:
        """The `curl` command that answers it, for pages that have no forms."""
        request, text = self.request, json.dumps({"site": self.asked.site, **body})
        path = address(request, f"/runs/{quote(self.run_id, safe='')}/{route}")
        url = f"{request.url.scheme}://{request.url.netloc}{path}"
        command = shlex.join(["curl", url, "-H", "Content-Type: application/json", "-d", text])
        token = f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"'
        return command + token if request.state.needs_token else command
