"""Source text, places in it, what is wrong with it, and where it is read from."""

from .diagnostics import Diagnostic, DiagnosticError, IRCompileError, ParseError, quote
from .reader import FileReader, decode, source_of
from .spans import Source, Span, line_of

__all__ = [
    "Diagnostic",
    "DiagnosticError",
    "FileReader",
    "IRCompileError",
    "ParseError",
    "Source",
    "Span",
    "decode",
    "line_of",
    "quote",
    "source_of",
]
