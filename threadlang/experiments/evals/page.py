"""A report as one HTML page, which loads nothing and runs no script."""

from importlib.resources import files

import jinja2

from . import text
from .intervals import ROUNDING, mean
from .report import Report

_BINS = 10


def eval_page(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(report=report, text=text, histogram=_histogram(report))


def _histogram(report: Report) -> list[int]:
    """How many cases scored 0, 0.1 and so on up to 1. Only a perfect case counts as 1."""
    counts = [0] * (_BINS + 1)
    for result in report.results:
        if scores := result.scores.values():
            counts[int(mean([*scores]) * _BINS + ROUNDING)] += 1
    return counts
