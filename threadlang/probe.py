"""The stability report of a program."""

from collections.abc import Sequence

from runtime_support.probe import ProbeReport, ProbeRunData, stability

from .engine import workflow_of
from .syntax.nodes import Program


def probe_report(program: Program, runs: Sequence[ProbeRunData]) -> ProbeReport:
    return stability(workflow_of(program), runs)
