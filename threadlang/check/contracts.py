"""Checks `matches` patterns, and looks for contracts that no reply can satisfy."""

import importlib
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import assert_never

from runtime_support.limits import MAX_REGEX_CHARS, MAX_REGEX_SECONDS

from ..source import Diagnostic, quote
from ..syntax import nodes as n
from ..syntax.walk import statements_in

_MAY_WARN = re.compile(r"\[.*(?:\[|--|&&|~~|\|\|)|\(\?\(", re.DOTALL)


def pattern_fault(pattern: str) -> str | None:
    if len(pattern) > MAX_REGEX_CHARS:
        return f"it is longer than the limit of {MAX_REGEX_CHARS} characters"
    try:
        if not _MAY_WARN.search(pattern):
            re.compile(pattern)
            return None
        # Only where needed, since this swaps the filters of every thread.
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except RecursionError:
        return "its groups nest too deeply"
    except (re.error, OverflowError, ValueError) as error:
        return str(error)
    return None


class ContractProver:
    """Stops trying values against patterns once that has taken as long as one match may."""

    def __init__(self) -> None:
        self._seconds_left = MAX_REGEX_SECONDS

    def warnings(self, program: n.Program) -> Iterator[Diagnostic]:
        for step in statements_in(program.steps):
            if not (isinstance(step, (n.LlmStep, n.AgentStep)) and step.expect):
                continue
            if reason := self._contradiction(step.expect):
                message = f"no reply can satisfy the contract of step {quote(step.name.text)}"
                hint = "loosen or remove one of the rules; as it is, the step always fails"
                yield Diagnostic(
                    "warning", message, program.source, step.expect[0].anchor, hint, (reason,)
                )

    def _contradiction(self, rules: Sequence[n.Rule]) -> str | None:
        patterns = [rule.pattern for rule in rules if isinstance(rule, n.Matches)]
        if any(map(pattern_fault, patterns)):
            return None
        least, most = (0, ""), (float("inf"), "")
        values: list[str] = []
        for rule in rules:
            match rule:
                case n.NonEmpty():
                    least = max(least, (1, "`nonempty`"))
                case n.MaxChars(limit) if limit > 0:
                    most = min(most, (limit, "`max_chars`"))
                case n.Matches(pattern):
                    shortest, longest = _lengths(pattern)
                    least = max(least, (shortest, f"the pattern {quote(pattern)}"))
                    most = min(most, (longest, f"the pattern {quote(pattern)}"))
                case n.OneOf():
                    values = [value.text for value in rule.values]
                case n.MaxChars() | n.Check() | n.OneOfList():
                    pass
                case _:
                    assert_never(rule)
        if least[0] > most[0]:
            return f"{least[1]} needs a length of {least[0]}, and {most[1]} allows only {most[0]}"
        nonempty = n.NonEmpty() in rules
        for value in values:
            fits = least[0] <= len(value) <= most[0] and not (nonempty and value.isspace())
            if fits and all(self._may_match(pattern, value) for pattern in patterns):
                return None
        return "each `one_of` value breaks another rule" if values else None

    def _may_match(self, pattern: str, text: str) -> bool:
        if self._seconds_left <= 0:
            return True
        started = time.monotonic()
        found = _matches_or_times_out(pattern, text)
        self._seconds_left -= time.monotonic() - started
        return found


@lru_cache(maxsize=1024)
def _matches_or_times_out(pattern: str, text: str) -> bool:
    """Remembered, so that an editor waits for a slow pattern once and not at every keystroke."""
    from runtime_support import LimitError, fullmatch

    try:
        return fullmatch(pattern, text)
    except LimitError:
        return True


def _lengths(pattern: str) -> tuple[int, float]:
    """Bounds on the length of a match, as the `re` module works them out for itself."""
    parser = importlib.import_module("re._parser")
    with warnings.catch_warnings(action="ignore"):
        shortest, longest = parser.parse(pattern).getwidth()
    return shortest, float("inf") if longest >= parser.MAXREPEAT - 1 else longest
