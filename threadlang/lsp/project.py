"""The files that an editor has open, the folders around them, and an analysis of each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pygls.uris import from_fs_path, to_fs_path

from ..check import Report, check
from ..files import files_under
from ..frontend import Analysis, analyze
from ..source import FileReader, ParseError, Source
from ..syntax import nodes as n
from .text import Text, Units


class Refusal(Exception):
    """A request cannot be met. The message tells the user why."""


@dataclass(frozen=True)
class Document:
    text: Text
    path: str | None
    """None for one that was never saved."""
    analysis: Analysis

    @property
    def file(self) -> n.Program:
        """As much of it as was understood."""
        return self.analysis.files[-1]

    @property
    def report(self) -> Report:
        return check(self.file)

    def is_own(self, source: Source | None) -> bool:
        """Whether a diagnostic or a name is in this file, and not in one that it imports."""
        return source is None or source.path == self.path


class Project:
    def __init__(self, units: Units, folders: Sequence[Path] = ()) -> None:
        self.units = units
        self.folders = folders
        self.open: dict[str, str] = {}
        """The text of each open document, by its URI."""
        self.reader = FileReader()
        self._documents: dict[str, Document] = {}

    def reader_with(self, changed: Mapping[str, str]) -> FileReader:
        """`changed` has other texts for some URIs."""
        texts = {**self.open, **changed}
        return FileReader({path: text for uri, text in texts.items() if (path := to_fs_path(uri))})

    def close(self, uri: str) -> None:
        self.open.pop(uri, None)
        self._documents.pop(uri, None)
        self.reader = self.reader_with({})

    def change(self, uri: str, text: str) -> None:
        self._documents.pop(uri, None)
        self.open[uri] = text
        self.reader = self.reader_with({})

    def document(self, uri: str) -> Document:
        """An open document is analyzed again only when it or what it imports has changed."""
        reader, known = self.reader, self._documents.get(uri)
        if known and _is_current(known, reader):
            return known
        path = to_fs_path(uri)
        written = self.open[uri] if uri in self.open else path and _read(reader, path) or ""
        document = Document(Text(uri, written, self.units), path, analyze(written, path, reader))
        if uri in self.open:
            self._documents[uri] = document
        return document

    def uri_of(self, path: str) -> str:
        """The editor's own spelling, if it has the file open."""
        real = os.path.realpath(path)
        for uri in self.open:
            if (own := to_fs_path(uri)) and os.path.realpath(own) == real:
                return uri
        plain = os.path.abspath(path)
        return from_fs_path(plain if os.path.realpath(plain) == real else real) or path

    def texts(self, document: Document) -> dict[str | None, Text]:
        """The text of a document and of all that it imports, by the path of each one's `Source`."""
        texts = {document.path: document.text}
        for file in document.analysis.files[:-1]:
            if file.source and file.source.path:
                uri = self.uri_of(file.source.path)
                texts[file.source.path] = Text(
                    uri, self.open.get(uri, file.source.text), self.units
                )
        return texts

    def files(self, near: Document, suffix: str) -> Iterator[Path]:
        """Those in the project's folders, and beside a document that is outside them."""
        folders = [*self.folders]
        if near.path and not any(map(Path(near.path).is_relative_to, folders)):
            folders.append(Path(near.path).parent)
        for folder in folders:
            yield from filter(os.path.isfile, files_under(folder, suffix, skip_unreadable=True))

    def importers(self, near: Document) -> Iterator[Document]:
        """Every other source, open or saved, that imports anything."""
        saved = (self.uri_of(str(path)) for path in self.files(near, ".thread"))
        for uri in dict.fromkeys([*self.open, *saved]):
            path = to_fs_path(uri)
            if uri != near.text.uri and path and "import" in (_read(self.reader, path) or ""):
                yield self.document(uri)


def _read(reader: FileReader, path: str) -> str | None:
    try:
        return reader.source(path).text
    except ParseError:
        return None


def _is_current(document: Document, reader: FileReader) -> bool:
    if any(check(file).remarks.lacks_imports for file in document.analysis.files):
        return False
    imported = (file.source for file in document.analysis.files[:-1])
    return all(each and each.path and _read(reader, each.path) == each.text for each in imported)
