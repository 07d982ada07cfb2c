"""`threadlang check`."""

from runtime_support.limits import MIN_CACHED_CHARS

from ..syntax import nodes as n
from ..syntax.walk import statements_in
from ..terminal import count, note
from .sources import FromIR, Sources, Strict, find_sources, load_programs, show


def check(sources: Sources, from_ir: FromIR = False, strict: Strict = False) -> None:
    """Report every error, warning and hint of each workflow, and write nothing."""
    programs = load_programs(find_sources(sources, from_ir), from_ir, strict)
    for program in filter(_may_share_prompts, programs):
        from ..analysis.cache_hints import cache_hints

        show(cache_hints(program))
    note(f"checked {count(len(programs), 'workflow')}")


def _may_share_prompts(program: n.Program) -> bool:
    """A quick test, which spares most small files the time that lowering takes."""
    if program.source and len(program.source.text) >= MIN_CACHED_CHARS:
        return True
    values = (
        each.value if isinstance(each, n.Let) else each for each in statements_in(program.steps)
    )
    return any(isinstance(each, n.For | n.While) for each in values)
