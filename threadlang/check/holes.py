"""The warning for a placeholder that nothing fills in, which a model would get as it stands."""

import re

from ..source import Span, quote
from ..source.diagnostics import Fix
from .scope import Scope

_HOLE = re.compile(r"(\$?)(?<!\{)\{++ *+((\w++)[\w.?]*+) *+\}++")
_LONGEST_FIXED = 10_000


def warn_of_unfilled(scope: Scope, text: str, span: Span) -> None:
    """Warns of `{name}` in any string and of `${name}` in a plain one, if the name is in use."""
    source = scope.report.source
    if "{" not in text or source is None:
        return
    is_long = source.text.startswith('"""', span.start)
    for hole in _HOLE.finditer(text):
        if path := _meant(scope, hole, is_long):
            hint = f'write `${{{path[:80]}}}` in a `"""` string'
            if hole[1]:
                hint += ", which fills it in, or keeps it if written `\\${`"
            fix = None
            if span.end - span.start <= _LONGEST_FIXED:
                fix = Fix("Fill it in", span, _filled(scope, source.text[span.start : span.end]))
            scope.report.warning(span, f"{quote(hole[0])} is not filled in here", hint, fix=fix)
            return


def _meant(scope: Scope, hole: re.Match[str], is_long: bool) -> str | None:
    """The expression that a placeholder seems to stand for."""
    dollar, path, name = hole.groups()
    if dollar and (is_long or hole[0].startswith("${{")):
        return None
    is_reference = name in ("inputs", "context", "steps") and "." in path
    if is_reference or scope.variables.is_bound(name, scope.state.bound):
        return path
    return f"inputs.{path}" if name in (scope.declared.inputs or ()) else None


def _filled(scope: Scope, written: str) -> str:
    """A string of the source, in triple quotes and with its placeholders in working order."""
    is_long = written.startswith('"""')

    def fill(hole: re.Match[str]) -> str:
        if path := _meant(scope, hole, is_long):
            return f"${{{path}}}"
        return f"\\{hole[0]}" if hole[1] and not is_long else hole[0]

    filled = _HOLE.sub(fill, written)
    return filled if is_long else f'""{filled}""'
