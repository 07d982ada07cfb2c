"""How a generated module finds the module of a workflow in another folder.

A relative import works only inside a package that holds both. A module may also run as a script,
or be imported from a folder on `sys.path`. Either way, the other module gets the name that the
application would import it by, so that there is one of it, and one class for each of its records.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path, PurePosixPath
from types import ModuleType

_UNNAMED = "threadlang_folder_"


def import_workflow(path: str, importer: str, package: str | None) -> ModuleType:
    """The module at `path`, which is relative to the file `importer`, of `package`."""
    parts = PurePosixPath(path).with_suffix("").parts
    up = parts.count("..")
    in_package = package and not package.startswith(_UNNAMED) and package.count(".") >= up
    if in_package and not any("." in part for part in parts[up:]):
        return import_module("." * (up + 1) + ".".join(parts[up:]), package)
    file = Path(os.path.normpath(Path(importer).parent.resolve() / path))
    if not file.is_file():
        raise ImportError(f"{importer} needs {file}: run `threadlang compile` again")
    return import_module(_name_on_path(file) or f"{_package_for(file.parent)}.{file.stem}")


def _name_on_path(file: Path) -> str | None:
    searched = {Path(entry).resolve() for entry in sys.path}
    for root in file.parents:
        parts = file.relative_to(root).with_suffix("").parts
        if root in searched and not any("." in part for part in parts):
            # Something else may have the name: a folder called `email`, say.
            spec = find_spec(parts[0])
            places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
            if any(Path(place).resolve() in (file, root / parts[0]) for place in places):
                return ".".join(parts)
    return None


def _package_for(folder: Path) -> str:
    """A package that stands for a folder which no import statement can reach."""
    name = _UNNAMED + os.fsencode(folder).hex()
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, module_from_spec(spec))
    return name
