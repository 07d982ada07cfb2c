"""Laying a module out with black."""

import re

_GAP = re.compile(r"\n{3,}(?=\S)")
"""Two blank lines, which the templates put around each class and function."""


def formatted(module: str) -> str:
    """black formats twice whatever it changes, so it is given each definition on its own."""
    import black  # A tenth of a second, which `compile --check` does without.
    from black.mode import TargetVersion

    mode = black.Mode(target_versions={TargetVersion.PY311})
    parts = _GAP.split(module.rstrip())
    return "\n\n".join(black.format_str(f"{part}\n", mode=mode) for part in parts)
