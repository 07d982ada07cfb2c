"""The execution IR: the one place where a workflow's control flow lives.

It is derived from a checked program by `lower`. The code generator and the interpreter both start
from it. Every node and value can be imported from here.
"""

from .dump import dump as dump
from .invoker import Interp as Interp
from .invoker import Invoker as Invoker
from .lower import lower as lower
from .nodes import *  # noqa: F403
from .nodes import InvokeModel
from .values import *  # noqa: F403
from .values import Call, Value

InvokeAgent = InvokeModel
"""The name that goes with `Invoker.invoke_agent`."""


def Leaf(value: Value) -> Value:
    """A value as a condition, which any value can be."""
    return value


def Len(value: Value) -> Call:
    return Call("len", [value])
