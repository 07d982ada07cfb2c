"""Reports for a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import runtime_support as rt

from ...terminal import count, printable, shortened, table
from .comparison import Comparison
from .intervals import Interval

if TYPE_CHECKING:
    from .report import Miss, Report
    from .tuning import Tuned

_LISTED = 10
DRY = "dry run: the replies are made up, so the score says nothing of any model"


def eval_text(report: "Report") -> str:
    lines = [DRY] * report.dry
    lines += [f"{report.workflow}: score {report.score:.3f} ({between(report.interval)})"]
    lines += facts(report)
    if report.against:
        lines += ["", *_against(report.against)]
    checks = report.checks.items()
    lines += _table(
        ["scored", "score", "95% interval", "cases"],
        *([name, f"{c.score:.3f}", span(c.interval), c.cases] for name, c in checks),
    )
    for name, check in checks:
        if rows := check.confusion:
            given = [*next(iter(rows.values()))]
            heading = [f"{name}: wanted \\ got", *given]
            lines += _table(heading, *([label, *row.values()] for label, row in rows.items()))
    if report.steps:
        lines += _table(STEP_HEADINGS, *step_rows(report))
    if report.failed:
        lines += ["", f"{count(len(report.failed), 'run')} failed:"]
        lines += [line for miss in report.failed[:_LISTED] for line in _miss(miss)]
        lines += _more(len(report.failed))
    if worst := [miss for miss in report.worst if miss not in report.failed[:_LISTED]]:
        lines += ["", "worst cases:", *(line for miss in worst for line in _miss(miss))]
    return printable("\n".join(lines))


STEP_HEADINGS = ["step", "calls", "reused", "retries", "cost", "median", "p95"]


def step_rows(report: "Report") -> Iterator[list[object]]:
    for name, use in report.steps.items():
        times = (f"{each:,.0f} ms" for each in (use.median_ms, use.p95_ms))
        yield [name, use.calls, use.reused, use.retries, money(use.cost_usd), *times]


def facts(report: "Report") -> Iterator[str]:
    repeats = f", {report.repeat} times each" * (report.repeat > 1)
    yield f"{count(report.cases, 'case')}{repeats}; {count(len(report.failed), 'run')} failed"
    if not report.dry:
        judging = f"; judging {money(report.judge_cost_usd)}" * (report.judge_cost_usd != 0)
        each = f", or {money(report.cost_per_run_usd)} a run" * (report.cost_usd is not None)
        yield f"cost {money(report.cost_usd)}{each}{judging}"
    yield calls_made(report.calls, report.reused, report.spent_usd)
    if lines := report.unscored:
        yield f"left out, with nothing to score: {_cases_on(lines)}"
    if report.against and (lines := report.against.unpaired):
        yield f"not compared, with no match in {report.against.source}: {_cases_on(lines)}"
    if report.tools_left_out:
        yield f"not called, since they have effects: {', '.join(report.tools_left_out)}"
    if report.notes:
        yield f"columns taken for notes: {', '.join(report.notes)}"


def _cases_on(lines: list[int]) -> str:
    first = ", ".join(map(str, lines[:_LISTED])) + ", ..." * (len(lines) > _LISTED)
    return f"{count(len(lines), 'case')} (line {first})"


def calls_made(calls: int, reused: int, spent: float | None) -> str:
    return f"{count(calls, 'call')} made{f' for {money(spent)}' * bool(spent)}, {reused} reused"


def verdict(against: Comparison) -> str:
    if against.regression or against.improvement:
        way, side = ("regression", "worse") if against.regression else ("improvement", "better")
        by_count = against.interval[0] <= 0 <= against.interval[1]
        return f"a real {way}" + f", since too many cases got {side} for chance" * by_count
    return "could be chance" if against.better or against.worse else "no case changed"


def _against(against: Comparison) -> Iterator[str]:
    difference = f"{against.difference:+.3f} ({between(against.interval, '+')})"
    yield f"against {against.source}: {difference}: {verdict(against)}"
    cost = f", at {money(against.cost_per_run_usd)} a run" * bool(against.cost_per_run_usd)
    yield f"it scores {against.score:.3f} on the {count(against.cases, 'case')} compared{cost}"
    if against.left_out:
        yield f"not compared where the two differ in having them: {', '.join(against.left_out)}"
    for word, changes in ("worse", against.worse), ("better", against.better):
        yield f"{len(changes)} {word}{':' * bool(changes)}"
        for each in changes[:_LISTED]:
            yield f"  line {each.line}: {each.before:.2f} to {each.after:.2f}, run {each.run_id}"
        yield from _more(len(changes))


def _miss(miss: "Miss") -> Iterator[str]:
    yield f"  line {miss.line}: score {miss.score:.2f}, run {miss.run_id}"
    details = [miss.inputs, *(f"{name}: {why}" for name, why in miss.wrong.items()), miss.error]
    for detail in filter(None, details):
        yield f"    {shortened(printable(detail, one_line=True), 240)}"


def _more(total: int) -> list[str]:
    return [f"  and {total - _LISTED} more, which --json lists"] * (total > _LISTED)


def money(dollars: float | None) -> str:
    return "unknown" if dollars is None else rt.show_cost(dollars)


def span(interval: Interval, sign: str = "") -> str:
    return f"{interval[0]:{sign}.3f} to {interval[1]:{sign}.3f}"


def between(interval: Interval, sign: str = "") -> str:
    return f"95% interval {span(interval, sign)}"


def _table(*rows: Sequence[object]) -> list[str]:
    return ["", *table(rows, figures=True)]


def tune_text(tuned: "Tuned") -> str:
    lines = [DRY] * tuned.dry
    if tuned.tried:
        lines += _table(
            ["tried", "cases", "score", "change", "cost a run", ""],
            *(
                [
                    f"{each.step}: {' then '.join(each.models)}",
                    *(each.cases, f"{each.score:.3f}", f"{each.difference:+.3f}"),
                    *(money(each.cost_per_run_usd), "kept" * each.kept),
                ]
                for each in tuned.tried
            ),
        )
    picks = {step: f" then {model}" for step, model in tuned.fallbacks.items()}
    lines += _table(
        ["step", "as written", "tuned"],
        *([s, tuned.written[s], model + picks.get(s, "")] for s, model in tuned.models.items()),
    )
    lines += _table(
        [f"on all {count(tuned.cases, 'case')}", "score", "95% interval", "cost"],
        *(
            [name, f"{each.score:.3f}", span(each.interval), money(each.cost_usd)]
            for name, each in (("as written", tuned.baseline), ("tuned", tuned))
        ),
    )
    lines += ["", _confirmation(tuned)]
    lines += [f"not tuned: {step}, {why}" for step, why in tuned.left_alone.items()]
    if tuned.unscored:
        parts = " or ".join(tuned.unscored)
        lines.append(f"warning: nothing scores {parts}, so a worse model there goes unseen")
    lines.append(f"the search: {calls_made(tuned.calls, tuned.reused, tuned.spent_usd)}")
    return printable("\n".join(lines).strip())


def _confirmation(tuned: "Tuned") -> str:
    held, needed = tuned.held_out, tuned.cases_to_confirm
    word = "confirmed" if tuned.confirmed else "unconfirmed"
    if not held:
        return f"{word}: there are too few cases to hold any out"
    found = (
        f"on {count(held.cases, 'case')} that the search never saw, the score changes by "
        f"{held.difference:+.3f} ({between(held.interval, '+')})"
    )
    if tuned.searched_all:
        return f"{word}: the first pick failed: {found}. This one was searched for on all the cases"
    if tuned.confirmed:
        return f"{word}: {found}"
    advice = "More cases would narrow that"
    if needed and held.cases < needed:
        advice = f"To rule out a loss of {tuned.tolerance:g} takes at least {needed} such cases"
    return f"{word}: {found}. {advice}"
