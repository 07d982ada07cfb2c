"""The public form of a trace."""

from dataclasses import dataclass
from typing import Any

Usage = dict[str, Any]
"""What one model call used, counted the same way for every provider.

`input_tokens` includes `cache_read_input_tokens` and `cache_creation_input_tokens`, and
`output_tokens` includes `reasoning_tokens`; those three are left out when zero. `model` is the name
that was called, `response_model` the provider's own if that differs, and `host` where an https call
went. `schema_refused` is there if the server would not enforce the reply's schema.
A trace adds `cost_usd`. What version 1.0 stored has counts alone.
"""


@dataclass(slots=True)
class TraceEvent:
    """One thing that happened in a run. `data` is JSON."""

    phase: str
    message: str
    data: dict[str, Any]
