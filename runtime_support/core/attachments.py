"""Which files a model can be sent."""

from collections.abc import Sequence
from typing import NamedTuple

from ..contracts.files import IMAGES, PDF, File, mb
from ..limits import MAX_FILE_BYTES

_ALSO_TEXT = ("application/json", "application/xml", "application/yaml")


class FileLimits(NamedTuple):
    """What a provider takes. Every one takes text. Sizes are of the bytes before base64."""

    media_types: Sequence[str] = (*IMAGES, PDF)
    image_bytes: int = MAX_FILE_BYTES
    total_bytes: int = MAX_FILE_BYTES
    """Of all the files of one call."""

    def problem(self, files: Sequence[File]) -> str | None:
        """Why these files cannot go in one call, if they cannot."""
        for file in files:
            if problem := self._problem(file):
                return f"the file {file.name!r} {problem}"
        if (total := sum(file.size for file in files)) > self.total_bytes:
            what = f"the {len(files)} files have" if files[1:] else f"{files[0].name!r} has"
            return f"{what} {mb(total)}, over the limit of {mb(self.total_bytes)} for one call"
        return None

    def _problem(self, file: File) -> str | None:
        if not file.size:
            return "is empty"
        if is_text(file):
            return "is not UTF-8 text; save it as UTF-8" if file.text is None else None
        if file.media_type not in self.media_types:
            kinds = [kind.partition("/")[2].upper() for kind in self.media_types]
            taken = f"{', '.join(kinds)} and UTF-8 text" if kinds else "only UTF-8 text"
            return f"is {file.media_type}, and this model can be sent {taken}"
        if file.media_type in IMAGES and file.size > self.image_bytes:
            return f"has {mb(file.size)}, over the limit of {mb(self.image_bytes)} for an image"
        return None


def file_problem(limits: FileLimits | None, files: Sequence[File]) -> str | None:
    """Why a client with these `file_limits` cannot be sent the files, if it cannot."""
    if limits is not None:
        return limits.problem(files)
    return (
        "its client cannot be sent files. Use one of ThreadLang's, or subclass ModelClient, "
        "set `file_limits = rt.FileLimits()` and send `request.files` in respond(request)"
    )


def is_text(file: File) -> bool:
    return file.media_type.startswith("text/") or file.media_type in _ALSO_TEXT


def flattened(given: Sequence[File | Sequence[File | None] | None]) -> list[File]:
    """The files of a step's `attach` items, in order."""
    lists = ([each] if isinstance(each, File) else each or () for each in given)
    return [file for files in lists for file in files if file is not None]
