"""What a stability report needs of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .metrics import RunMetrics


@dataclass(frozen=True)
class ProbeRunData:
    """One stored run. `step_outputs` is JSON by site."""

    status: str
    output: Any
    step_outputs: Mapping[str, Any]
    metrics: RunMetrics
