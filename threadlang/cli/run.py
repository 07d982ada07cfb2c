"""`threadlang run`, which is also `threadlang SOURCE`."""

import sys
from pathlib import Path
from typing import Annotated

from ..engine import workflow_of
from ..syntax.nodes import Program
from .commands import Option, UsageError
from .running import RunFlags, run_workflow
from .sources import FromIR, SourceFile, load_program, refuse_to_replace


def run(
    source: SourceFile,
    flags: RunFlags,
    from_ir: FromIR = False,
    emit_ir: Annotated[
        str | None,
        Option(metavar="PATH", help="Write Workflow IR and do not run; - is stdout."),
    ] = None,
) -> int:
    """Run a workflow on the interpreter, and print its output."""
    if emit_ir is not None:
        if flags.store:
            raise UsageError("--emit-ir cannot go with --store, --resume or --probe")
        _write_ir(load_program(source, from_ir), source, emit_ir)
        return 0
    return run_workflow(workflow_of(load_program(source, from_ir)), flags)


def _write_ir(program: Program, source: str, target: str) -> None:
    from ..files import write_files
    from ..workflow_ir import canonical_ir_bytes, compile_program

    document = canonical_ir_bytes(compile_program(program)) + b"\n"
    if target == "-":
        sys.stdout.buffer.write(document)
        return
    refuse_to_replace("--emit-ir", target, {"a source": source})
    write_files({Path(target): document})
