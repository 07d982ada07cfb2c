"""Files, bytes and strings to a `Source` that is within the limit and is real Unicode text."""

import codecs
import os
from collections.abc import Mapping

from runtime_support.limits import MAX_SOURCE_BYTES

from .diagnostics import Diagnostic, DiagnosticError, ParseError
from .spans import Source, Span

_SAVE_AS_UTF8 = "save the file as UTF-8"


class FileReader:
    """The front end's only way to files. An editor gives it the text of `unsaved` ones, by path."""

    def __init__(self, unsaved: Mapping[str, str] | None = None) -> None:
        self._unsaved = {self.real_path(path): text for path, text in (unsaved or {}).items()}

    def real_path(self, path: str) -> str:
        """The same for every path that leads to one file."""
        return path if "\0" in path else os.path.realpath(path)

    def exists(self, path: str) -> bool:
        return self.real_path(path) in self._unsaved or os.path.isfile(path)

    def source(self, path: str) -> Source:
        """Line endings stay as they are. A `ParseError` says what is wrong with the file."""
        if (text := self._unsaved.get(self.real_path(path))) is None:
            data = self.read(path, MAX_SOURCE_BYTES).removeprefix(codecs.BOM_UTF8)
            if len(data) > MAX_SOURCE_BYTES:
                raise ParseError([_too_large(path)])
            text = decode(data, path, ParseError)
        return source_of(text, path)

    def read(self, path: str, limit: int) -> bytes:
        """Enough of a saved file to tell whether it passes `limit`."""
        try:
            with open(path, "rb") as file:
                return file.read(limit + len(codecs.BOM_UTF8) + 1)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            cause = "it is a directory" if os.path.isdir(path) else cause
            message, hint = f"cannot read the file: {cause}", "check the path and its permissions"
            raise ParseError([Diagnostic("error", message, Source("", path), hint=hint)]) from None


def source_of(text: str, path: str | None) -> Source:
    if not isinstance(text, str):
        raise TypeError(f"source must be a str, not {type(text).__name__}")
    source = Source(text.removeprefix("\ufeff"), path)
    try:
        if len(source.text) > MAX_SOURCE_BYTES or len(source.text.encode()) > MAX_SOURCE_BYTES:
            raise ParseError([_too_large(path)])
    except UnicodeEncodeError as error:
        message, span = "a lone surrogate is not text", Span(error.start, error.start + 1)
        raise ParseError([Diagnostic("error", message, source, span, "remove it")]) from None
    return source


def _too_large(path: str | None) -> Diagnostic:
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
