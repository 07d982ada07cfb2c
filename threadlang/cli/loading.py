"""Importing the Python that a flag or an argument names."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from runtime_support import AnyWorkflow, Workflow, describe_error

from .commands import UsageError


def load_tools(reference: str | None) -> object:
    """An attribute that is a class or a function is called, and gives the tools."""
    if reference is None:
        return None
    found = load_python("--tools", reference)
    with _blaming(f"--tools {reference}"):
        return found() if inspect.isclass(found) or inspect.isfunction(found) else found


def load_python(flag: str, reference: str) -> Any:
    """A module by dotted name or path or, after a colon, one of its attributes."""
    where, attribute = _split(reference)
    with _blaming(f"{flag} {reference}"):
        if _is_path(where):
            module = _import_file(Path(where))
        else:
            _search_first(Path.cwd())
            module = importlib.import_module(where)
        return getattr(module, attribute) if attribute else module


def locate_tools(reference: str) -> str:
    """`FILE` or `FILE:NAME` for tools that are loaded, however the reference spelt them."""
    where, attribute = _split(reference)
    if not _is_path(where):
        where = getattr(sys.modules[where], "__file__", None) or where
    return where.removesuffix(f"{os.sep}__init__.py") + (attribute and f":{attribute}")


def _split(reference: str) -> tuple[str, str]:
    where, _, attribute = reference.rpartition(":")
    return (where, attribute) if where and attribute.isidentifier() else (reference, "")


def _is_path(where: str) -> bool:
    return where.endswith(".py") or "/" in where or os.sep in where


def load_workflow(path: Path) -> AnyWorkflow:
    """The workflow of a generated module."""
    if path.suffix == ".thread":
        raise UsageError(f"{path} is a source: give the module that `threadlang compile` makes")
    with _blaming(str(path)):
        found = getattr(_import_file(path), "WORKFLOW", None)
    if not isinstance(found, Workflow):
        raise UsageError(f"{path} is not a module that `threadlang compile` generated")
    return found


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    """Keep what the user's code prints out of the result, and say where it raises."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        import traceback

        problem = str(error) if isinstance(error, UsageError) else describe_error(error)
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename not in (__file__, importlib.__file__) and frame.filename[0] != "<"
        ]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise UsageError(f"cannot load {subject}: {problem}{place}") from error


def _import_file(path: Path) -> ModuleType:
    """Import a file so that its own imports work: in its package, or beside its neighbours."""
    path = Path(os.path.abspath(path / "__init__.py" if path.is_dir() else path))
    if not path.is_file():
        raise UsageError("there is no such file")
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    _search_first(root)
    name = ".".join(parts)
    if root != path.parent and all(part.isidentifier() for part in parts):
        module = importlib.import_module(name)
        if module.__file__ and path.samefile(module.__file__):
            return module
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"{name}@{path.parent}".replace(".", "_")
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise UsageError("it is not a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_first(folder: Path) -> None:
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
