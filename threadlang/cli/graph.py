"""`threadlang graph`."""

from runtime_support.cli import write_result

from ..analysis.graph import mermaid
from .sources import FromIR, SourceFile, load_program


def graph(source: SourceFile, from_ir: FromIR = False) -> None:
    """Print a workflow as a Mermaid flowchart."""
    write_result(mermaid(load_program(source, from_ir)))
