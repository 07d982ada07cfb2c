"""The execution IR: the one place where a workflow's control flow lives.

It is derived from a checked program by `lower`. The code generator and the interpreter, `Interp`,
both start from it.
"""

from .dump import digest, dump
from .interp import Interp, Invoker
from .lower import lower
from .nodes import (
    Approve,
    Branch,
    Case,
    EmitModel,
    EmitText,
    Fork,
    ForkBranch,
    InvokeAgent,
    InvokeTool,
    InvokeWorkflow,
    Let,
    Loop,
    Match,
    Node,
    Overlap,
    Program,
    Return,
    While,
    Yield,
)
from .values import BinOp, Call, Field, IfRan, Join, Leaf, ListOf, Lit, Not, RecordOf, Ref, Value

__all__ = [
    "Approve",
    "BinOp",
    "Branch",
    "Call",
    "Case",
    "EmitModel",
    "EmitText",
    "Field",
    "Fork",
    "ForkBranch",
    "IfRan",
    "Interp",
    "InvokeAgent",
    "InvokeTool",
    "InvokeWorkflow",
    "Invoker",
    "Join",
    "Leaf",
    "Let",
    "ListOf",
    "Lit",
    "Loop",
    "Match",
    "Node",
    "Not",
    "Overlap",
    "Program",
    "RecordOf",
    "Ref",
    "Return",
    "Value",
    "While",
    "Yield",
    "digest",
    "dump",
    "lower",
]
