"""`threadlang plan`."""

import json
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated

import msgspec

from runtime_support.limits import MAX_IR_BYTES

from ..analysis.changes import compare, describe_comparison
from ..analysis.plan import FORMAT, Plan, plan_of
from ..analysis.plan_text import describe_plan
from ..frontend import parse_program
from ..source import DiagnosticError, ParseError, decode
from ..strict_json import InvalidJSON, read_json
from ..terminal import note, write_result
from ..workflow_ir import load_ir_bytes, program_from_ir
from .commands import FAILED, Option, UsageError, explain
from .sources import FromIR, SourceFile, load_program
from .upgrades import describe_runs, unfinished_runs


def plan(
    source: SourceFile,
    from_ir: FromIR = False,
    as_json: Annotated[bool, Option("--json", help="Print the plan as JSON.")] = False,
    max_calls: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Fail if a run can make more model calls."),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="OLD", help="Compare with a source, Workflow IR or saved --json."),
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="PATH", help="Say which of its unfinished runs can be upgraded to this."),
    ] = None,
) -> int:
    """Show what a workflow can do over all its paths, and the most calls that a run can make."""
    new = plan_of(program := load_program(source, from_ir))
    runs = None if store is None else unfinished_runs(program, store)
    try:
        changes = None if against is None else compare(_old_plan(against), new)
    except DiagnosticError as error:
        raise UsageError(f"--against {against} is not a valid workflow\n{error}") from None
    if as_json:
        document = msgspec.to_builtins(new)
        if changes:
            document["against"] = msgspec.to_builtins(changes)
        if runs is not None:
            document["runs"] = runs
        write_result(json.dumps(document, indent=2))
    else:
        write_result(describe_plan(new) + (f"\n{describe_comparison(changes)}" if changes else ""))
        if runs is not None:
            write_result(describe_runs(runs))
    if max_calls is not None and new.max_model_calls > max_calls:
        worst = f"{new.max_model_calls:,}"
        note(f"error: a run can make {worst} model calls, which is over --max-calls {max_calls}")
        return FAILED
    return 0


def _old_plan(path: str) -> Plan:
    """The plan of a file, which may be a pipe, by what it holds and not by its name."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_IR_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read --against {explain(error)}") from None
    if len(content) > MAX_IR_BYTES:
        raise UsageError(f"--against {path} is over the limit of {MAX_IR_BYTES // 2**20} MiB")
    try:
        document = read_json(content)
    except InvalidJSON as error:
        if content.lstrip().startswith(b"{"):
            raise UsageError(f"--against {path} {error}") from None
        text = decode(content.removeprefix(BOM_UTF8), path, ParseError)
        return plan_of(parse_program(text, path, stored=True))
    if isinstance(document, dict) and "ir_version" in document:
        return plan_of(program_from_ir(load_ir_bytes(content)))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UsageError(f"--against {path} is JSON, but neither Workflow IR nor a {FORMAT} plan")
    try:
        return msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        raise UsageError(f"--against {path} is a damaged plan: {error}") from None
