"""A run's workflow as a flowchart, with the way that the run took."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from runtime_support import AnyWorkflow, RunRecord
from runtime_support.store import Timeline

from ..analysis.graph import Arrow, Chart, Node
from ..frontend import analyze_file, parse_program
from ..source import DiagnosticError
from ..workflow_ir import fingerprint_of, load_ir_bytes, program_from_ir
from .layout import Layout
from .path import PathTaken, steps_by_pass

_MOST_ARROWS = 300
_MOST_CHARS = 500_000


class Drawing(NamedTuple):
    nodes: Mapping[str, Node]
    layout: Layout
    path: PathTaken
    whole: bool
    """False if the workflow's text is not at hand, so that only the steps that ran are drawn."""


def draw(run: RunRecord, timeline: Timeline, served: AnyWorkflow | None) -> Drawing | None:
    """None if the workflow is too large to take in at a glance."""
    if len(run.definition_json or run.source or "") > _MOST_CHARS:
        return None
    chart = _stored_chart(run.definition_json, run.source)
    if not chart and served and served.fingerprint == run.definition_sha256:
        chart = _chart_beside(served)
    nodes, arrows = (chart.nodes, chart.arrows) if chart else _chain(run, timeline)
    if len(arrows) > _MOST_ARROWS:
        return None
    taken = PathTaken(nodes, arrows, timeline)
    return Drawing(nodes, Layout(nodes, arrows), taken, whole=chart is not None)


@lru_cache(16)
def _stored_chart(definition: str | None, source: str | None) -> Chart | None:
    with suppress(DiagnosticError):
        if definition:
            return Chart(program_from_ir(load_ir_bytes(definition.encode())))
        if source:
            return Chart(parse_program(source, stored=True))
    return None


@lru_cache(16)
def _chart_beside(module: AnyWorkflow) -> Chart | None:
    """A compiled module does not hold its source, but that may lie in the same folder."""
    path = Path(inspect.getfile(module.flow))
    program = analyze_file(path.with_name(f"{path.stem.removesuffix('_flow')}.thread")).program
    return Chart(program) if program and fingerprint_of(program) == module.fingerprint else None


def _chain(run: RunRecord, timeline: Timeline) -> tuple[Mapping[str, Node], Sequence[Arrow]]:
    nodes = {"<start>": Node("start", [run.program_name])}
    nodes |= {step: Node("step", [step]) for step in steps_by_pass(timeline)}
    nodes["<end>"] = Node("emit_value", ["end"])
    return nodes, [Arrow(tail, head) for tail, head in pairwise(nodes)]
