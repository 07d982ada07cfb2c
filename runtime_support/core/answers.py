"""Which question an answer belongs to, and whether it fits. Every host decides it here.

An answer can be sent twice, by a retry or from a shell's history. One that names no site is
therefore taken only while the run has asked a single question in its whole life.
"""

from collections.abc import Callable, Collection, Mapping
from itertools import islice
from typing import Any

from ..contracts.shapes import Mismatch, Shape
from ..errors import LimitError, WrongAnswer
from ..trace import Details, is_approval

_SITES_SHOWN = 20
_QUESTION_CHARS = 500


def fitted_answer(site: str, details: Details, value: object) -> Any:
    """The JSON of an answer to a question with these details, or a `WrongAnswer`."""
    from ..contracts.schema_types import type_of

    if is_approval(details):
        if isinstance(value, bool):
            return value
        raise WrongAnswer(f"{site} waits for approval, which is True or False, not {value!r:.80}")
    shape = Shape(type_of(details["schema"]), exact=True)
    try:
        return shape.plain(shape.convert(value))
    except (Mismatch, LimitError) as error:
        raise WrongAnswer(f"the answer does not fit the question at {site}: {error}") from None


def require_same(
    run_id: str, site: str, first: object, second: object, error: Callable[[str], Exception]
) -> None:
    """The first answer counts. Repeating it changes nothing, and contradicting it is an error."""
    if first != second:
        verdict = "approved" if first is True else "rejected" if first is False else "answered"
        raise error(f"{site} of run {run_id} was {verdict} already")


def choose_site(
    run_id: str,
    site: str | None,
    *,
    waiting: Mapping[str, str],
    answered: Collection[str],
    asked_before: Callable[[], bool],
    error: Callable[[str], Exception],
) -> str:
    """The site that an answer is for. It is in `answered` if that site has its answer already.

    `waiting` has the open question at each site. `asked_before` tells whether the run ever had
    another question, such as one that an approver answered. A refusal is raised as `error`.
    """
    if site is not None and site in answered:
        return site
    if not waiting:
        raise error(f"run {run_id} waits for no approval")
    if site is not None:
        if site in waiting:
            return site
        problem = f"does not wait at {site!r}, but at"
    elif len(waiting) > 1:
        problem = f"waits at {len(waiting)} sites; name one of"
    elif answered or asked_before():
        problem = "has asked a question before, so an answer needs its site; name one of"
    else:
        return next(iter(waiting))
    raise error(f"run {run_id} {problem}: {_listed(waiting)}")


def _listed(waiting: Mapping[str, str]) -> str:
    shown = dict(islice(waiting.items(), _SITES_SHOWN))
    lines = [", ".join(shown) + ", ..." * (len(waiting) > len(shown))]
    for site, question in shown.items():
        more = "..." * (len(question) > _QUESTION_CHARS)
        lines.append(f"  {site} asks: {question[:_QUESTION_CHARS]!r}{more}")
    return "\n".join(lines)
