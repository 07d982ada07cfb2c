"""Running one case on each engine, and reducing a run to what must agree."""

import sys
import tempfile
from pathlib import Path

import runtime_support as rt
from runtime_support.contracts.values import plain
from tests.support import finish, module_from_code
from threadlang import arun_program, parse_program, run_program
from threadlang.codegen import generate, module_name


def parsed(case):
    with tempfile.TemporaryDirectory() as folder:
        return parse_program(case.source, path=case.write(Path(folder)))


def loaded(program):
    """The generated module, with those of its imports."""
    names = [module_name(each.program) for each in program.imports]
    sys.modules.update(zip(names, [loaded(each.program) for each in program.imports], strict=True))
    try:
        return module_from_code(generate(program, formatted=False))
    finally:
        for name in names:
            del sys.modules[name]


def engines(case):
    program = parsed(case)
    module = loaded(program)
    return {
        "interpreter": lambda **kw: run_program(program, case.inputs, **kw),
        "async interpreter": lambda **kw: finish(arun_program(program, case.inputs, **kw)),
        "run": lambda **kw: module.run(case.inputs, **kw),
        "arun": lambda **kw: finish(module.arun(case.inputs, **kw)),
    }


def outcome(engine, **keywords):
    try:
        result = engine(**keywords)
    except rt.WorkflowError as error:
        return {"error": (type(error), str(error), error.step), "trace": error.trace}
    # As text, so that 1, 1.0 and true differ, and so does the order of steps.
    shown = repr(plain([result.output, result.step_outputs]))
    return {"output": shown, "trace": result.trace}
