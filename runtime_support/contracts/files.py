"""`File`, the value of the language's type `file`, and the JSON that stands for one.

A file comes in as JSON with its bytes in base64. From then on its JSON is a `Reference`, which has
the hash in place of the bytes. Only a reference that this package made leads back to a file, so
neither a request nor a model can get at one by writing its hash.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property
from typing import Any, Self

from ..errors import InputError
from ..limits import MAX_FILE_BYTES

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
TEXT = "text/plain"
_UNKNOWN = "application/octet-stream"
_OFTEN_WRONG = (*IMAGES, PDF, _UNKNOWN, "image/jpg")
"""Media types that senders take from a file's name, which need not suit its bytes."""

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "media_type": {"type": "string"},
        "data": {"type": "string", "contentEncoding": "base64"},
    },
    "required": ["data"],
    "additionalProperties": False,
    "examples": [{"name": "dry-run.txt", "media_type": TEXT, "data": "ZHJ5LXJ1bg=="}],
}
_FORM = '{"name": ..., "media_type": ..., "data": base64}'


class File:
    """Bytes with a name and a media type. Without `media_type`, the bytes tell it."""

    name: str
    media_type: str
    size: int
    sha256: str
    _read: Callable[[str], bytes]

    def __init__(self, data: bytes, media_type: str | None = None, *, name: str = "file") -> None:
        import hashlib

        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"a File holds bytes, not {type(data).__name__}; for a path, use File.from_path"
            )
        self.data = data = bytes(data)
        # A tool may save the file under its name, so that keeps no folder.
        self.name = re.split(r"[/\\]", name)[-1].encode(errors="replace").decode() or "file"
        self.size = len(data)
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"the file {self.name!r} is over the limit of {mb(MAX_FILE_BYTES)}")
        self.sha256 = hashlib.sha256(data).hexdigest()
        self.media_type = self._media_type(media_type)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """Read a file now. Later changes to it do not reach the run."""
        with open(path, "rb") as file:
            return cls(file.read(MAX_FILE_BYTES + 1), media_type, name=os.path.basename(path))

    @cached_property
    def data(self) -> bytes:
        """The bytes. Those of a file in a store are read when they are first needed."""
        return self._read(self.sha256)

    @cached_property
    def base64(self) -> str:
        import binascii

        return binascii.b2a_base64(self.data, newline=False).decode("ascii")

    @cached_property
    def text(self) -> str | None:
        """The bytes as text, or None if they are not UTF-8 text."""
        try:
            return None if b"\0" in self.data else self.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            return None

    def reference(self) -> Reference:
        made = Reference(
            name=self.name, media_type=self.media_type, size=self.size, sha256=self.sha256
        )
        made.file = self
        return made

    def _media_type(self, stated: str | None) -> str:
        kind = (stated or _UNKNOWN).partition(";")[0].strip().lower()
        if not re.fullmatch(r"[\w.+-]{1,127}/[\w.+-]{1,127}", kind, re.ASCII):
            raise InputError(f"{kind[:80]!r} is not a media type, such as 'image/png'")
        if kind not in _OFTEN_WRONG or not self.data:
            return kind
        import puremagic

        try:
            found: str = puremagic.magic_string(self.data)[0].mime_type
        except (puremagic.PureError, IndexError):
            found = ""
        if found in (*IMAGES, PDF):
            return found
        if kind != _UNKNOWN:  # A phone's HEIC is often called a JPEG, and no provider takes it.
            return found if found.startswith("image/") and self.text is None else kind
        return TEXT if self.text is not None else found or _UNKNOWN

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the bytes, and needs no store."""
        return {**self.reference(), "data": self.data}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self.reference() == other.reference()

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"<File {self.name!r}: {self.media_type}, {self.size:,} bytes>"


class Reference(dict[str, Any]):
    """A file's `name`, `media_type`, `size` and `sha256`, as traces and stores show it."""

    file: File


_KEYS = {"name", "media_type", "size", "sha256"}


def mb(size: int) -> str:
    return f"{size / 2**20:.3g} MB"


def from_json(given: object) -> File:
    """The file that a value of the type `file` stands for. Raises `ValueError`."""
    if isinstance(given, File):
        return given
    if isinstance(given, Reference) and hasattr(given, "file"):
        return given.file
    if not (isinstance(given, dict) and "data" in given):
        raise ValueError(
            f"Expected a file, got `{type(given).__name__}`: in Python give "
            f"rt.File.from_path(path), and in JSON {_FORM}"
        )
    parts = {key: each for key, each in given.items() if each is not None or key == "data"}
    if parts.keys() - SCHEMA["properties"] or {*map(type, parts.values())} != {str}:
        raise ValueError(f"A file is {_FORM}, with a string for each and no other key")
    import binascii

    try:  # Tools such as `base64` break their lines.
        data = binascii.a2b_base64("".join(parts["data"].split()), strict_mode=True)
    except ValueError as error:
        raise ValueError(f"The `data` of a file is not base64 ({error})") from None
    try:
        return File(data, parts.get("media_type"), name=parts.get("name", ""))
    except InputError as error:
        raise ValueError(str(error)) from None


def files_in(value: object) -> Iterator[File]:
    """The files that some JSON refers to."""
    if isinstance(value, Reference):
        yield value.file
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from files_in(each)


def load_files(value: object) -> None:
    """Read the bytes of the files in some JSON now, so that they outlast their store."""
    for file in files_in(value):
        file.data  # noqa: B018


def with_files(value: Any) -> Any:
    """JSON with each file itself in place of its reference."""
    return _replaced(value, lambda found: found.file if isinstance(found, Reference) else found)


def linker(
    read: Callable[[str], bytes], known: Container[str] | None = None, files: Iterable[File] = ()
) -> Callable[[Any], Any]:
    """A function that gives stored JSON its references back.

    `read` gives the bytes of a hash. Equal references lead to one `File`, which is among `files`
    if it can be, so that each is read and encoded once.
    """
    made = {(each.sha256, each.name, each.media_type): each for each in files}

    def link(found: dict[str, Any]) -> object:
        if known is not None and found["sha256"] not in known:  # A record with the same fields.
            return found
        if (key := (found["sha256"], found["name"], found["media_type"])) not in made:
            made[key] = File.__new__(File)
            vars(made[key]).update(found, _read=read)
        linked = Reference(found)
        linked.file = made[key]
        return linked

    return lambda value: _replaced(value, link)


def _replaced(value: Any, replace: Callable[[dict[str, Any]], object]) -> Any:
    if isinstance(value, list):
        return [_replaced(each, replace) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == _KEYS and not any(isinstance(v, dict | list) for v in value.values()):
        return replace(value)
    return {key: _replaced(each, replace) for key, each in value.items()}
