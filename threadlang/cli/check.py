"""`threadlang check`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from runtime_support.limits import MIN_CACHED_CHARS

from ..source import Diagnostic
from ..syntax import nodes as n
from ..syntax.walk import statements_in
from ..terminal import count, note
from .commands import Option, UsageError
from .reports import print_github, print_json
from .sources import FromIR, Sources, Strict, analyze_files, exit_if_refused, find_sources, show

_FORMATS = {"text": show, "json": print_json, "github": print_github}


def check(
    sources: Sources,
    from_ir: FromIR = False,
    strict: Strict = False,
    form: Annotated[
        str, Option("--format", choices=[*_FORMATS], help="github annotates a pull request.")
    ] = "text",
    json: Annotated[bool, Option(help="Short for --format json.")] = False,
) -> None:
    """Report every error, warning and hint of each workflow, and write nothing."""
    if json and form == "github":
        raise UsageError("give either --json or --format github")
    programs, diagnostics = analyze_files(find_sources(sources, from_ir), from_ir)
    _FORMATS["json" if json else form]([*diagnostics, *_hints(programs)])
    exit_if_refused(diagnostics, strict)
    note(f"checked {count(len(programs), 'workflow')}")


def _hints(programs: Sequence[n.Program]) -> Iterator[Diagnostic]:
    for program in filter(_may_share_prompts, programs):
        from ..analysis.cache_hints import cache_hints

        yield from cache_hints(program)


def _may_share_prompts(program: n.Program) -> bool:
    """A quick test, which spares most small files the time that lowering takes."""
    if program.source and len(program.source.text) >= MIN_CACHED_CHARS:
        return True
    values = (
        each.value if isinstance(each, n.Let) else each for each in statements_in(program.steps)
    )
    return any(isinstance(each, n.For | n.While) for each in values)
