"""Doing a job again whenever a source, or a file that one imports, changes."""

import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import watchfiles

from ..files import folders_under
from ..frontend import analyze_file
from ..source import FileReader
from ..terminal import note
from .commands import Terminated, UsageError, report
from .sources import find_sources, suffix_of


class _Watched(NamedTuple):
    files: set[Path]
    """The sources and their imports, with those that do not exist yet."""
    folders: set[Path]
    """Each is watched without its subfolders, so that installed packages cost nothing."""


class _NotingReader(FileReader):
    """Remembers each import that is looked for."""

    def __init__(self) -> None:
        super().__init__()
        self.wanted: list[str] = []

    def exists(self, path: str) -> bool:
        self.wanted.append(path)
        return super().exists(path)


def repeat_on_change(sources: Sequence[str], from_ir: bool, job: Callable[[], object]) -> NoReturn:
    """Only a signal ends it. What goes wrong in the job is reported, for the next save to mend."""
    terminated = threading.Event()  # watchfiles would turn the usual exception into a Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    watched = _survey(sources, from_ir)
    while not terminated.is_set():
        with closing(_changes(watched, suffix_of(from_ir), terminated)) as changes:
            next(changes, None)  # Watching has begun, so no save during the job is missed.
            before, watched = watched, _survey(sources, from_ir)
            if watched != before:
                continue
            try:
                with suppress(SystemExit):  # The errors of the sources have been shown.
                    job()
            except (UsageError, OSError) as error:
                report(error)
            note("watching for changes; Ctrl-C stops")
            any(changes)
    raise Terminated


def _changes(watched: _Watched, suffix: str, stop: threading.Event) -> Generator[bool, None, None]:
    """Whether anything that matters has changed, several times a second."""
    known = watched.files | {each for file in watched.files for each in file.parents}

    def matters(_: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if path in known or path in watched.folders:
            return True
        is_source = name.lower().endswith(suffix)
        return not path.name.startswith((".", "__pycache__")) and (is_source or path.is_dir())

    try:
        for changes in watchfiles.watch(
            *watched.folders,
            watch_filter=matters,
            recursive=False,
            stop_event=stop,
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield bool(changes)
    except FileNotFoundError:  # A folder has gone since the survey.
        return


def _survey(sources: Sequence[str], from_ir: bool) -> _Watched:
    reader, folders = _NotingReader(), set[Path]()
    with suppress(OSError):  # The job meets the same error, and reports it.
        for source in filter(os.path.isdir, sources):
            folders.update(folder.resolve() for folder, _ in folders_under(Path(source)))
        for path, _ in find_sources(sources, from_ir, may_be_empty=True):
            reader.wanted.append(str(path))
            analyze_file(path, from_ir, reader)
    # A symbolic link may be replaced, and so may the file that it leads to.
    names = [name for name in (*sources, *reader.wanted) if "\0" not in name]
    files = {Path(form(name)) for name in names for form in (os.path.abspath, os.path.realpath)}
    for file in files - folders:
        folders.add(next(filter(os.path.isdir, file.parents)))
    return _Watched(files, folders)
