"""A store of threadlang 0.14: read through a converted copy, and upgraded by the first write."""

import itertools
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from sqlite3 import Connection
from typing import Any, TypeVar

from ..errors import StoreError
from . import legacy, schema
from .channels import Reader, StoreFile, Writer, connect, create_private
from .errors import StoreLocked, explain

T = TypeVar("T")

logger = logging.getLogger("threadlang.store")

_WAIT_FOR_OTHERS_SECONDS = 1
"""Long enough for a command that only reads, or another process that upgrades, to show itself."""


class LegacyStore:
    def __init__(self, file: StoreFile, reader: Reader, writer: Writer) -> None:
        self._file = file
        self._reader = reader
        self._writer = writer
        self._converted: Connection | None = None
        self._converted_from: object = None
        self._upgraded = False
        self._refuse_at: float | None = None
        writer.before_opening = self._upgrade
        reader.disconnect()

    def transact(self, work: Callable[..., T], *args: Any) -> T:
        """The file is open only meanwhile, so that a reader is not taken for a running 0.14."""
        with self._reader.turn:
            try:
                state = self._state()
                return self._reader.transact(lambda db: self._read(db, state, work, args))
            finally:
                if not self._upgraded:
                    self._reader.disconnect()

    def _state(self) -> object:
        """Something that changes whenever 0.14 writes."""
        files = []
        for path in self._file.path, self._file.log_path:
            with suppress(FileNotFoundError):
                found = os.stat(path)
                files.append((found.st_mtime_ns, found.st_size))
        return files

    def _read(
        self, db: Connection, state: object, work: Callable[..., T], args: tuple[Any, ...]
    ) -> T:
        self._upgraded = self._upgraded or schema.identify(db, self._file.name) == "current"
        if self._upgraded:
            self.close()
            return work(db, *args)
        if self._converted is None or state != self._converted_from:
            self.close()
            copy = self._converted = sqlite3.connect("", check_same_thread=False)  # Temporary.
            db.backup(copy)
            copy.execute("BEGIN")
            legacy.convert(copy, self._file.name)
            self._converted_from = state
        return work(self._converted, *args)

    def close(self) -> None:
        with self._reader.turn:
            if self._converted:
                self._converted.close()
            self._converted = self._converted_from = None

    def _upgrade(self) -> None:
        self._writer.before_opening = None
        try:
            with self._reader.turn:
                kind = self._reader.transact(schema.identify, self._file.name)
                self._reader.disconnect()
                if kind == "legacy":
                    self._require_no_other_user()
                    if copy := self._writer.transact(self._convert):
                        logger.warning(
                            "upgraded the store %s from threadlang 0.14, which can no longer use "
                            "it; the store as it was is in %s",
                            *(self._file.name, copy),
                        )
        except BaseException:
            self._writer.disconnect()
            self._writer.before_opening = self._upgrade
            raise

    def _require_no_other_user(self) -> None:
        """0.14 keeps its store open, which SQLite shows by refusing an exclusive lock."""
        try:
            with closing(connect(self._file.path)) as db:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
                db.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if not isinstance(explain(error, self._file.name), StoreLocked):
                raise
            self._refuse_at = self._refuse_at or time.monotonic() + _WAIT_FOR_OTHERS_SECONDS
            if time.monotonic() < self._refuse_at:
                raise
            self._refuse_at = None
            raise StoreError(
                f"the store {self._file.name} is of threadlang 0.14, and another program has it "
                "open. Writing would upgrade it, so stop that program first"
            ) from None

    def _convert(self, db: Connection) -> str | None:
        """Give the name of the copy, or None if another process has upgraded the store."""
        if schema.identify(db, self._file.name) == "current":
            return None
        copy = self._new_copy()
        try:
            with closing(connect(self._file.path)) as source, closing(connect(copy)) as target:
                target.execute("PRAGMA fullfsync = ON")
                source.backup(target)
            legacy.convert(db, self._file.name)
        except BaseException:
            os.unlink(copy)
            raise
        return copy

    def _new_copy(self) -> str:
        """An empty file, under a name that nothing has."""
        stem, suffix = os.path.splitext(self._file.path)
        names = (f"{stem}-0.14{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
        name = next(name for name in names if not os.path.lexists(name))
        os.close(create_private(name))
        return name
