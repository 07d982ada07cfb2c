"""The warning for a placeholder that nothing fills in, which a model would get as it stands."""

import re

from ..source import Span, quote
from .scope import Scope

_HOLE = re.compile(r"(\$?)(?<!\{)\{++ *+((\w++)[\w.?]*+) *+\}++")


def warn_of_unfilled(scope: Scope, text: str, span: Span) -> None:
    """Warns of `{name}` in any string and of `${name}` in a plain one, if the name is in use."""
    source = scope.report.source
    if "{" not in text or source is None:
        return
    is_long = source.text.startswith('"""', span.start)
    for hole in _HOLE.finditer(text):
        dollar, path, name = hole.groups()
        if dollar and (is_long or hole[0].startswith("${{")):
            continue
        is_reference = name in ("inputs", "context", "steps") and "." in path
        if not (is_reference or scope.variables.is_bound(name, scope.state.bound)):
            if name not in (scope.declared.inputs or ()):
                continue
            path = f"inputs.{path}"
        hint = f'write `${{{path[:80]}}}` in a `"""` string'
        if dollar:
            hint += ", which fills it in, or keeps it if written `\\${`"
        scope.report.warning(span, f"{quote(hole[0])} is not filled in here", hint)
        return
