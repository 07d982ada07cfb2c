"""The settings that a model step or a model's declaration may state.

The parser, the checker, Workflow IR and both engines work from this table. Each name is also a
field of the runtime's `ModelSettings`, which takes it to the provider.
"""

from typing import NamedTuple

from runtime_support.limits import MAX_INT


class SettingRule(NamedTuple):
    type: type[int] | type[float] | type[str]
    example: str
    """A value, as the source writes it, for hints."""
    bounds: tuple[float, float] | None = None
    """The least and the most that a number may be."""


MODEL_SETTINGS = {
    "max_tokens": SettingRule(int, "800", (1, MAX_INT)),
    "temperature": SettingRule(float, "0.2", (0, 2)),
    "reasoning": SettingRule(str, '"low"'),
    "timeout": SettingRule(float, "300", (0.001, 86_400)),
}
