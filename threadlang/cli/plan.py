"""`threadlang plan`."""

import json
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

import runtime_support as rt
from runtime_support.limits import MAX_IR_BYTES

from ..analysis.changes import compare, describe_comparison
from ..analysis.plan import FORMAT, Plan, plan_of
from ..analysis.plan_text import describe_plan
from ..engine import workflow_of
from ..frontend import parse_program
from ..source import DiagnosticError, ParseError, decode
from ..strict_json import InvalidJSON, read_json
from ..syntax.nodes import Program
from ..terminal import note, printable, write_result
from ..workflow_ir import load_ir_bytes, program_from_ir
from .commands import FAILED, Option, UsageError, as_bad_usage
from .sources import FromIR, SourceFile, load_program

_UNFINISHED = ("waiting", "pending", "running", "failed", "cancelled")


class _Upgrade(NamedTuple):
    """Whether an unfinished run can go on under a definition."""

    run_id: str
    status: str
    edited: bool
    """Whether it began under another definition."""
    upgradable: bool
    reason: str | None

    def describe(self) -> str:
        verdict = "can be upgraded" if self.edited else "has this definition"
        if self.reason:
            verdict = f"cannot be upgraded: {self.reason}"
        return printable(f"  {self.run_id} ({self.status}) {verdict}")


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
    runs = None if store is None else _unfinished_runs(program, store)
    try:
        changes = None if against is None else compare(_old_plan(against), new)
    except DiagnosticError as error:
        raise UsageError(f"--against {against} is not a valid workflow\n{error}") from None
    if as_json:
        document = msgspec.to_builtins(new)
        if changes:
            document["against"] = msgspec.to_builtins(changes)
        if runs is not None:
            document["runs"] = [run._asdict() for run in runs]
        write_result(json.dumps(document, indent=2))
    else:
        write_result(describe_plan(new) + (f"\n{describe_comparison(changes)}" if changes else ""))
        if runs is not None:
            lines = [f"\nUnfinished runs: {len(runs):,}", *(run.describe() for run in runs)]
            write_result("\n".join(lines))
    if max_calls is not None and new.max_model_calls > max_calls:
        worst = f"{new.max_model_calls:,}"
        note(f"error: a run can make {worst} model calls, which is over --max-calls {max_calls}")
        return FAILED
    return 0


def _unfinished_runs(program: Program, path: str) -> list[_Upgrade]:
    workflow, found = workflow_of(program), []
    with as_bad_usage(rt.StoreError), rt.RunStore(path, create=False) as store:
        for status in _UNFINISHED:
            for run in store.iter_runs(status=status, workflow=workflow.name):
                reason = store.upgrade_problem(run.id, workflow)
                edited = run.definition_sha256 != workflow.fingerprint
                found.append(_Upgrade(run.id, run.status, edited, reason is None, reason))
    return found


def _old_plan(path: str) -> Plan:
    """The plan of a file, which may be a pipe, by what it holds and not by its name."""
    with as_bad_usage(OSError, subject="cannot read --against"), Path(path).open("rb") as file:
        content = file.read(MAX_IR_BYTES + 1)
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
    with as_bad_usage(msgspec.ValidationError, subject=f"--against {path} is a damaged plan:"):
        return msgspec.convert(document, Plan)
