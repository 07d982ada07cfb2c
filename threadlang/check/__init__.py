"""Names, types and control flow: the rules that source text and Workflow IR both obey.

`workflow.py` checks one file: first its `declarations.py`, and then its body. The body has one
checker, built in layers. Each of these files has a class that extends the one before:

scope        the names that an expression reads
fields       fields, `is`, and the use of narrower types
places       whether a value suits the place where it is used
expressions  the type of each expression
steps        the output of each step
statements   control flow

The other files hold the types (`types.py`, `relations.py`), the rules of one feature each, and
the results: `facts.py` for the later phases, and `index.py` for editors.
"""

from ..identity_cache import IdentityCache
from ..source import IRCompileError, ParseError
from ..syntax import nodes as n
from ..syntax.remarks import Remarks
from .declarations import Report
from .facts import Facts
from .workflow import check_workflow

__all__ = ["Facts", "Report", "check", "facts_of"]

_reports: IdentityCache[Report] = IdentityCache()


def check(program: n.Program, remarks: Remarks | None = None) -> Report:
    """Checks a program once; its diagnostics hold the parser's, but none of imported files."""
    if report := _reports.get(program):
        return report
    imports = [check(node.program) for node in program.imports]
    return _reports.put(program, check_workflow(program, imports, remarks or Remarks()))


def facts_of(program: n.Program) -> Facts:
    """Raises `ParseError` or `IRCompileError` for a program with errors."""
    report = check(program)
    if errors := [found for found in report.diagnostics if found.is_error]:
        raise ParseError(errors) if program.source else IRCompileError(errors)
    return report.facts
