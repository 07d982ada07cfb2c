"""What the templates lay out. Every string in a view is finished Python."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(slots=True)
class Line:
    """An expression or an assignment. `target` is cleared if nothing turns out to read it."""

    kind: ClassVar[str] = "line"
    code: str
    target: str = ""
    annotation: str = ""


@dataclass(slots=True)
class Suite:
    """A `for`, `while` or `with`, or one clause of an `if`, `match` or `try`."""

    kind: ClassVar[str] = "suite"
    heading: str
    body: list[Statement]


@dataclass(slots=True)
class Match:
    kind: ClassVar[str] = "match"
    subject: Line
    cases: list[Suite]


Statement = Line | Suite | Match


@dataclass(slots=True)
class Function:
    name: str
    parameters: list[str]
    returns: str
    body: list[Statement]
    doc: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Record:
    kind: ClassVar[str] = "record"
    name: str
    doc: list[str]
    fields: list[str]


@dataclass(slots=True)
class TypedDict:
    name: str
    items: list[tuple[str, str]]
    as_class: bool
    """False if a key is not a name that a class body can hold. Then keys are literals."""


@dataclass(slots=True)
class Sibling:
    """The module of an imported workflow."""

    package: str
    module: str
    alias: str
    path: str
    """Empty for a module in the same folder."""


@dataclass(slots=True)
class Module:
    header: str
    source: str
    source_literal: str
    name: str
    has_thread: bool
    protocol: int
    imports: list[tuple[str, list[str]]]
    siblings: list[Sibling]
    fingerprint: str
    digest: str
    constants: list[Line]
    aliases: list[Line]
    types: list[Record | Line]
    typed_dicts: list[TypedDict]
    tool_methods: list[Function]
    models: list[Line]
    tools: list[Line]
    steps: list[Line]
    functions: list[Function]
    output: str
    workflow_arguments: list[str]
    client_parameter: str
    tools_parameter: str
