"""`threadlang tune`."""

import codecs
from pathlib import Path
from typing import Annotated

import msgspec

from ..engine import workflow_of
from ..experiments.evals.cases import EvalError
from ..experiments.evals.text import tune_text
from ..experiments.evals.tuning import Tuning
from ..files import difference, write_files
from ..terminal import as_json, note, write_result
from .commands import Option, UsageError, as_bad_usage
from .evals import EvalFlags, JsonFlag, run_to_end
from .flags import BackendFlags, WorkflowFlags
from .sources import SourceFile, load_program


def tune(
    source: SourceFile,
    flags: EvalFlags,
    models: Annotated[
        str, Option(metavar="A,B,...", help="The models to choose from: ids or declared names.")
    ],
    provider: BackendFlags,
    settings: WorkflowFlags,
    tolerance: Annotated[
        float, Option(metavar="SCORE", help="How much lower the score may be.")
    ] = 0.02,
    write: Annotated[bool, Option(help="Change the source.")] = False,
    json: JsonFlag = False,
) -> None:
    """Find the cheapest model for each step that keeps the score on the cases."""
    names = [*dict.fromkeys(name.strip() for name in models.split(","))]
    if not all(names):
        raise UsageError(f"--models takes names with commas between them, not {models!r}")
    if not 0 <= tolerance <= 1:
        raise UsageError(f"--tolerance must be a score from 0 to 1, not {tolerance}")
    if settings.model:
        raise UsageError("tune compares with the source as written: use --models, not --model")
    if write and provider.dry:
        raise UsageError("--write cannot go with a dry run, whose replies are made up")
    program, path = load_program(source), Path(source)
    assert program.source
    saved, before = path.read_bytes(), program.source.text
    with as_bad_usage(EvalError):
        file = flags.file()
        with flags.bench(provider, settings, workflow_of(program)) as bench:
            tuned = run_to_end(bench, Tuning(bench, program, file, names, tolerance).run(), None)
    diff = difference(before, tuned.text, path, "tuned")
    if json:
        report = msgspec.to_builtins(tuned) | {"diff": diff}
        del report["text"]
        write_result(as_json(report))
    else:
        write_result(f"{tune_text(tuned)}\n\n{diff or 'no cheaper model keeps the score'}")
    if diff and write:
        if path.read_bytes() != saved:
            raise UsageError(
                f"{source} was edited meanwhile, so it is left as it is; tune it again"
            )
        mark = codecs.BOM_UTF8 * saved.startswith(codecs.BOM_UTF8)
        write_files({path: mark + tuned.text.encode()})
        note(f"wrote {source}")
    elif diff and not json:
        note("apply it with --write")
