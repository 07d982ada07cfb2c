"""Holding a generated module to the interpreter, offline.

probes      marks each decision of a workflow, so that a run says which way it went
scenario    the values that models, tools, approvers and inputs give in one run
explorer    runs a scenario through the control flow alone
origins     which of a scenario's values a decision depends on, and what else they might be
search      finds a few scenarios that between them take every decision every way
approvals   the arguments that try an `approve if` each way
stand_ins   the client, tools, answerer and checkpoints that play a scenario
outcome     what a run did, and the first difference between two
trials      runs the module and the interpreter side by side
"""

from .trials import Report, verify

__all__ = ["Report", "verify"]
