"""What the API takes and gives. These types check requests, and make the OpenAPI document."""

from types import GenericAlias
from typing import Annotated, Any, get_type_hints

from msgspec import UNSET, Meta, Struct, defstruct
from starlette.exceptions import HTTPException

from runtime_support import RunMetrics, RunRecord
from runtime_support.store import Filter, Status, check_filter

from .settings import DEFAULT_PAGE, MAX_OFFSET, MAX_PAGE

Offset = Annotated[int, Meta(ge=0, le=MAX_OFFSET)]
Moment = Annotated[str, Meta(description="A date or a time in ISO 8601", examples=["2027-01-31"])]


class Fields(Struct, forbid_unknown_fields=True):
    """The parameters of a query, or the keys of a body. This one has none."""


class RunFilter(Fields):
    status: Status | None = None
    workflow: str | None = None
    q: Annotated[str, Meta(description="Words to find, or the start of an id")] | None = None
    since: Moment | None = None
    until: Moment | None = None
    offset: Offset = 0

    def filter(self) -> Filter:
        """The keywords for the store. A wrong date is a 400."""
        only = Filter(status=self.status, workflow=self.workflow, search=self.q)
        only |= Filter(since=self.since, until=self.until)
        try:
            check_filter(only)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        return only


class RunQuery(RunFilter):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = DEFAULT_PAGE


class Submission(Fields):
    """Exactly one of `source`, `ir` and `workflow`, with the run's inputs."""

    source: Annotated[str, Meta(examples=['thread Hello { emit text { "Hello" } }'])] | None = None
    ir: dict[Any, Any] | None = None
    workflow: str | None = None
    inputs: dict[Any, Any] = {}


class Answer(Fields):
    """Only the answer to a run's first question may leave out `site`."""

    site: str | None = None
    approved: bool = True


class TypedAnswer(Fields):
    """`value` is required, and fits the schema of the question at `site`."""

    site: str | None = None
    value: Any = UNSET


def _object(name: str, /, *optional: tuple[str, Any, Any], **required: Any) -> type:
    """The type of a reply. It only describes: handlers give dictionaries."""
    return defstruct(name, [*required.items(), *optional])


_RECORD = get_type_hints(RunRecord) | {"status": Status}
_SUMMARY = {name: _RECORD[name] for name in RunRecord("", "", "", {}, None, None).to_dict()}
_WAITING: Any = "waiting", _RECORD["waiting"], {}
_METRIC = get_type_hints(RunMetrics) | {"cost_usd": float | None}
_OPTIONAL_METRICS = {"deterministic": [("caught_failures", int, 0)]}
_METRICS = {
    group: _object(
        group.title(),
        *_OPTIONAL_METRICS.get(group, ()),
        **{name: _METRIC.get(name, int | None) for name in values},
    )
    for group, values in RunMetrics().to_dict().items()
}
_EVENT = _object("TraceEvent", phase=str, message=str, data=dict)
_WORKFLOW = _object("Workflow", name=str, definition_sha256=str, inputs=dict)
_RUNS = GenericAlias(list, _object("Summary", _WAITING, **_SUMMARY))

ERROR = _object("Error", error=str)
RUN_STATUS = _object("RunStatus", run_id=str, status=Status)
ANSWERED = _object("Answered", run_id=str, status=Status, site=str, approved=bool)
QUESTION_KEYS: dict[str, Any] = {
    "site": str,
    "question": str,
    "schema": dict[str, Any],
    "default": Any,
    "tool": str | None,
    "arguments": dict[str, Any] | None,
}
QUESTIONS = _object("Questions", questions=GenericAlias(list, _object("Question", **QUESTION_KEYS)))
VALUE_TAKEN = _object("ValueTaken", run_id=str, status=Status, site=str, value=Any)
RUN = _object("Run", _WAITING, **_SUMMARY, trace=GenericAlias(list, _EVENT))
RUN_LIST = _object("RunList", runs=_RUNS, limit=int, offset=int)
RUN_METRICS = _object("MetricsOfRun", run_id=str, metrics=_object("RunMetrics", **_METRICS))
WORKFLOW_LIST = _object("WorkflowList", workflows=GenericAlias(list, _WORKFLOW))
HEALTH = _object("Health", ok=bool, database=str)
READINESS = _object("Readiness", ok=bool, workers=dict[str, int | bool], queue=dict[Status, int])
