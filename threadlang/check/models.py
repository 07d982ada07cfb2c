"""Checks the models that a file declares, and resolves the names of models."""

from collections.abc import Sequence

from runtime_support.limits import MAX_NESTING

from ..source import Span, quote
from ..source.diagnostics import change_to
from ..syntax import nodes as n
from ..syntax.settings import MODEL_SETTINGS
from .facts import DeclaredModel
from .index import Definition, Index
from .reporter import Reporter
from .types import Scalar


class Models:
    """`imported` has the declarations of the files that this one imports, each with its title."""

    def __init__(
        self,
        program: n.Program,
        imported: Sequence[tuple[str, DeclaredModel]],
        report: Reporter,
        index: Index,
        partial_imports: bool,
    ) -> None:
        self._report, self._index, self._partial_imports = report, index, partial_imports
        self._workflow = program.name
        self._nodes = {node.name.text: node for node in reversed(program.models)}
        self._imported: dict[str, list[tuple[str, DeclaredModel]]] = {}
        for title, model in imported:
            self._imported.setdefault(model.name, []).append((title, model))
        self.own: dict[str, DeclaredModel] = {}
        """Each after its fallback."""
        report.distinct((node.name for node in program.models), "model")
        for node in program.models:
            self._declare_with_fallbacks(node)

    def visible(self) -> dict[str, DeclaredModel]:
        """The models that a name in this file can stand for."""
        imported = {name: found[0][1] for name, found in self._imported.items() if len(found) == 1}
        return imported | self.own

    def _declare_with_fallbacks(self, first: n.ModelDecl) -> None:
        waiting: dict[str, n.ModelDecl] = {}
        node: n.ModelDecl | None = first
        while node and node.name.text not in self.own and node.name.text not in waiting:
            waiting[node.name.text] = node
            fallback = node.fallback
            node = self._nodes.get(fallback.name) if isinstance(fallback, n.ModelRef) else None
        if node and node.name.text in waiting:
            names = [*waiting][[*waiting].index(node.name.text) :]
            ring = " falls back to ".join(map(quote, [*names[:MAX_NESTING], names[0]]))
            hint = "remove one `fallback`, so that the last model has none"
            self._report.error(node.anchor, "fallbacks form a cycle", hint, ring)
        for node in reversed(waiting.values()):
            self.own[node.name.text] = self._declare(node)

    def _declare(self, node: n.ModelDecl) -> DeclaredModel:
        report, name = self._report, node.name.text
        report.name(name, node.name.span)
        if node.provider:
            report.name(node.provider.text, node.provider.span)
        report.text(node.id, node.anchor)
        if not node.id.strip():
            hint = 'write the name that its provider gives it, such as "gpt-5-mini"'
            report.error(node.anchor, f"the model {quote(name)} has an empty id", hint)
        check_settings(node.settings, report)
        fallback = (
            None
            if node.fallback is None
            else self.use(node.fallback, report.part(node, "fallback"))
        )
        provider = node.provider.text if node.provider else None
        settings = tuple((each.name, each.value) for each in node.settings)
        model = DeclaredModel(name, self._workflow, node.id, provider, settings, fallback)
        if len(model.in_turn()) > MAX_NESTING:
            message = f"this model has more than {MAX_NESTING - 1} fallbacks in a row"
            report.error(node.anchor, message, "remove some")
            model = DeclaredModel(name, self._workflow, node.id, provider, settings, None)
        self._index.define("model", node.name, Definition(node.span, Scalar.STRING), self._workflow)
        return model

    def use(self, written: n.ModelChoice, span: Span) -> DeclaredModel | str | None:
        """What a step or a `fallback` names, or None after an error."""
        report = self._report
        if isinstance(written, str):
            report.text(written, span)
            if written in self._nodes or written in self._imported:
                message = f"{quote(written)} in quotes is sent as it stands, as a model's id"
                hint = "remove the quotes to use the declaration"
                report.warning(span, message, hint, fix=change_to(written, span))
            return written
        name = written.name
        found = self._imported.get(name, [])
        if name in self._nodes or len(found) == 1:
            owner = self._workflow if name in self._nodes else found[0][1].workflow
            self._index.use("model", name, written.span, owner)
            return self.own.get(name) if name in self._nodes else found[0][1]
        if found:
            owners = " and ".join(quote(title) for title, _ in found[:2])
            message = f"the model {quote(name)} is ambiguous: {owners} both declare it"
            report.error(written.span, message, "rename one of them, or declare it in this file")
        elif not self._partial_imports:
            short = name[:60]
            hint = f'write an id in quotes, as "{short}", or declare `model {short} = openai "id"`'
            report.unknown(written.span, "model", name, [*self._nodes, *self._imported], hint)
        return None


def check_settings(settings: Sequence[n.Setting], report: Reporter) -> None:
    for setting in settings:
        rule = MODEL_SETTINGS[setting.name]
        if isinstance(setting.value, str):
            report.text(setting.value, setting.span)
            if not setting.value.strip():
                hint = f"write `{setting.name} {rule.example}`, or remove it"
                report.error(setting.span, f"`{setting.name}` is empty", hint)
        elif rule.bounds:
            report.bounded(setting, setting.name, setting.value, *rule.bounds)
