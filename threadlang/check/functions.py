"""The built-in functions. The checker, the interpreter and the generator share this table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .types import Labels, ListOf, Scalar, Type


class Parameter(NamedTuple):
    name: str
    accepts: Callable[[Type], bool]
    wanted: str
    """What it accepts, in words."""
    hint: str
    null_is_empty: bool = False
    """Whether it also accepts a null, for which the function gets `()`."""


class Function(NamedTuple):
    parameters: Sequence[Parameter]
    returns: Callable[..., Type]
    """The type of the result, given those of the arguments."""
    evaluate: Callable[..., Any]
    """What the interpreter calls."""
    python: str
    """The name by which a generated module calls the same thing."""


_SIZED = Parameter(
    "value",
    lambda type_: type_ is Scalar.STRING or isinstance(type_, ListOf | Labels),
    "a string or a list",
    '`"" + value` is any value as text',
    null_is_empty=True,
)

FUNCTIONS = {
    "len": Function([_SIZED], lambda _: Scalar.INT, len, "len"),
}
