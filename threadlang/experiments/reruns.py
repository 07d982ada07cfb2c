"""Which run each row of a batch gets: one that the store has, or a new one.

A row is known by its inputs and not by its line, its file or its format. Before any call, the
store lists every row with its run id and the settings of the batch. A later batch reads that list,
so that it neither repeats a write nor takes an old result for a new one unless it is told to.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from runtime_support import (
    AnyWorkflow,
    Config,
    InputError,
    InputSpec,
    Reference,
    files_in,
    plain,
    show,
)
from runtime_support.store import RunStore, batches, canonical

from ..strict_json import InvalidJSON, read_json
from ..terminal import count
from .alike import AlikeRows
from .rows import Row

if TYPE_CHECKING:
    from sqlite3 import Connection

Cells = tuple[tuple[str, str], ...]
"""The name and a hash of each input that is not at its default, in the order of the names."""


class RerunRefused(Exception):
    """The rows have run in another way, and the user must say what to do about that."""


@dataclass(slots=True)
class RowRun:
    """A row's run, as the store lists it."""

    run_id: str
    status: str | None
    """None until the run starts."""
    cells: Cells
    copy: int
    """Which of several equal rows this is. Each has its own run, as when sampling."""
    dry: bool
    fingerprint: str
    models: Mapping[str, str] | None
    """None, like `settings`, for a run of 1.0, which kept neither."""
    settings: Mapping[str, str | None] | None
    rerun: bool = False
    """Whether it belongs to a `--rerun` that has not come to its end."""
    file_names: str = ""
    """A hash of what its files are called, if the workflow can tell."""

    @property
    def key(self) -> tuple[Cells, str, int]:
        return self.cells, self.file_names, self.copy

    @property
    def version(self) -> object:
        """Runs of one row stand in for each other only if they agree in this."""
        return self.fingerprint, self.models, self.file_names


class BatchPlan:
    """The run of each valid row, by line. Making a plan lists its rows in the store.

    `source` is the workflow's path, by which it is known after it is renamed. `settings` has the
    value of each flag that shapes results, besides `--model`, and holds no secret. A file is
    known by its bytes. With `file_names`, for a workflow that reads those, renaming a file is a
    change to its row, as an edit of the workflow is to all rows.
    """

    def __init__(
        self,
        workflow: AnyWorkflow,
        config: Config,
        store: RunStore,
        rows: Iterable[Row],
        source: str,
        settings: Mapping[str, str | None],
        *,
        rerun: bool,
        keep: bool,
        file_names: bool = False,
    ) -> None:
        self.workflow, self.config, self.store = workflow, config, store
        self._source, self._settings, self._rerun, self._keep = source, settings, rerun, keep
        self._file_names = file_names
        self._read_only = {name: tool.effect_free for name, tool in config.tools.items()}
        self.dry = self.workflow.is_dry(config)
        self.writes = not (self.dry or all(self._read_only.values()))
        self.runs: dict[int, RowRun] = {}
        self.problems: dict[int, str] = {}
        """Why each other row is invalid."""
        self.continues_rerun = False
        self.alike = AlikeRows()
        wanted = dict(self._first_runs(rows))
        self.store.database.write(batches.revision)  # A write gives an older store the table.
        while True:  # Until no other batch lists rows between the reading and the writing.
            revision, listed = self.store.database.read(self._load)
            self.runs = self._choose(wanted, listed)
            if self.store.database.write(self._save, revision):
                break

    def problem_with(self, row: Row) -> str:
        """Why a row cannot run, if it cannot. Its files are read again when its turn comes."""
        spec = self.workflow.inputs
        if row.inputs is None or row.line in self.problems:
            return self.problems.get(row.line, row.problem)
        has_files = any(shape.has_files for shape in spec.shapes.values())
        if (
            has_files
            and _cells(spec.plain(spec.check(row.inputs)), spec) != self.runs[row.line].cells
        ):
            return "a file of this row was changed after the batch began; run the batch again"
        return ""

    def end_rerun(self) -> None:
        """From now on, `--rerun` starts these rows anew."""
        if any(run.rerun for run in self.runs.values()):
            self.runs = {line: replace(run, rerun=False) for line, run in self.runs.items()}
            self.store.database.write(self._save, None)

    def _first_runs(self, rows: Iterable[Row]) -> Iterable[tuple[int, RowRun]]:
        """The run that each row would get in an empty store. Its id is the one that 1.0 gives."""
        spec, fingerprint = self.workflow.inputs, self.workflow.fingerprint
        models = self.config.models or {}
        copies: Counter[object] = Counter()
        for row in rows:
            try:
                if row.inputs is None:
                    raise InputError(row.problem)
                checked = spec.check(row.inputs)
                self.workflow.check_files(checked, self.config)
                given = spec.plain(checked)
            except InputError as error:
                self.problems[row.line] = str(error)
                continue
            self.alike.add(row.line, checked)
            written = plain(row.inputs, math.inf)
            if row.json and spec.defaults is None:
                with suppress(InvalidJSON):
                    written = read_json(row.json)  # With its numbers as numbers.
            digest = _hash([[fingerprint, self.dry, models or None], written])
            cells, names = _cells(given, spec), _names_of_files(given) if self._file_names else ""
            copies[digest] += 1
            copies[cells, names] += 1
            run_id = _run_id(digest, copies[digest])
            details = bool(self.dry), fingerprint, models, self._settings, self._rerun, names
            yield row.line, RowRun(run_id, None, cells, copies[cells, names], *details)

    def _load(self, db: Connection) -> tuple[int, list[RowRun]]:
        name, spec = self.workflow.name, self.workflow.inputs
        revision, listed = batches.revision(db), []
        for run_id, status, dry, fingerprint, inputs in batches.unlisted_runs(db, name):
            cells, (_, copy) = _cells(spec.plain(inputs), spec), _parts_of(run_id)
            listed.append(RowRun(run_id, status, cells, copy, dry, fingerprint, None, None))
        for run_id, state, details in batches.rows(db, name, self._source):
            details["cells"] = tuple(map(tuple, details["cells"]))
            listed.append(RowRun(run_id, state, **details))
        return revision, listed

    def _save(self, db: Connection, revision: int | None) -> bool:
        if revision not in (None, batches.revision(db)):
            return False
        kept = "cells", "copy", "dry", "fingerprint", "models", "settings", "rerun", "file_names"
        rows = ((run.run_id, {k: getattr(run, k) for k in kept}) for run in self.runs.values())
        batches.save(db, self.workflow.name, self._source, rows)
        return True

    def _choose(self, wanted: dict[int, RowRun], listed: list[RowRun]) -> dict[int, RowRun]:
        by_id = {run.run_id: run for run in wanted.values()}
        histories: dict[tuple[Cells, str, int], list[RowRun]] = defaultdict(list)
        for run in reversed(listed):
            if run.models is None and (same := by_id.get(run.run_id)):  # The id tells the rest.
                run.cells, run.copy, run.models = same.cells, same.copy, same.models
            if run.dry == bool(self.dry):
                histories[run.key].append(run)
        found = {
            line: earlier
            for line, run in wanted.items()
            if (earlier := self._earlier(histories.pop(run.key, []), run))
        }
        if self._rerun:
            found = {
                line: run
                for line, run in found.items()
                if run.rerun
                and (run.version, run.settings) == (wanted[line].version, self._settings)
            }
            self.continues_rerun = bool(found)
        else:
            new = {line: run for line, run in wanted.items() if line not in found}
            found |= self._renamed(new, histories.values())
            if self.writes:
                new = {line: run for line, run in new.items() if line not in found}
                self._refuse_lookalikes(new, [run for each in histories.values() for run in each])
            if not self._keep:
                self._refuse_changes([(run, wanted[line]) for line, run in found.items()])
        # Another run of the same content gets the next free number.
        last: Counter[str] = Counter()
        for digest, number in (_parts_of(run.run_id) for run in listed):
            last[digest] = max(last[digest], number)
        chosen = {}
        for line, run in wanted.items():
            if line in found:
                chosen[line] = replace(found[line], settings=self._settings)
            else:
                digest, _ = _parts_of(run.run_id)
                last[digest] += 1
                chosen[line] = replace(run, run_id=_run_id(digest, last[digest]))
        return chosen

    def _renamed(
        self, new: dict[int, RowRun], unclaimed: Iterable[list[RowRun]]
    ) -> dict[int, RowRun]:
        """The earlier runs of rows that are new only in what their files are called."""
        by_cells: dict[Cells, list[list[RowRun]]] = defaultdict(list)
        for history in unclaimed:
            by_cells[history[0].cells].append(history)
        found: dict[int, RowRun] = {}
        for line, run in new.items():
            while by_cells.get(run.cells) and line not in found:
                if earlier := self._earlier(by_cells[run.cells].pop(), run):
                    found[line] = earlier
        return found

    def _earlier(self, history: list[RowRun], wanted: RowRun) -> RowRun | None:
        """Which of a row's runs, given newest first, bears on this batch."""
        current = next((run for run in history if run.version == wanted.version), None)
        if current and current.status == "completed":
            return current
        for run in history:
            can_go_on = run.status and run.fingerprint == self.workflow.fingerprint
            kept = self._keep and (run.status == "completed" or can_go_on)
            if run is current or kept or (self.writes and self._may_have_written(run)):
                return run
        return None

    def _may_have_written(self, run: RowRun) -> bool:
        if run.status in (None, "completed", "running"):
            return run.status is not None
        timeline = self.store.timeline(run.run_id)
        calls = timeline.bars if timeline else []
        return any(call.kind == "tool" and not self._read_only.get(call.name) for call in calls)

    def _has_results(self, run: RowRun) -> bool:
        if run.status in (None, "completed", "running"):
            return run.status is not None
        return bool(self.store.load_step_outputs(run.run_id))

    def _refuse_changes(self, pairs: list[tuple[RowRun, RowRun]]) -> None:
        """Each pair is a row's earlier run, and the one that it would get now."""
        settings = self._settings
        if others := [run for run, wanted in pairs if run.version != wanted.version]:
            if others[0].fingerprint != self.workflow.fingerprint:
                change = "another definition"
            elif others[0].models != (self.config.models or {}):
                change = "another --model"
            else:
                change = "the same file under another name"
            writer = next(name for name, safe in self._read_only.items() if not safe)
            danger = f", and tool '{writer}' would repeat its writes under new idempotency keys"
        else:
            differing = (run for run, _ in pairs if run.settings not in (None, settings))
            if not (others := [*filter(self._has_results, differing)]):
                return
            before, danger = others[0].settings or {}, ""
            change = " and ".join(
                f"{flag} {before.get(flag) or 'unset'} (now {value or 'unset'})"
                for flag, value in settings.items()
                if before.get(flag) != value
            )
        raise RerunRefused(
            f"{count(len(others), 'row')} of this batch already ran with {change}{danger}. "
            "Add --rerun to run every row anew, or --keep to keep the finished rows and go on"
        )

    def _refuse_lookalikes(self, new: dict[int, RowRun], unclaimed: list[RowRun]) -> None:
        """After an input or a column is added, removed or renamed, an old row looks new."""
        groups: dict[tuple[bool, frozenset[str]], list[dict[str, str]]] = defaultdict(list)
        for run in unclaimed if new else ():
            edited = run.fingerprint != self.workflow.fingerprint
            if (edited or self.workflow.inputs.defaults is None) and self._may_have_written(run):
                groups[edited, frozenset(dict(run.cells))].append(dict(run.cells))

        @cache
        def seen(group: tuple[bool, frozenset[str]], shared: frozenset[str]) -> set[object]:
            return {mark for cells in groups[group] for mark in _marks(cells, shared)}

        for line, run in new.items():
            cells = dict(run.cells)
            for edited, names in groups:
                shared = names.intersection(cells)
                if names != cells.keys() and _marks(cells, shared) & seen((edited, names), shared):
                    changed = ", ".join(sorted(names.symmetric_difference(cells)))
                    raise RerunRefused(
                        f"the row on line {line} looks like one that already ran with other inputs "
                        f"({changed}), and a tool would repeat its writes under new idempotency "
                        "keys. Add --rerun to run every row anew, or take out the rows that ran"
                    )


def _run_id(digest: str, number: int) -> str:
    """A digest of the row and the workflow. Runs after the first with that digest are numbered."""
    return f"{digest}-{number}" if number > 1 else digest


def _parts_of(run_id: str) -> tuple[str, int]:
    digest, _, number = run_id.partition("-")
    return digest, int(number or 1)


def _marks(cells: Mapping[str, str], shared: frozenset[str]) -> set[object]:
    """What two rows that look alike have in common: their shared inputs, or else some value."""
    return {tuple(cells[name] for name in sorted(shared))} if shared else {*cells.values()}


def _cells(inputs: Mapping[str, object], spec: InputSpec) -> Cells:
    """A record gives a cell for each field, so that a row is still known after it gains one."""
    defaults, cells = spec.defaults or {}, []
    for name, given in inputs.items():
        value = _comparable(given)
        if name in spec.required or value != _comparable(plain(defaults.get(name), math.inf)):
            fields = value.items() if isinstance(value, dict) else [("", value)]
            cells += [(f"{name}.{field}".rstrip("."), _hash(each)) for field, each in fields]
    return tuple(sorted(cells))


def _names_of_files(inputs: Mapping[str, object]) -> str:
    names = [file.name for name in sorted(inputs) for file in files_in(inputs[name])]
    return _hash(names) if names else ""


def _comparable(value: object) -> object:
    """Makes 5, 5.0 and "5" equal, and also null, "" and a field that is absent."""
    if isinstance(value, Reference):
        return {"sha256": value["sha256"]}
    if isinstance(value, dict):
        return {key: _comparable(each) for key, each in value.items() if each not in (None, "")}
    if isinstance(value, list):
        return [*map(_comparable, value)]
    return show(int(value) if isinstance(value, float) and value.is_integer() else value)


def _hash(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]
