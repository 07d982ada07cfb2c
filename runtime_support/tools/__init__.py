"""Tools: the forms that they come in, and the one bound tool that a run calls.

calls.py        what passes between a run and a tool
forms.py        what an application or a source file says about a tool
registry.py     finding a workflow's tools in what the application passed
bound.py        a tool ready to be called
signature.py    the parameters of a Python function
arguments.py    the validator, which turns JSON into the arguments of a call
hints.py        type hints as pydantic reads them, loaded only for a tool that needs it
booleans.py     refusing `true` for a number of an enum, which pydantic would take
results.py      what a tool returned, as JSON
builtin.py      `echo` and `calculator`
idempotency.py  the key by which a tool knows a repeated call
mcp.py          the tools of an MCP server, with its address, connection and schemas beside it
"""
