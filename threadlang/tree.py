"""Frozen nodes, for the Program tree and the execution IR.

`dataclass` compiles each method of each class at import, which was a third of every command's
start-up. So nodes share one comparison, hash and `repr`.
"""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _compared(node: Any) -> tuple[object, ...]:
    return tuple(getattr(node, each.name) for each in fields(node) if each.compare)


def _repr(node: Any) -> str:
    shown = (f"{each.name}={getattr(node, each.name)!r}" for each in fields(node) if each.repr)
    return f"{type(node).__name__}({', '.join(shown)})"


_SHARED = {
    "__eq__": lambda node, other: type(node) is type(other) and _compared(node) == _compared(other),
    "__hash__": lambda node: hash(_compared(node)),
    "__repr__": _repr,
}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    # Without a docstring, `dataclass` would make one up, slowly.
    for name, value in {**_SHARED, "__doc__": cls.__doc__ or cls.__name__}.items():
        setattr(cls, name, value)
    return dataclass(frozen=True, eq=False, repr=False)(cls)
