"""The public form of a trace."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Usage = dict[str, Any]
"""What one model call used, counted the same way for every provider.

`input_tokens` includes `cache_read_input_tokens` and `cache_creation_input_tokens`, and
`output_tokens` includes `reasoning_tokens`; those three are left out when zero. `model` is the name
that was called, `response_model` the provider's own if that differs, and `host` where an https call
went. `schema_refused` is there if the server would not enforce the reply's schema.
`lost_attempts` counts earlier attempts that went silent or broke off, if any. The tokens are those
of the reply alone. A trace adds `cost_usd`. What version 1.0 stored has counts alone.
"""


Details = Mapping[str, Any]
"""What is traced and stored of a question besides its text: the `schema` and `default` of an `ask`,
the `tool` and `arguments` of a call that needs approval, and nothing for an `approve` step."""


def is_approval(details: Details) -> bool:
    """Whether a question wants a yes or a no, and not the value of an `ask`."""
    return "schema" not in details


def wanted_by(*questions: Details) -> str:
    """What these questions wait for, as a message puts it."""
    return "approval" if all(map(is_approval, questions)) else "an answer"


@dataclass(slots=True)
class TraceEvent:
    """One thing that happened in a run. `data` is JSON."""

    phase: str
    message: str
    data: dict[str, Any]
