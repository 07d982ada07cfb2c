"""From the execution IR to a Python module: view objects, then templates, then black."""

from __future__ import annotations

from functools import cache
from os import PathLike
from typing import TYPE_CHECKING

from ..execir import lower
from ..frontend import parse_program
from ..syntax.nodes import Program
from . import formatting
from .files import HEADER, module_name_of, source_name
from .module import module_view

if TYPE_CHECKING:
    import jinja2

__all__ = ["HEADER", "compile_source", "generate", "module_name"]


def compile_source(text: str, path: str | PathLike[str] | None = None) -> str:
    """The module for a source text. `path` is its file, for messages and imports."""
    return generate(parse_program(text, path=path))


def generate(program: Program, package: bool = False, formatted: bool = True) -> str:
    """The module's text. `package` tells mypy to look for imported workflows in a package."""
    text = _template().render(module=module_view(lower(program), package))
    return formatting.formatted(text) if formatted else text


def module_name(program: Program) -> str:
    return module_name_of(
        source_name(program.name, program.source.path if program.source else None)
    )


@cache
def _template() -> jinja2.Template:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("codegen_templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("module.py.j2")
