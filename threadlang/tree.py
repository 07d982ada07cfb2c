"""The base class of nodes, in the Program tree and the execution IR, and of the checker's types."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """Each subclass is a frozen dataclass, so what is remembered about a node stays true.

    `dataclass` compiles each method of each class at import, which is slow. So nodes share one
    comparison, hash and `repr`.
    """

    _compared: ClassVar[Callable[[Any], object]]

    def __init_subclass__(cls: Any) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would make one up, slowly.
        dataclass(frozen=True, eq=False, repr=False)(cls)
        names = [each.name for each in fields(cls) if each.compare]
        cls._compared = attrgetter("__class__", *names)

    def __eq__(self, other: object) -> bool:
        key = type(self)._compared
        return self is other or (type(self) is type(other) and key(self) == key(other))

    def __hash__(self) -> int:
        return hash(type(self)._compared(self))

    def __repr__(self: Any) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
        return f"{type(self).__name__}({', '.join(shown)})"
