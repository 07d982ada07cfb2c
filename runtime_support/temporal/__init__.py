"""Running generated modules on Temporal, as one more executor under the runtime's core."""

from importlib.util import find_spec

if find_spec("temporalio") is None:
    raise ImportError(
        'Temporal needs the extra threadlang[temporal]: pip install "temporalio>=1.31,<2"'
    )

from .approvals import answer, open_questions, questions
from .client import arun, attach, run, start
from .execution import workflow_class
from .remote_run import RemoteRun
from .routing import task_queue
from .server import Cancelled, TemporalError, Unreachable, cancel, check_namespace, connect
from .workers import Registration, worker

__all__ = [
    "Cancelled",
    "Registration",
    "RemoteRun",
    "TemporalError",
    "Unreachable",
    "answer",
    "arun",
    "attach",
    "cancel",
    "check_namespace",
    "connect",
    "open_questions",
    "questions",
    "run",
    "start",
    "task_queue",
    "worker",
    "workflow_class",
]
