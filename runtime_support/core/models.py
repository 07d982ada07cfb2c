"""A model as a source declares it, and the replacements that a run may ask for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .calls import SETTINGS, ModelRequest, StatedSettings


class Model:
    """`name` is what the source calls it, and `id` what its provider does.

    A step that writes a string has a model with that string as both.
    """

    def __init__(
        self,
        name: str,
        id: str,
        *,
        provider: str | None = None,
        fallback: Model | str | None = None,
        **settings: Any,
    ) -> None:
        self.name, self.id, self.provider = name, id, provider
        self.fallback = None if fallback is None else as_model(fallback)
        self.settings = checked_settings(settings)

    def in_turn(self) -> Iterator[Model]:
        """This model, its fallback, and so on."""
        model: Model | None = self
        while model:
            yield model
            model = model.fallback

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.provider or 'any provider'} {self.id!r}>"


def as_model(model: Model | str) -> Model:
    return Model(model, model) if isinstance(model, str) else model


def checked_settings(settings: StatedSettings) -> StatedSettings:
    for name in settings.keys() - SETTINGS:
        raise TypeError(f"unexpected keyword argument '{name}'")
    return settings


def replaced(first: Model, new: Mapping[str, str], declared: Mapping[str, Model]) -> list[Model]:
    """The models that a step asks in turn, after the replacements of `models=`.

    The name of a declaration brings all of that declaration. Any other text is another id at the
    same provider, with the same settings and fallback.
    """
    chain: dict[Model, Model] = {}
    model: Model | None = first
    while model:
        text = new.get(model.name) or new.get(model.id) or new.get("*") or ""
        if (model := declared.get(text, model)) in chain:
            break
        if text and text not in declared:
            chain[model] = Model(model.name, text, provider=model.provider, **model.settings)
        else:
            chain[model] = model
        model = model.fallback
    return [*chain.values()]


def address(request: ModelRequest, model: Model, settings: StatedSettings, fallbacks: int) -> None:
    """Make a request one for `model`. The step's `settings` win over the model's."""
    request.model, request.provider, request.fallbacks = model.id, model.provider, fallbacks
    stated = model.settings | settings
    for name in SETTINGS:
        setattr(request, name, stated.get(name))
