"""Compiling a large workflow, beside black alone on the generator's text."""

import black
import workloads as w

from threadlang import compile_source, parse_program
from threadlang.codegen import generate


def ours(steps):
    source = w.chain_source(int(steps))
    return w.best(lambda: compile_source(source), 0)


def black_alone(steps, state):
    """black makes two passes over text that it changes, and one over its own output."""
    code = generate(parse_program(w.chain_source(int(steps))), formatted=state == "finished")
    mode = black.Mode(target_versions={black.TargetVersion.PY311})
    return w.best(lambda: black.format_str(code, mode=mode), 0)


w.report(globals())
