"""Describing a declared tool as the runtime object that checks its calls."""

import runtime_support as rt

from ..naming import keyword_names, method_names
from .nodes import Construct, Program


def declared_tools(program: Program) -> dict[str, Construct]:
    methods = method_names(program.tools)
    found = {}
    for name, tool in program.tools.items():
        settings = {
            "returns": tool.returns,
            "doc": tool.doc,
            "writes": tool.writes,
            "idempotent": tool.idempotent,
            "method": methods[name] != name and methods[name],
            "keywords": {old: new for old, new in keyword_names(tool).items() if old != new},
        }
        found[name] = Construct(
            rt.DeclaredTool,
            (name, {parameter.name: parameter.type for parameter in tool.parameters}),
            {key: value for key, value in settings.items() if value},
        )
    return found
