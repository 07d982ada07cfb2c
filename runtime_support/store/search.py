"""Finding runs by the words in their inputs, outputs and errors, with SQLite's FTS5.

A run never waits for the index. A thread adds runs to it in batches, oldest first, and a trigger
notes each indexed run that changes. A search reads the runs that the index lacks into an index of
its own, in memory. So it is always exact, and needs no write: in a store that has no index yet,
it only takes longer.
"""

import json
import re
import sqlite3
import threading
import unicodedata
from codecs import utf_8_decode
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from sqlite3 import Connection
from typing import Any

from ..errors import StoreError
from .log import pack

RUNS_A_BATCH = 256
"""The index is brought up to date each time that so many runs have been added."""
_BATCH_BYTES = 256_000

_WORDS = """CREATE VIRTUAL TABLE words USING fts5(
    text, columnsize = 0, tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'")"""
TABLES = (
    _WORDS,
    "CREATE TABLE stale_words (run INTEGER PRIMARY KEY)",
    """CREATE TRIGGER words_changed AFTER UPDATE OF updated_at ON runs
        WHEN EXISTS (SELECT 1 FROM words_content WHERE id = new.number)
        BEGIN INSERT OR IGNORE INTO stale_words VALUES (new.number); END""",
)
_LAST_INDEXED = "(SELECT coalesce(max(id), 0) FROM words_content)"
_NOT_INDEXED = f"""number IN (
    SELECT run FROM stale_words UNION ALL SELECT number FROM runs WHERE number > {_LAST_INDEXED})"""
_JSON = """CAST(inputs || ' ' || coalesce(output, '') || ' ' || coalesce(error, '') AS BLOB)"""
_ADD = "INSERT OR REPLACE INTO words (rowid, text) SELECT key + 0, value FROM json_each(?)"

_SCALAR = re.compile(r'"((?:[^"\\]+|\\u\w{4}|\\[^u])*+)"?(:?)|[-\d][\d.e+-]*|true|false')
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")
"""A character of Thai, Lao, Burmese, Khmer, Chinese, Japanese or Korean, where a word is found as
a row of characters, since spaces do not mark it."""
_OPTIONAL_MARKS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f\u0670\u20e3\ufe00-\ufe0f]"
)
"""The vowel marks of Hebrew and Arabic, and the marks of emoji. Others, such as the vowels of
Hindi, are part of their word."""
_END_OF_ID = re.compile(r"(?:…|\.\.\.)(.+)|([0-9a-f]{8,})")


def values_in(packed: bytes) -> Iterator[str]:
    """The texts, numbers and booleans in stored JSON, which may be cut off. Keys are left out."""
    for found in _SCALAR.finditer(utf_8_decode(packed, "surrogatepass")[0]):
        text, is_key = found.groups()
        if text is None:
            yield found[0]
        elif not is_key:
            yield json.loads(f'"{text}"') if "\\" in text else text


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold()
        text = _UNSPACED.sub(r" \g<0> ", _OPTIONAL_MARKS.sub("", text))
    return text.replace("\0", " ")


def _text_of(packed: bytes) -> str:
    return _folded(" ".join(values_in(packed)))


def _add(db: Connection, texts: dict[int, str]) -> None:
    db.execute(_ADD, [pack(texts).decode()])


def _batch(rows: Iterator[Any]) -> list[Any]:
    """The next rows, up to a size. Each ends with its JSON."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(row[-1]) + 200) > _BATCH_BYTES:
            break
    return batch


# Searching


def matching(db: Connection, search: str) -> tuple[str, list[object]]:
    """A query for the numbers of the runs that have every word, or whose id the text names.

    Each word is quoted, so nothing that a user types is an operator.
    """
    words = [_folded(word) for word in search.split()]
    phrases = " ".join('"' + word.replace('"', " ") + '"' for word in words)
    has_index = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'words'").fetchone()
    numbers = _scan(db, _NOT_INDEXED if has_index else "1", phrases)
    query = "SELECT value FROM json_each(?)"
    parameters: list[object] = [pack(numbers).decode()]
    if (prefix := search.strip()).isprintable():
        query += " UNION ALL SELECT number FROM runs WHERE id BETWEEN ? AND ?"
        parameters += prefix, prefix + "\U0010ffff"
        if end := _END_OF_ID.fullmatch(prefix):  # The dashboard lists a long id by its end.
            query += " UNION ALL SELECT number FROM runs WHERE substr(id, -length(?)) = ?"
            parameters += [end[1] or end[2]] * 2
    if has_index:
        query += " UNION ALL SELECT rowid FROM words(?) WHERE rowid NOT IN stale_words"
        parameters.append(phrases)
    return query, parameters


def _scan(db: Connection, condition: str, phrases: str) -> list[int]:
    """Search runs without the store's index."""
    # Plain ASCII can match only if it holds the longest word as it is, which is quick to see.
    longest = max(re.findall(r"[^\W_]+", phrases), key=len, default="")
    text = f"CAST({_JSON} AS TEXT)"
    query = f"""SELECT number, {_JSON} FROM runs WHERE {condition}
        AND ({text} LIKE ? OR length({text}) < length({_JSON}))"""
    rows = db.execute(query, [f"%{longest[:100] if longest.isascii() else ''}%"])
    found: list[int] = []
    while batch := _batch(rows):
        with closing(sqlite3.connect(":memory:")) as scratch:
            scratch.execute(_WORDS)
            _add(scratch, {number: _text_of(packed) for number, packed in batch})
            found += (row[0] for row in scratch.execute("SELECT rowid FROM words(?)", [phrases]))
    return found


# Keeping the index


def forget(db: Connection, run: int) -> None:
    db.execute("DELETE FROM words WHERE rowid = ?", [run])
    db.execute("DELETE FROM stale_words WHERE run = ?", [run])


def _due(db: Connection) -> list[tuple[int, int, bytes]]:
    """The next runs to index: those that changed, or else the oldest of the new ones."""
    for condition in "number IN stale_words", f"number > {_LAST_INDEXED}":
        query = f"SELECT number, updated_at, {_JSON} FROM runs WHERE {condition} ORDER BY number"
        with closing(db.execute(query)) as rows:
            if batch := _batch(rows):
                return batch
    return []


def _index(db: Connection, ready: dict[tuple[int, int], str]) -> None:
    """`ready` has texts that were worked out before the lock was taken, by run and time."""
    texts = {run: ready.get((run, time)) or _text_of(packed) for run, time, packed in _due(db)}
    _add(db, texts)
    db.executemany("DELETE FROM stale_words WHERE run = ?", zip(texts))


class Indexer:
    def __init__(self, read: Callable[..., Any], write: Callable[..., Any]) -> None:
        self._read, self._write = read, write
        self._thread: threading.Thread | None = None
        self._stopping = False

    def index_some(self) -> bool:
        """Index one batch, and say whether there was any."""
        ready = {(run, time): _text_of(packed) for run, time, packed in self._read(_due)}
        if ready:
            self._write(_index, ready)
        return bool(ready)

    def wake(self) -> None:
        """Bring the index up to date on another thread."""
        if not (self._stopping or (self._thread and self._thread.is_alive())):
            thread = threading.Thread(target=self._catch_up, name="threadlang-index", daemon=False)
            with suppress(RuntimeError):  # The process is ending, or has too many threads.
                thread.start()
                self._thread = thread

    def _catch_up(self) -> None:
        with suppress(StoreError):  # Runs report a store's trouble, and a search needs no index.
            while self.index_some() and not self._stopping and threading.main_thread().is_alive():
                pass

    def close(self) -> None:
        self._stopping = True
        if self._thread:
            self._thread.join()
