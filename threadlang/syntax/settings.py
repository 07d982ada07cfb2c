"""The settings that a model step or a model's declaration may state.

The parser, the checker, Workflow IR and both engines work from this table. Each name is also a
field of the runtime's `ModelSettings`, which takes it to the provider.
"""

from typing import TYPE_CHECKING, NamedTuple

from runtime_support.limits import MAX_INT

if TYPE_CHECKING:
    from runtime_support import SettingName


class SettingRule(NamedTuple):
    type: type[int] | type[float] | type[str]
    example: str
    """A value, as the source writes it, for hints."""
    bounds: tuple[float, float] | None = None
    """The least and the most that a number may be."""


_RULES: "dict[SettingName, SettingRule]" = {
    "max_tokens": SettingRule(int, "800", (1, MAX_INT)),
    "temperature": SettingRule(float, "0.2", (0, 2)),
    "reasoning": SettingRule(str, '"low"'),
    "timeout": SettingRule(float, "300", (0.001, 86_400)),
}
MODEL_SETTINGS: dict[str, SettingRule] = dict(_RULES.items())
"""The same, for looking up any word of a source."""
