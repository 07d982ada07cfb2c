"""The parts of a run that a column of cases may name: the output, a step, or a field of either."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import runtime_support as rt

from ...source import quote

EXPECTED = "expected"
STEPS = "steps"


@dataclass(frozen=True)
class Column:
    name: str
    annotation: Any
    step: str | None = None
    """None for the output. It is written as a site is: `caller/step`, or `step[0]` for a pass."""
    path: tuple[str, ...] = ()
    is_answer: bool = False
    """Whether a person gives the value, so that it is not scored."""
    always_asked: bool = False

    @cached_property
    def shape(self) -> rt.Shape:
        return rt.Shape(self.annotation, exact=True)

    @cached_property
    def is_text(self) -> bool:
        return _is_text(self.annotation)

    @cached_property
    def is_record(self) -> bool:
        return dataclasses.is_dataclass(rt.bare(self.annotation))

    @cached_property
    def fields(self) -> dict[str, "Column"]:
        """Those of a record, or of any record of a union."""
        kind = rt.bare(self.annotation)
        members = rt.members_of(kind)
        types: dict[str, Any] = {rt.TAG: _one_of(*members)} if members else {}
        for record in [kind] if self.is_record else members.values():
            for each in dataclasses.fields(record):
                name = each.metadata.get("name", each.name)
                types[name] = _either(types.get(name, each.type), each.type)
        return {
            name: Column(f"{self.name}.{name}", annotation, self.step, (*self.path, name))
            for name, annotation in types.items()
            if not self.is_answer
        }


class Columns:
    """Those of one workflow."""

    def __init__(self, workflow: rt.AnyWorkflow) -> None:
        self._output = Column(EXPECTED, workflow.output.annotation)
        self._steps = {each.name.partition(".")[2]: each for each in _of_steps(workflow)}
        self.questions = [each for each in self._steps.values() if each.is_answer]
        self._found: dict[str, Column | None] = {}

    def find(self, heading: str) -> Column | None:
        """None for a note. A heading that is meant as more, and names nothing, is a ValueError."""
        if heading not in self._found:
            self._found[heading] = self._find(heading)
        return self._found[heading]

    def _find(self, heading: str) -> Column | None:
        first, *rest = heading.split(".")
        first = _loosely(first)
        if first == EXPECTED:
            column = self._output
        elif first == STEPS and rest:
            if ".".join(rest) in self._steps:
                return self._steps[".".join(rest)]
            site = rt.Site(rest.pop(0))
            column = _choose(heading, "step", site.without_passes, self._steps)
            if site.passes:
                parts = zip(str(column.step).split("/"), site.split("/"), strict=True)
                step = "/".join(own + "".join(part.partition("[")[1:]) for own, part in parts)
                name = f"{STEPS}.{step}"  # As the workflow spells it, whatever the heading's case.
                column = dataclasses.replace(column, name=name, step=step, always_asked=False)
        elif rest and (meant := difflib.get_close_matches(first, [EXPECTED, STEPS], 1, 0.8)):
            raise ValueError(f"the column {quote(heading)} should start with `{meant[0]}.`")
        else:
            return None
        for name in rest:
            column = _choose(heading, "field", name, column.fields)
        return column


def _of_steps(workflow: rt.AnyWorkflow, caller: str = "") -> Iterator[Column]:
    for step in workflow.steps.values():
        if step.name == rt.EMIT:
            continue
        path, annotation = caller + step.name, step.shape.annotation
        if isinstance(step, rt.ModelStep) and step.contract and step.contract.labels:
            annotation = _one_of(*step.contract.labels.labels)
        if isinstance(step, rt.Ask):
            yield Column(
                f"{STEPS}.{path}", annotation, path, (), True, step.always_asked and not caller
            )
        else:
            yield Column(f"{STEPS}.{path}", annotation, path)
        if isinstance(step, rt.Agent):
            for tool in step.approve:
                yield Column(f"{STEPS}.{path}.{tool}", bool, is_answer=True)
        if isinstance(step, rt.Call):
            yield from _of_steps(step.workflow, f"{path}/")


def _is_text(annotation: Any) -> bool:
    return rt.bare(annotation) is str or bool(rt.labels_of(annotation))


def _either(one: Any, other: Any) -> Any:
    """The type of a field that two records of a union have."""
    if one == other:
        return one
    return str | None if _is_text(one) and _is_text(other) else Any


def _one_of(*labels: str) -> Any:
    literal: Any = Literal
    return literal[labels]


def _loosely(name: str) -> str:
    return "_".join(name.lower().split())


def _choose(heading: str, what: str, name: str, known: Mapping[str, Column]) -> Column:
    alike = [name] if name in known else [key for key in known if key.lower() == _loosely(name)]
    if len(alike) == 1:
        return known[alike[0]]
    close = difflib.get_close_matches(name, known, 1)
    hint = f"; did you mean {quote(close[0])}?" if close else "."
    listed = f"The {what}s are: {', '.join(known)}" if known else f"There are no {what}s"
    raise ValueError(f"the column {quote(heading)} names no {what}{hint} {listed}")
