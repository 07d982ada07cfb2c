"""The ThreadLang compiler, with all that `runtime_support` exports.

Each name is imported when it is first used, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "2.0.0"

_HOMES = {
    "codegen": ["compile_source"],
    "source": ["IRCompileError", "ParseError"],
    "engine": [
        "DurableRun",
        "RuntimeResult",
        "arun_program",
        "run_durable",
        "run_ir",
        "run_program",
    ],
    "frontend": ["parse_program"],
    "experiments.evals.cases": ["Case"],
    "experiments.evals.evaluation": ["evaluate"],
    "experiments.evals.report": ["Report"],
    "experiments.probe": ["ProbeReport", "StepProbe", "probe_report"],
    "server": ["serve"],
    "workflow_ir": [
        "WorkflowIR",
        "canonical_ir_bytes",
        "compile_program",
        "load_ir_bytes",
        "program_from_ir",
        "workflow_fingerprint",
    ],
}

if TYPE_CHECKING:
    from runtime_support import *  # noqa: F403

    from .codegen import compile_source as compile_source
    from .engine import DurableRun as DurableRun
    from .engine import RuntimeResult as RuntimeResult
    from .engine import arun_program as arun_program
    from .engine import run_durable as run_durable
    from .engine import run_ir as run_ir
    from .engine import run_program as run_program
    from .experiments.evals.cases import Case as Case
    from .experiments.evals.evaluation import evaluate as evaluate
    from .experiments.evals.report import Report as Report
    from .experiments.probe import ProbeReport as ProbeReport
    from .experiments.probe import StepProbe as StepProbe
    from .experiments.probe import probe_report as probe_report
    from .frontend import parse_program as parse_program
    from .server import serve as serve
    from .source import IRCompileError as IRCompileError
    from .source import ParseError as ParseError
    from .workflow_ir import WorkflowIR as WorkflowIR
    from .workflow_ir import canonical_ir_bytes as canonical_ir_bytes
    from .workflow_ir import compile_program as compile_program
    from .workflow_ir import load_ir_bytes as load_ir_bytes
    from .workflow_ir import program_from_ir as program_from_ir
    from .workflow_ir import workflow_fingerprint as workflow_fingerprint
else:

    def __getattr__(name):
        homes = {name: f"{__name__}.{home}" for home, names in _HOMES.items() for name in names}
        if name not in homes:
            homes |= dict.fromkeys(import_module("runtime_support").__all__, "runtime_support")
        if name == "__all__":
            return sorted(homes)
        if name not in homes:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(homes[name]), name)
        return value
