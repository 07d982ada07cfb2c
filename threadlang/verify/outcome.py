"""What a run did, and the first difference between two runs."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import zip_longest
from os.path import commonprefix
from typing import Any, NamedTuple

import runtime_support as rt
from runtime_support import describe_error, plain

from ..terminal import shortened
from .stand_ins import StandIns, describe_request

_SHOWN = 600


class Difference(NamedTuple):
    subject: str
    interpreter: str
    module: str


@dataclass
class Outcome:
    trace: Sequence[rt.TraceEvent] = ()
    ending: dict[str, Any] = field(default_factory=dict)
    requests: Mapping[str, list[rt.ModelRequest]] = field(default_factory=dict)
    crash: str | None = None
    """An exception that is no failure of the workflow."""
    failed_at: str | None = None


def observe(run: Callable[[], rt.Result[Any, Any]], stand_ins: StandIns) -> Outcome:
    try:
        result = run()
        outputs = plain(result.step_outputs)
        ending = {"output": plain(result.output), "step_outputs": outputs, "run_id": result.run_id}
        raced = stand_ins.concurrent and any(event.phase == "catch" for event in result.trace)
        return Outcome(result.trace, ending, {} if raced else stand_ins.requests)
    except rt.WorkflowError as error:
        # Which calls beside a failing one had started is a matter of timing.
        requests = {} if stand_ins.concurrent else stand_ins.requests
        return Outcome(
            error.trace, {"error": describe_error(error)}, requests, failed_at=error.site
        )
    except (Exception, SystemExit) as error:
        return Outcome(crash=describe_error(error))


def first_difference(expected: Outcome, found: Outcome) -> Difference | None:
    if found.crash or expected.crash:
        return Difference("an exception", expected.crash or "none", found.crash or "none")
    return next(_differences(expected, found), None)


def _differences(expected: Outcome, found: Outcome) -> Iterator[Difference]:
    if expected.trace != found.trace:
        for number, (one, other) in enumerate(zip_longest(expected.trace, found.trace), start=1):
            if one != other:
                yield between(f"event {number}", one and asdict(one), other and asdict(other))
    for key in expected.ending | found.ending:
        # As JSON, since `true` and `1` are equal to Python.
        if _json(expected.ending.get(key)) != _json(found.ending.get(key)):
            yield between(key, expected.ending.get(key), found.ending.get(key))
    for site in {**expected.requests, **found.requests} if found.requests else ():
        for asked in zip_longest(expected.requests.get(site, ()), found.requests.get(site, ())):
            if asked[0] != asked[1]:
                described = (request and describe_request(request) for request in asked)
                yield between(f"the request of step {site}", *described)


def between(subject: str, expected: object, found: object) -> Difference:
    """Both as JSON, cut down to the place where they part."""
    texts = ["nothing" if value is None else _json(value) for value in (expected, found)]
    start = max(0, len(commonprefix(texts)) - _SHOWN // 2) if max(map(len, texts)) > _SHOWN else 0
    one, other = ("…" * bool(start) + shortened(text[start:], _SHOWN) for text in texts)
    return Difference(subject, one, other)


def _json(value: object) -> str:
    if isinstance(value, dict) and "phase" not in value:
        value = dict(sorted(value.items()))
    return json.dumps(value, ensure_ascii=False, default=repr)
