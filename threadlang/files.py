"""Replacing files so that a failure leaves the old ones whole, and showing what would change."""

import difflib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then move them all in.

    A file that is replaced keeps its permissions, and a symbolic link stays one.
    """
    staged: dict[Path, tuple[Path, Path]] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".threadlang-{os.urandom(6).hex()}.tmp")
            with _naming(path):
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = draft, target
                with draft.open("xb") as file:
                    with suppress(FileNotFoundError):
                        shutil.copymode(target, draft)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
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


def difference(found: str, expected: str, path: Path) -> str:
    """A unified diff."""
    lines = found.split("\n"), expected.split("\n")
    return "\n".join(difflib.unified_diff(*lines, str(path), f"{path} (expected)", lineterm=""))
