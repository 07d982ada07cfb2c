"""What the forms of a run do. Each is posted to the run's page, and says what its sender saw."""

import hmac
from urllib.parse import parse_qs, quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from runtime_support import WrongAnswer
from runtime_support.limits import MAX_REQUEST_BYTES
from runtime_support.store import QueueFull, RunBusy, RunMismatch, WrongState

from .api import cancel_run, resume_run
from .forms import Form, Posted
from .messages import read_bytes
from .pages import address
from .questions import Draft, key_of
from .run_page import RunPageQuery, run_page, version_of
from .service import RunService


async def act(service: RunService, request: Request, run_id: str) -> Response:
    if service.read_only_ui:
        raise HTTPException(403, "this server's pages are read-only; use the API")
    body = await read_bytes(request, MAX_REQUEST_BYTES)
    on_thread = service.storage.on_thread
    posted = await on_thread(parse_qs, body.decode("latin-1"), keep_blank_values=True)

    async def again(code: int, notice: str | None, draft: Draft | None = None) -> Response:
        query = RunPageQuery()
        return await on_thread(run_page, service, request, run_id, query, code, notice, draft)

    key = _one(posted, "key").encode()
    if not hmac.compare_digest(key, request.state.form_key.encode()):
        problem = "Nothing was done: that form was out of date, or not this server's."
        return await again(403, problem)
    try:
        if (action := _one(posted, "action")) in ("resume", "cancel"):
            if _one(posted, "version") != version_of(await service.find(run_id)):
                raise WrongState("the run had changed since that page was shown")
            await (resume_run if action == "resume" else cancel_run)(service, request, run_id)
        elif draft := await on_thread(_answer, service, run_id, posted):
            return await again(400 if draft.problem else 200, None, draft)
    except (WrongState, RunBusy, RunMismatch, QueueFull) as error:
        return await again(409, f"Nothing was done: {error}.")
    service.workers.wake()
    # A run that no worker will take is shown, since its page says how to go on.
    to_inbox = "inbox" in posted and (await service.find(run_id)).queued
    path = "/ui/inbox" if to_inbox else f"/ui/runs/{quote(run_id, safe='')}"
    return RedirectResponse(address(request, path), 303)


def _one(posted: Posted, name: str) -> str:
    return posted.get(name, [""])[0]


def _answer(service: RunService, run_id: str, posted: Posted) -> Draft | None:
    """Store the answer, or give it back if it does not fit or is not finished."""
    key, action = _one(posted, "question"), _one(posted, "action")
    asked = next((q for q in service.store.load_approvals(run_id) if key_of(q) == key), None)
    if asked is None:
        raise WrongState("the run no longer asks that question")
    value: object
    if not asked.is_approval:
        form = Form(asked.schema, asked.default)
        value = form.value(posted)
        if action != "answer":
            return Draft(key, value)
        if not asked.answered_at and (empty := "; ".join(form.fields(value).left_empty())):
            return Draft(key, value, empty)
    elif action in ("approve", "reject"):
        value = action == "approve"
    else:
        raise HTTPException(400, "`action` must be approve or reject")
    try:
        service.store.answer(run_id, asked.site, value)
    except WrongAnswer as error:
        if asked.answered_at:
            raise WrongState(f"{asked.site} was answered already") from None
        return Draft(key, value, str(error))
    return None
