"""Which question an answer belongs to. The store and Temporal both decide it here.

An answer can be sent twice, by a retry or from a shell's history. One that names no site is
therefore taken only while the run has asked a single question in its whole life.
"""

from collections.abc import Callable, Mapping
from itertools import islice

_SITES_SHOWN = 20
_QUESTION_CHARS = 500


def choose_site(
    run_id: str,
    site: str | None,
    approved: bool,
    *,
    waiting: Mapping[str, str],
    answered: Mapping[str, bool],
    asked_before: Callable[[], bool],
    error: Callable[[str], Exception],
) -> str:
    """The site that an answer is for. It is in `answered` if the answer only repeats itself.

    `waiting` has the open question at each site. `asked_before` tells whether the run ever had
    another question, such as one that an approver answered. A refusal is raised as `error`.
    """
    if not isinstance(approved, bool):
        raise TypeError(f"approved must be True or False, not {approved!r}")
    if site is not None and site in answered:
        if answered[site] != approved:
            verdict = "approved" if answered[site] else "rejected"
            raise error(f"{site} of run {run_id} was {verdict} already")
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
