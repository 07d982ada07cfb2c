"""Finding files, replacing them so that a failure leaves the old ones whole, and comparing them."""

import difflib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def files_under(root: Path, suffix: str, *, skip_unreadable: bool = False) -> Iterator[Path]:
    for folder, names in folders_under(root, skip_unreadable=skip_unreadable):
        for name in sorted(names):
            if name.lower().endswith(suffix) and not name.startswith("."):
                yield folder / name


def folders_under(root: Path, *, skip_unreadable: bool = False) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that may hold sources, from `root` down, with the names of its files."""

    def fail(error: OSError) -> None:
        if not skip_unreadable:
            raise error

    for folder, folders, names in os.walk(root, onerror=fail):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield Path(folder), names


def _is_foreign(folder: Path) -> bool:
    """Whether a folder is hidden or holds installed packages."""
    hidden = folder.name.startswith(".") or folder.name == "node_modules"
    return hidden or os.path.exists(folder / "pyvenv.cfg")


def write_files(contents: Mapping[Path, bytes]) -> None:
    with replacing() as open_file:
        for path, data in contents.items():
            with open_file(path) as file:
                file.write(data)


@contextmanager
def replacing() -> Iterator[Callable[[Path], AbstractContextManager[BinaryIO]]]:
    """Gives a way to open files. Each is written beside its place, and all move in at the end.

    A file that is replaced keeps its permissions, and a symbolic link stays one. A pipe or a
    device is written directly.
    """
    staged: dict[Path, tuple[Path, Path]] = {}

    @contextmanager
    def open_file(path: Path) -> Iterator[BinaryIO]:
        with _naming(path):
            if os.path.exists(path) and not os.path.isfile(path):
                with path.open("wb") as file:
                    yield file
                return
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".threadlang-{os.urandom(6).hex()}.tmp")
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = draft, target
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())

    try:
        yield open_file
        for path, (draft, target) in staged.items():
            with _naming(path):
                draft.replace(target)
    except BaseException:
        for draft, _ in staged.values():
            with suppress(OSError):
                draft.unlink()
        raise


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write the file: {error.strerror}", path) from error


def difference(found: str, expected: str, path: Path, what: str = "expected") -> str:
    """A unified diff."""
    lines = found.split("\n"), expected.split("\n")
    return "\n".join(difflib.unified_diff(*lines, str(path), f"{path} ({what})", lineterm=""))
