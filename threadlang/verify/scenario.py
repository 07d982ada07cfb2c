"""The values that inputs, models, tools and approvers give in one run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, assert_never

import runtime_support as rt
from runtime_support import TAG, Bounds, compact, drive

from ..check import types as t
from ..execir import nodes as x
from ..execir.values import INPUTS, STEP

ITEM, IS_NULL, RECORD, OMITTED, FAILS = "[]", "?", "<record>", "<omitted>", "<fails>"

_USUAL_LENGTH = 2
_RICH_VALUES = 500
"""Past this many parts, a value's lists are empty and its nullable parts null."""


class Key(NamedTuple):
    """A part of a value that comes from outside. What is chosen for a list is its length."""

    origin: str
    """`INPUTS`, or `steps.` and a site without its passes."""
    path: tuple[str, ...] = ()
    """Field names and `ITEM`, and last perhaps `IS_NULL`, `RECORD`, `OMITTED` or `FAILS`."""


Choices = Mapping[Key, object]
Place = tuple[str, str]
"""A workflow and one of its steps."""


@dataclass(frozen=True)
class Scenario:
    """What differs from the usual values. The first pass or item may differ from the later ones."""

    first: Choices
    later: Choices
    cut: str | None = None
    """The site at which a call fails, to end a run that would be too long."""

    def with_(self, changes: Choices) -> "Scenario":
        return Scenario({**self.first, **changes}, {**self.later, **changes})

    def at(self, site: str) -> Choices:
        return self.later if "[" in site and re.search(r"\[[1-9]", site) else self.first

    def failure(self, site: str) -> object:
        """The kind of failure that the step at this site meets, for a `catch` to take, or None."""
        return self.at(site).get(Key(STEP + rt.Site(site).without_passes, (FAILS,)))


class Sampler:
    """Makes one JSON value. Texts name their place, so that a mix-up of two shows in the trace."""

    def __init__(self, scenario: Scenario, origin: str, site: str = "") -> None:
        self._scenario, self._origin, self._site = scenario, origin, site
        self._made = 0

    def value(
        self,
        type_: t.Type,
        path: tuple[str, ...] = (),
        place: str = "",
        bounds: Bounds | None = None,
    ) -> Any:
        found = self._value(type_, path, place, bounds)
        if isinstance(found, str) and bounds:
            return found.ljust(int(bounds.min or 0), "x")[: _within(len(found), bounds)]
        return _within(found, bounds) if type(found) in (int, float) else found

    def _value(
        self, type_: t.Type, path: tuple[str, ...], place: str, bounds: Bounds | None
    ) -> Any:
        place = place or self._site
        choices, key = self._scenario.at(place), Key(self._origin, path)
        self._made += 1
        rich = self._made <= _RICH_VALUES
        match type_:
            case t.Nullable(inner):
                null = choices.get(Key(self._origin, (*path, IS_NULL)), not rich)
                return None if null else self.value(inner, path, place, bounds)
            case t.Union(records):
                chosen = choices.get(Key(self._origin, (*path, RECORD)))
                record = next((each for each in records if each.name == chosen), records[0])
                return {TAG: record.name, **self.value(record, (*path, record.name), place)}
            case t.Record() if type_ is t.FILE:
                name, kind = (choices.get(Key(self._origin, (*path, f.name))) for f in type_.fields)
                return _file(place, name, kind)
            case t.Record() if type_ is t.MESSAGE:  # A step refuses tool calls that do not pair up.
                role = choices.get(Key(self._origin, (*path, "role")), "user")
                text = self.value(t.Scalar.STRING, (*path, "text"), f"{place}.text")
                return {"role": role, "text": text}
            case t.Record(fields=fields):
                return {
                    f.name: self.value(f.type, (*path, f.name), f"{place}.{f.name}", f.bounds)
                    for f in fields
                }
            case t.ListOf(item):
                length: Any = choices.get(key, _USUAL_LENGTH) if rich else 0
                length = _within(length, bounds)
                return [self.value(item, (*path, ITEM), f"{place}[{i}]") for i in range(length)]
            case t.Labels(labels):
                return choices.get(key, labels[0])
            case t.Scalar.STRING:
                return choices.get(key, f"<{place}>")
            case t.Scalar.BOOL:
                return choices.get(key, True)
            case t.Scalar.INT:
                return choices.get(key, self._made + 6)
            case t.Scalar.FLOAT:
                return choices.get(key, self._made + 0.5)
            case t.Scalar.NULL | t.Scalar.NOTHING:
                return None
        assert_never(type_)


def _file(place: str, name: object, media_type: object) -> rt.File:
    """A text file that names its place, unless the scenario chooses a name or a media type."""
    data, name = place.encode(errors="replace"), str(name or f"<{place}>")
    try:
        return rt.File(data, str(media_type or "text/plain"), name=name)
    except rt.InputError:  # It was only to differ from the media types that the source names.
        return rt.File(data, "text/csv", name=name)


def _within(number: Any, bounds: Bounds | None) -> Any:
    low, high = bounds or Bounds()
    if low is not None and number < low:
        return low
    return number if high is None else min(number, high)


def inputs_of(scenario: Scenario, program: x.Program) -> dict[str, Any]:
    return {
        name: Sampler(scenario, INPUTS).value(given.type, (name,), name, given.bounds)
        for name, given in program.inputs.items()
        if not scenario.first.get(Key(INPUTS, (name, OMITTED)))
    }


class Answer(NamedTuple):
    reply: str
    output: Any
    """JSON."""


class Answers:
    """What one step gives in each scenario: for a model, a reply that its contract accepts."""

    def __init__(self, step: Any, type_: t.Type) -> None:
        self.step = step
        self.type = type_
        self.contract: rt.Contract | None = None
        """Without its `check` rules, whose tools are stand-ins."""
        if isinstance(step, rt.ModelStep) and step.contract:
            rules = step.contract.rules
            self.contract = rt.Contract(
                rules, step.contract.shape and step.contract.shape.annotation
            )
        self._judged: dict[str, Answer | None] = {}

    def given(
        self, scenario: Scenario, site: str, labels: Sequence[str] | None = None
    ) -> Answer | None:
        """None if no reply was found that satisfies the contract."""
        origin, contract = STEP + rt.Site(site).without_passes, self.contract
        value = Sampler(scenario, origin, site).value(self.type)
        if labels is not None and not (contract and contract.labels):  # A list for `one_of`.
            tries = [each for each in (value, *labels) if each in labels]
            answers = map(self._judge, tries) if contract else map(Answer, tries, tries)
            return next(filter(None, answers), None)
        if contract is None:
            return Answer(value, value)
        if isinstance(self.step, rt.Route) and self.step.otherwise:
            chosen = scenario.at(site).get(Key(origin))
            if isinstance(chosen, str) and chosen == chosen.strip() and not self._judge(chosen):
                return Answer(chosen, chosen)
        return self._judge(compact(value) if contract.shape else value) or self._usual(contract)

    def rejected(self) -> str | None:
        """A reply that breaks the contract, if one is found."""
        if self.contract is None:
            return None
        too_long = "x" * min((self.contract.max_chars or 0) + 1, 1_000_000)
        tries = ("<a wrong reply>", "", too_long, "0", "\x00\n\x00")
        return next((reply for reply in tries if not self._judge(reply)), None)

    def _usual(self, contract: rt.Contract) -> Answer | None:
        if contract.labels:
            return next(filter(None, map(self._judge, contract.labels.labels)), None)
        schema = contract.shape.schema if contract.shape else None
        request = rt.ModelRequest(
            "", schema=schema, patterns=contract.patterns, max_chars=contract.max_chars
        )
        try:
            return self._judge(rt.DryRunClient().respond(request).text)
        except rt.WorkflowError:
            return None

    def _judge(self, reply: str) -> Answer | None:
        assert self.contract
        if reply not in self._judged:
            ctx = rt.Run(rt.BlockingExecutor(rt.Config()), [])
            try:
                output, faults = drive(self.contract.judge(ctx, "", reply))
                self._judged[reply] = (
                    None if faults else Answer(reply, self.step.shape.plain(output))
                )
            except rt.LimitError:
                self._judged[reply] = None
        return self._judged[reply]


class StepTable:
    """The steps of a workflow and of those that it calls, by site."""

    def __init__(self, program: x.Program, workflow: rt.Workflow[Any, Any, Any]) -> None:
        self.program = program
        self.workflow = workflow
        self.answers: dict[Place, Answers] = {}
        programs = program.called()
        owners = [each.workflow for each in workflow.all_steps if isinstance(each, rt.Call)]
        for owner in (workflow, *owners):
            for name, step in owner.steps.items():
                self.answers[owner.name, name] = Answers(
                    step, programs[owner.name].steps[name].output
                )

    def place(self, site: str) -> Place:
        """A site that the source lacks raises `KeyError`."""
        *calls, name = rt.Site(site).path
        workflow = self.program.workflow
        for call in calls:
            workflow = self.answers[workflow, call].step.workflow.name
        return workflow, name

    def at(self, site: str) -> Answers:
        return self.answers[self.place(site)]
