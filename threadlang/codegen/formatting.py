"""Giving a module to black, one top-level statement at a time.

black takes nearly all of a compile, and more than linear time on a whole large module. Most
statements leave the templates just as black would write them, so it sees only the others.
"""

import re

_WIDTH = 88
_STATEMENT = re.compile(r"(\n+)(?=[^\s}])(?!else:)")
_RESTYLED = re.compile(r'\\"|"""|,\s*[)}]|\de\+')
"""Quotes, docstrings, trailing commas and exponents, on which black has views."""
_DEFINITION = ("def ", "async def ", "class ", "@")


def formatted(module: str) -> str:
    header, _, rest = module.strip().partition("\n")
    first, *others = _STATEMENT.split(rest)
    pieces, previous = [header, "\n", _statement(first)], first
    for gap, statement in zip(others[::2], others[1::2], strict=True):
        if previous.startswith("@"):
            gap = "\n"
        elif previous.startswith(_DEFINITION) or statement.startswith(_DEFINITION):
            gap = "\n\n\n"
        else:
            gap = gap[:3]
        pieces += gap, _statement(statement)
        previous = statement
    return "".join(pieces) + "\n"


def _statement(code: str) -> str:
    # A character outside ASCII may be two columns wide.
    width = _WIDTH if code.isascii() else _WIDTH // 2
    fits = max(map(len, code.split("\n"))) <= width
    if code.startswith("@") or (fits and not _RESTYLED.search(code)):
        return code
    import black
    from black.mode import TargetVersion

    mode = black.Mode(target_versions={TargetVersion.PY311}, line_length=_WIDTH)
    return black.format_str(code, mode=mode).removesuffix("\n")
