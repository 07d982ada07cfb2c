"""Where the modules of a compilation go, and how they import one another.

Each workflow gets one module, however many others import it. Without an output folder, that is
beside its source. An output folder mirrors the folders of the sources.
"""

import os
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..syntax.nodes import Program
from ..workflow_ir import fingerprint_of
from .files import Location, is_module_name, is_module_of, module_name, package_name


class Target(NamedTuple):
    program: Program
    path: Path
    """The file of its module."""


def identity(program: Program) -> str:
    """A source is known by its file, and Workflow IR, which holds its imports, by what it says."""
    source = program.source
    if source and source.text and source.path:
        return os.path.realpath(source.path)
    return fingerprint_of(program)


def place_imports(targets: Sequence[Target], output: Path | None) -> list[Target]:
    """The targets, and then each workflow that they import and that is not among them."""
    placed, known = [*targets], {identity(each.program) for each in targets}
    for importer in placed:
        for each in importer.program.imports:
            if identity(each.program) not in known:
                known.add(identity(each.program))
                placed.append(Target(each.program, _place(each.program, importer, output)))
    return placed


def _place(program: Program, importer: Target, output: Path | None) -> Path:
    name = f"{module_name(program)}.py"
    if program.source is None or importer.program.source is None:
        return importer.path.with_name(name)
    folder = _folder_of(program.source.path)
    if output is None:
        return shortened(folder / name)
    # An earlier command may have compiled more of the sources, into a folder above `output`.
    way = Path(os.path.relpath(folder, _folder_of(importer.program.source.path)))
    mirrored = (importer.path.parent / mirror(way)).resolve()
    if mirrored != folder and is_module_of(mirrored / name, program):
        return shortened(mirrored / name)
    return output / name


def mirror(folder: Path) -> Path:
    """A relative path of sources, with names that Python can import."""
    return Path(*(part if part == ".." else package_name(part) for part in folder.parts))


def new_packages(links: Iterable[tuple[Path, Path]]) -> set[Path]:
    """The folders that lack the `__init__.py` for an import between each pair of folders."""
    wanted: set[Path] = set()
    for one, other in {(one.resolve(), other.resolve()) for one, other in links}:
        if one != other:
            top = Path(os.path.commonpath([one, other]))
            ways = (one, *one.parents, other, *other.parents)
            wanted |= {folder for folder in ways if folder.is_relative_to(top)}
    return {each for each in wanted if _may_be_package(each) and not _has_init(each)}


def location(module: Path, importer: Path, packages: set[Path]) -> Location:
    """How `importer` reaches `module`, once the folders in `packages` are packages too."""
    here, there = importer.parent.resolve(), module.parent.resolve()
    way = Path(os.path.relpath(there, here))
    own, other = _packages_around(here, packages), _packages_around(there, packages)
    if own and other and own[-1] == other[-1]:
        up = way.parts.count("..")
        package = "." * (up + 1) + ".".join(way.parts[up:])
    else:
        package = ".".join(folder.name for folder in reversed(other))
    return Location(package, way / module.name)


def _packages_around(folder: Path, packages: set[Path]) -> list[Path]:
    """The folders, innermost first, by which mypy names a module in `folder`."""
    named = [*takewhile(lambda each: is_module_name(each.name), (folder, *folder.parents))]
    while named and not (named[-1] in packages or _has_init(named[-1])):
        named.pop()
    return named


def _may_be_package(folder: Path) -> bool:
    """Imports start at the root of a project, so to make that a package would break them."""
    is_root = Path.cwd().is_relative_to(folder) or folder.name == "src"
    is_root = is_root or any((folder / name).exists() for name in ("pyproject.toml", ".git"))
    return is_module_name(folder.name) and not is_root


def _has_init(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _folder_of(source: str | None) -> Path:
    return Path(source or "").parent.resolve()


def shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
