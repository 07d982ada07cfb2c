"""Bytes and strings to a `Source` that is within the limit and is real Unicode text."""

import codecs

from runtime_support.limits import MAX_SOURCE_BYTES

from ..diagnostics import Diagnostic, DiagnosticError, ParseError
from .source import Source, Span

_SAVE_AS_UTF8 = "save the file as UTF-8"


def source_of(text: str, path: str | None) -> Source:
    if not isinstance(text, str):
        raise TypeError(f"source must be a str, not {type(text).__name__}")
    source = Source(text.removeprefix("\ufeff"), path)
    try:
        if len(source.text) > MAX_SOURCE_BYTES or len(source.text.encode()) > MAX_SOURCE_BYTES:
            raise ParseError([too_large(path)])
    except UnicodeEncodeError as error:
        message, span = "a lone surrogate is not text", Span(error.start, error.start + 1)
        raise ParseError([Diagnostic("error", message, source, span, "remove it")]) from None
    return source


def too_large(path: str | None) -> Diagnostic:
    message = f"the source is larger than the limit of {MAX_SOURCE_BYTES // 1024} KiB"
    hint = "pass long text as an input, or split the workflow and `import` the parts"
    return Diagnostic("error", message, Source("", path), hint=hint)


def decode(data: bytes, path: str | None, refusal: type[DiagnosticError]) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
        message = "the file is UTF-16 or UTF-32, not UTF-8"
        raise refusal([Diagnostic("error", message, Source("", path), Span(), _SAVE_AS_UTF8)])
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        offset = len(data[: error.start].decode())
        source, span = Source(data.decode(errors="replace"), path), Span(offset, offset + 1)
        message = f"the byte 0x{data[error.start]:02X} is not valid UTF-8"
        raise refusal([Diagnostic("error", message, source, span, _SAVE_AS_UTF8)]) from None
