"""What the checker knows about a program, for the phases after it."""

from __future__ import annotations

from collections.abc import Mapping, Set

from runtime_support import Bounds

from ..syntax import nodes as n
from ..tree import Frozen
from .types import Field, Labels, Record, Type, Union


class ToolSignature(Frozen):
    name: str
    parameters: tuple[Field, ...]
    returns: Type
    writes: bool
    idempotent: bool
    doc: str


class DeclaredModel(Frozen):
    name: str
    workflow: str
    """The file that declares it."""
    id: str
    provider: str | None
    settings: tuple[tuple[str, int | float | str], ...]
    fallback: DeclaredModel | str | None

    def in_turn(self) -> list[DeclaredModel | str]:
        """This model, its fallback, and so on."""
        if isinstance(self.fallback, DeclaredModel):
            return [self, *self.fallback.in_turn()]
        return [self] if self.fallback is None else [self, self.fallback]


class Facts(Frozen):
    records: tuple[Record, ...]
    """The records that this file declares, each after those that it uses."""
    aliases: tuple[Labels | Union, ...]
    """The labels and unions that this file names."""
    tools: Mapping[str, ToolSignature]
    inputs: Mapping[str, Type]
    """The declared inputs or, without an `inputs` block, those read, in order of first use."""
    input_docs: Mapping[str, str]
    """The description of each input that has one."""
    input_bounds: Mapping[str, Bounds]
    steps: Mapping[str, Type]
    """The output type of every step, in source order."""
    output: Type
    imports: Mapping[str, Facts]
    """By the name of each workflow that this file imports."""
    node_types: Mapping[int, Type]
    """It also has the `Name` after `is`, and that of each field that is used as narrowed."""
    unnarrowed: Mapping[int, Type]
    """The declared type of each variable, input or step that is used as narrowed."""
    required_inputs: Set[str]
    """Declared: those with no default that are not nullable. Undeclared: those every run reads."""
    models: Mapping[str, DeclaredModel]
    """Those that it declares or imports."""

    def models_of(self, step: n.ModelStep | n.EmitLlm) -> list[DeclaredModel | str]:
        """The models that a step asks in turn. A string is an id, with no provider."""
        model = step.model
        return [model] if isinstance(model, str) else self.models[model.name].in_turn()

    def type_of(self, node: n.Node) -> Type:
        """The type of an expression, or of the variable that a `Name` of a `let` or `for` binds.

        A literal has the type that its place asks for: `3` as a float argument is a float, `"low"`
        as a label is that union, `[]` is that list. A `For` that a `let` binds has its list type.
        Two variables of one name but different types are different variables.
        """
        return self.node_types[id(node)]
