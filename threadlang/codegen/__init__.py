"""From the execution IR to a Python module: view objects, then templates, then black.

`module.py` makes the view of a module. Its functions come from one writer, built in layers, each of
which extends the one before: `steps.py`, `parallel.py` and `statements.py`.
"""

import re
from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import PurePath

import jinja2

from ..execir import lower
from ..frontend import parse_program
from ..syntax.nodes import Program
from ..syntax.walk import imported_workflows
from .files import Location, module_name
from .module import module_view

__all__ = ["compile_source", "generate", "module_name"]

_GAP = re.compile(r"\n{3,}(?=\S)")
"""Two blank lines, which the templates put around each class and function."""


def compile_source(text: str, path: str | PathLike[str] | None = None) -> str:
    """The module for a source text. `path` is its file, for messages and imports."""
    return generate(parse_program(text, path=path))


def generate(
    program: Program,
    *,
    formatted: bool = True,
    imports: Mapping[str, Location] | None = None,
) -> str:
    """The module's text.

    `imports` locates the modules of other workflows. Without it they are in the same folder.
    """
    if imports is None:
        imports = {
            each.name: Location("", PurePath(f"{module_name(each)}.py"))
            for each in imported_workflows(program)
        }
    text = _template().render(module=module_view(lower(program), imports))
    return _formatted(text) if formatted else text


def _formatted(module: str) -> str:
    """black formats twice whatever it changes, so it is given each definition on its own."""
    import black  # A tenth of a second, which `compile --check` does without.
    from black.mode import TargetVersion

    mode = black.Mode(target_versions={TargetVersion.PY311})
    parts = _GAP.split(module.rstrip())
    return "\n\n".join(black.format_str(f"{part}\n", mode=mode) for part in parts)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("codegen_templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("module.py.j2")
