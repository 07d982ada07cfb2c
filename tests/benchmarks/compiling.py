"""Compiling a large workflow, beside black alone on the module."""

import time

import black
import workloads as w

from threadlang import compile_source

OPENINGS = {
    "short": "Continue: ",
    "long": "Continue this text in the same voice, and be brief. " * 3,
}


def source_of(steps, prompts):
    return w.chain_source(int(steps)).replace("Continue: ", OPENINGS[prompts])


def ours(*size):
    source = source_of(*size)
    return w.best(lambda: compile_source(source), 0, clock=time.process_time)


def black_alone(*size):
    code = compile_source(source_of(*size))
    mode = black.Mode(target_versions={black.TargetVersion.PY311})
    return w.best(lambda: black.format_str(code, mode=mode), 0, clock=time.process_time)


w.report(globals())
