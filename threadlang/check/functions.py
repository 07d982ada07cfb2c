"""The built-in functions. The checker, the interpreter and the generator share this table."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import runtime_support as rt

from .relations import NUMBERS, is_void, list_of, non_null, nullable
from .types import Labels, ListOf, Scalar, Type


class Parameter(NamedTuple):
    name: str
    accepts: Callable[[Type], bool]
    wanted: str
    """What it accepts, in words."""
    hint: str
    null_is_empty: bool = False
    """Whether it also accepts a null."""


class Function(NamedTuple):
    parameters: Sequence[Parameter]
    returns: Callable[..., Type]
    """The type of the result, given those of the arguments."""
    python: str
    """What both engines call: a built-in of Python's, which gets `()` for a null, or `rt.name`."""
    may_fail: bool = False
    """Whether its result can pass a limit."""
    makes_text: bool = False
    """Whether it shows its arguments as text."""
    searches: bool = False
    """Whether its second argument is looked for in its first."""

    @property
    def is_pythons(self) -> bool:
        return not self.python.startswith("rt.")

    @property
    def evaluate(self) -> Any:
        return getattr(builtins if self.is_pythons else rt, self.python.removeprefix("rt."))


def _is_text(type_: Type) -> bool:
    return type_ is Scalar.STRING or isinstance(type_, Labels)


def _item(type_: Type) -> Type:
    """The type of a list's items. Anything else here is void."""
    inner = non_null(type_)
    return inner.item if isinstance(inner, ListOf) else inner


def _list(wanted: str, hint: str, fits: Callable[[Type], bool] = lambda _: True) -> Parameter:
    def accepts(type_: Type) -> bool:
        if not isinstance(type_, ListOf):
            return False
        return is_void(item := non_null(type_.item)) or fits(item)

    return Parameter("list", accepts, wanted, hint, null_is_empty=True)


def _sum_type(numbers: Type) -> Type:
    return Scalar.FLOAT if non_null(_item(numbers)) is Scalar.FLOAT else Scalar.INT


_AS_TEXT = '`"" + value` is any value as text'
_SIZED = Parameter(
    "value",
    lambda type_: _is_text(type_) or isinstance(type_, ListOf),
    "a string or a list",
    _AS_TEXT,
    null_is_empty=True,
)
_LIST = _list("a list first", "pass a list, such as `[a, b]` or an input of type `[string]`")
_LISTS = _list("a list of lists", "write `flatten([a, b])`", lambda item: isinstance(item, ListOf))
_NUMBERS = _list("a list of numbers", "write `sum([a, b])`", lambda item: item in NUMBERS)
_SEPARATOR = Parameter("separator", _is_text, "a string to put between the items", _AS_TEXT)
_PART = Parameter("part", lambda _: True, "any value", "")
_COUNT = Parameter(
    "count", lambda type_: type_ is Scalar.INT, "an `int` for the count", "write `take(list, 3)`"
)

FUNCTIONS = {
    "len": Function([_SIZED], lambda _: Scalar.INT, "len"),
    "join": Function(
        [_LIST, _SEPARATOR],
        lambda *_: Scalar.STRING,
        "rt.join_items",
        may_fail=True,
        makes_text=True,
    ),
    "contains": Function([_SIZED, _PART], lambda *_: Scalar.BOOL, "rt.contains", searches=True),
    "first": Function([_LIST], lambda items: nullable(_item(items)), "rt.first"),
    "last": Function([_LIST], lambda items: nullable(_item(items)), "rt.last"),
    "take": Function([_LIST, _COUNT], lambda items, _: list_of(_item(items)), "rt.take"),
    "flatten": Function(
        [_LISTS], lambda lists: list_of(_item(_item(lists))), "rt.flatten", may_fail=True
    ),
    "sum": Function([_NUMBERS], _sum_type, "rt.total", may_fail=True),
}
