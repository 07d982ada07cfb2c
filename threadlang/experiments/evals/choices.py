"""Writing other models into a source. All of its other text stays as it is."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import runtime_support as rt

from ...check import check
from ...check.facts import DeclaredModel
from ...source import Span
from ...syntax import nodes as n
from ...syntax.walk import statements_in

Choice = tuple[str, ...]
"""A model and, for a cheap-first step, its fallback. Each is a declaration's name, or an id."""

_COMMENT = r"[ \t]*((#|//(?!/))[^\r\n]*)?"
"""What may end a line without belonging to the next."""
_HEADER = re.compile(rf"({_COMMENT}\r?\n)*[ \t]*\r?\n")
"""The comments at the top of a source, but for those that touch the line below them."""


@dataclass(frozen=True)
class Slot:
    """Where a step names its model."""

    span: Span
    written: DeclaredModel | str

    @property
    def name(self) -> str:
        return self.written if isinstance(self.written, str) else self.written.name


class Editor:
    """As with `--model`, an id keeps the provider, settings and fallback of what it replaces."""

    def __init__(self, program: n.Program) -> None:
        assert program.source
        self._program, self.text = program, program.source.text
        checked = check(program)
        self.declared: Mapping[str, DeclaredModel] = checked.facts.models
        self.slots: dict[str, Slot] = {}
        """By step, in the order of the source. Those of imported workflows are not here."""
        for step in (*statements_in(program.steps), program.emit):
            if isinstance(step, n.ModelStep | n.EmitLlm):
                name = rt.EMIT if isinstance(step, n.EmitLlm) else step.name.text
                span = checked.declared.report.part(step, "model")
                self.slots[str(name)] = Slot(span, checked.facts.models_of(step)[0])

    def id_of(self, model: str) -> str:
        return self.declared[model].id if model in self.declared else model

    def rewritten(self, choices: Mapping[str, Choice]) -> str:
        added: dict[str, str] = {}
        edits = [
            (slot.span, self._reference(choices[step], slot.written, added))
            for step, slot in self.slots.items()
            if step in choices
        ]
        if added:
            edits.append(
                self._declaring([f"model {name} = {body}" for body, name in added.items()])
            )
        text = self.text
        for span, new in sorted(edits, key=lambda edit: -edit[0].start):
            text = text[: span.start] + new + text[span.end :]
        return text

    def _reference(
        self, choice: Choice, written: DeclaredModel | str, added: dict[str, str]
    ) -> str:
        """What stands for a choice in a step. `added` gets the name of each new declaration."""
        first, rest = choice[0], choice[1:]
        if first in self.declared and not rest:
            return first
        like = self.declared.get(first, written)
        fallback = self._reference(rest, written, added) if rest else self._fallback_of(like, added)
        return self._declaration(self.id_of(first), like, fallback, choice, added)

    def _fallback_of(self, model: DeclaredModel | str, added: dict[str, str]) -> str | None:
        """An imported model's fallback may be out of this source's sight, and is then copied."""
        if isinstance(model, str) or (fallback := model.fallback) is None:
            return None
        if isinstance(fallback, str):
            return _literal(fallback)
        if self.declared.get(fallback.name) == fallback:
            return fallback.name
        following = self._fallback_of(fallback, added)
        return self._declaration(fallback.id, fallback, following, (fallback.name,), added)

    def _declaration(
        self,
        id: str,
        like: DeclaredModel | str,
        fallback: str | None,
        choice: Choice,
        added: dict[str, str],
    ) -> str:
        """The name of a new model with the provider and settings of `like`, or else just its id."""
        provider, settings = "", []
        if isinstance(like, DeclaredModel):
            provider = f"{like.provider} " if like.provider else ""
            settings = [f"{name} {_literal(value)}" for name, value in like.settings]
        settings += [f"fallback {fallback}"] if fallback else []
        body = provider + _literal(id)
        if not (provider or settings):
            return body
        body += f" {{ {'  '.join(settings)} }}" if settings else ""
        if body not in added:
            taken = {*self.declared, *added.values(), *choice}
            added[body] = next(name for name in _names(choice) if name not in taken)
        return added[body]

    def _declaring(self, lines: list[str]) -> tuple[Span, str]:
        """The edit that puts them after the last declaration, or else above the thread."""
        program, text = self._program, self.text
        newline = "\r\n" if "\r\n" in text else "\n"
        block = newline.join(lines)
        others: list[n.Node] = [*program.imports, *program.records, *program.types]
        before = program.models or others
        if not before:
            header = _HEADER.match(text)
            start = header.end() if header else 0
            return Span(start, start), block + newline * 2
        end = max(node.span.end for node in before)
        if rest := re.match(rf"{_COMMENT}(?=\r?\n)", text[end:]):
            end += rest.end()
        return Span(end, end), newline * (1 if program.models else 2) + block


def _names(choice: Choice) -> Iterator[str]:
    name = "_then_".join(re.sub(r"[^A-Za-z0-9]+", "_", each).strip("_") for each in choice)
    name = name if name[:1].isalpha() else f"model_{name}"
    yield name
    yield f"{name}_model"
    yield from (f"{name}_{number}" for number in count(2))


def _literal(value: str | float) -> str:
    return json.dumps(value, ensure_ascii=False)
