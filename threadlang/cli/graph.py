"""`threadlang graph`."""

from ..analysis.graph import mermaid
from ..terminal import write_result
from .sources import FromIR, SourceFile, load_program


def graph(source: SourceFile, from_ir: FromIR = False) -> None:
    """Print a workflow as a Mermaid flowchart."""
    write_result(mermaid(load_program(source, from_ir)))
