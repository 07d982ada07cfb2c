"""Every name in one module, from one namespace, and the annotations made of them."""

from collections.abc import Hashable, Mapping
from typing import assert_never

from runtime_support import EMIT, Bounds

from ..check import types as t
from ..check.facts import DeclaredModel
from ..check.functions import FUNCTIONS
from ..check.relations import non_null
from ..execir import nodes as x
from ..execir.lower import NEXT, UNMATCHED
from ..execir.naming import (
    IN_ANNOTATIONS,
    Namespace,
    attribute_names,
    method_names,
    needs_order,
    snake_case,
)
from ..execir.records import SCALARS, Attribute, attributes_of
from ..execir.values import INPUTS
from . import literals, views
from .files import Location
from .literals import literal

_OWN = IN_ANNOTATIONS | {
    *("rt", "ctx", "inputs", "flow", "run", "arun", "astream"),
    *("object", "isinstance", "tuple", "_"),
    *(function.python for function in FUNCTIONS.values()),
    *("Inputs", "StepOutputs", "Tools", "Result", "FINGERPRINT", "DIGEST", "WORKFLOW"),
    *("TypedDict", "Protocol", "Unpack", "AsyncGenerator", "dataclass", "Annotated"),
    *("TYPE_CHECKING", "MYPY", "PY2", "PY3", "reveal_type", "reveal_locals"),  # mypy's own
}
_WIDEST_INLINE_LABELS = 60


class Names:
    def __init__(self, program: x.Program, imports: Mapping[str, Location]) -> None:
        self.program = program
        self._imports = imports
        self.workflows = program.closure()
        self.used: set[str] = set()
        """Names from the standard library that the module must import."""
        self.siblings: dict[str, views.Sibling] = {}
        self.aliases: dict[tuple[str, ...], views.Line] = {}
        """The names made up for labels that have none."""
        self._namespace = namespace = Namespace(_OWN)
        self._members = _member_names(program)
        self._classes = {program.workflow: _class_names(program, namespace)}
        self._claimed: dict[Hashable, str] = {}
        self._variables = _variable_names(program.body)
        self._attributes: dict[t.Record, dict[str, Attribute]] = {}
        self.functions = namespace.claim_all(name for name in program.steps if name != EMIT)
        self.context = {name: namespace.claim(name.upper()) for name in program.context}
        self.models = {
            model: namespace.claim(_constant(model, program)) for model in program.models
        }
        self.steps = {name: namespace.claim(name.strip("<>").upper()) for name in program.steps}
        self.tools = {name: namespace.claim(f"{name.upper()}_TOOL") for name in program.tools}
        for name, step in program.steps.items():
            if isinstance(step.output, t.Labels) and not (step.output.name or step.output.means):
                self._alias(step.output, name)

    def claim(self, name: str) -> str:
        return self._namespace.claim(name, self._members)

    def local(self, name: str, key: Hashable = None) -> str:
        """The same identifier each time for one name and key, and for nothing else."""
        if (name, key) not in self._claimed:
            self._claimed[name, key] = self._namespace.claim(name)
        return self._claimed[name, key]

    def variable(self, bind: str, type_: t.Type) -> str:
        for internal in (NEXT, UNMATCHED):
            if bind.startswith(internal):
                return self.local(internal.strip("<>"), bind)
        return self.local(bind, type_)

    def input(self, name: str) -> str:
        """The parameter that brings an input to a step. A variable has first call on its name."""
        return self.local(f"{name}_input" if name in self._variables else name, INPUTS)

    def attributes(self, record: t.Record) -> dict[str, Attribute]:
        """A record's layout, by the names of its fields."""
        if record not in self._attributes:
            self._attributes[record] = {each.field.name: each for each in attributes_of(record)}
        return self._attributes[record]

    def use(self, name: str) -> str:
        self.used.add(name)
        return name

    def sibling(self, workflow: str) -> str:
        if workflow not in self.siblings:
            package, path = self._imports[workflow]
            elsewhere = literal(path.as_posix()) if path.parent.parts else ""
            alias = self.claim(path.stem)
            self.siblings[workflow] = views.Sibling(package, path.stem, alias, elsewhere)
        return self.siblings[workflow].alias

    def declared(self, type_: t.Type, bounds: Bounds | None = None) -> str:
        """An annotation that the runtime reads, with the marks that it needs."""
        inner, null = non_null(type_), " | None" * isinstance(type_, t.Nullable)
        if isinstance(inner, t.ListOf):
            code = f"list[{self.declared(inner.item)}]"
        elif isinstance(inner, t.Labels) and inner.means and not inner.name:
            code = self.spelt_out(inner)
        elif type_ is t.Scalar.NULL:
            return "None"
        else:
            code = self.annotation(inner)
        if bounds:
            limits = (f"{k}={limit}" for k, limit in bounds._asdict().items() if limit is not None)
            code = f"{self.use('Annotated')}[{code}, rt.Bounds({', '.join(limits)})]"
        elif needs_order(type_):
            code = f"{self.use('Annotated')}[{code}, rt.Labels()]"
        return code + null

    def spelt_out(self, type_: t.Labels | t.Union) -> str:
        """What the name of such a type stands for."""
        if isinstance(type_, t.Union):
            return " | ".join(map(self.annotation, type_.records))
        if not type_.means:
            return self._labels(type_)
        means = ", ".join(
            f"{literal(label)}: {literals.text([text])}" for label, text in type_.means
        )
        return f"{self.use('Annotated')}[{self._labels(type_)}, rt.Labels(means={{{means}}})]"

    def annotation(self, type_: t.Type) -> str:
        match type_:
            case t.Union(name=""):
                return self.spelt_out(type_)
            case t.Scalar.NULL:
                return "None"
            case t.Scalar.NOTHING:
                return self.use("Never")
            case t.Scalar():
                return str(SCALARS[type_].__name__)
            case t.Labels(values, name=""):
                if type_.values in self.aliases or sum(map(len, values)) > _WIDEST_INLINE_LABELS:
                    return self._alias(type_, "")
                return self._labels(type_)
            case t.ListOf(item):
                return f"list[{self.annotation(item)}]"
            case t.Nullable(inner):
                return f"{self.annotation(inner)} | None"
            case t.Record() if type_ is t.FILE:
                return "rt.File"
            case t.Record(name, t.BUILT_IN):
                return f"rt.{name}"
            case t.Record() | t.Labels() | t.Union():
                name, workflow = type_.name, type_.workflow
                if workflow == self.program.workflow:
                    return self._classes[workflow][name]
                if workflow not in self._classes:
                    self._classes[workflow] = _class_names(
                        self.workflows[workflow], Namespace(_OWN)
                    )
                return f"{self.sibling(workflow)}.{self._classes[workflow][name]}"
        assert_never(type_)

    def _labels(self, labels: t.Labels) -> str:
        return f"{self.use('Literal')}[{', '.join(map(literal, labels.values))}]"

    def _alias(self, labels: t.Labels, owner: str) -> str:
        if labels.values not in self.aliases:
            name = "".join(word.capitalize() for word in snake_case(owner).split("_"))
            self.aliases[labels.values] = views.Line(
                self._labels(labels), self.claim(f"{name}Label")
            )
        return self.aliases[labels.values].target


def _constant(model: DeclaredModel, program: x.Program) -> str:
    """A step or a context value of the same name keeps the short form."""
    taken = model.name in program.steps or model.name in program.context
    return model.name.upper() + "_MODEL" * taken


def _variable_names(body: x.Block) -> set[str]:
    """With the parameters that the condition of an `approve if` can read."""
    agents = (step for step in x.steps_in(body) if isinstance(step, x.InvokeModel))
    rules = (rule for agent in agents for rule in agent.approve_if.values())
    return {name for name, _ in x.variables_in(body)}.union(*(rule.parameters for rule in rules))


def _member_names(program: x.Program) -> set[str]:
    """The names in class bodies, each of which would hide a type of the same name."""
    names = {name for record in program.records for name in attribute_names(record).values()}
    for workflow in program.closure().values():
        names.update(method_names(workflow.tools).values())
    return names


def _class_names(program: x.Program, namespace: Namespace) -> dict[str, str]:
    names = [record.name for record in program.records] + [each.name for each in program.aliases]
    return namespace.claim_all(names, _member_names(program))
