"""`threadlang check`."""

from ..terminal import count, note
from .sources import FromIR, Sources, Strict, find_sources, load_programs


def check(sources: Sources, from_ir: FromIR = False, strict: Strict = False) -> None:
    """Report every error and warning of each workflow, and write nothing."""
    programs = load_programs(find_sources(sources, from_ir), from_ir, strict)
    note(f"checked {count(len(programs), 'workflow')}")
