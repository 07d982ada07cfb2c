"""The bytes of runs' files, each kept once by its hash. Each function works in a transaction."""

from collections.abc import Iterable
from sqlite3 import Connection

from ..contracts.files import File
from ..errors import StoreError

TABLES = (
    "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE run_files (
        run INTEGER NOT NULL,
        sha256 TEXT NOT NULL,
        PRIMARY KEY (run, sha256)
    ) WITHOUT ROWID""",
    "CREATE INDEX run_files_by_hash ON run_files (sha256)",
    """CREATE TRIGGER run_files_removed AFTER DELETE ON runs
        BEGIN DELETE FROM run_files WHERE run = old.number; END""",
    """CREATE TRIGGER file_unused AFTER DELETE ON run_files
        WHEN NOT EXISTS (SELECT 1 FROM run_files WHERE sha256 = old.sha256)
        BEGIN DELETE FROM files WHERE sha256 = old.sha256; END""",
)


def keep(db: Connection, run: int, files: Iterable[File]) -> None:
    """Keep these files for as long as the run, or any other that has them."""
    for file in files:
        db.execute("INSERT OR IGNORE INTO run_files VALUES (?, ?)", (run, file.sha256))
        if not db.execute("SELECT 1 FROM files WHERE sha256 = ?", [file.sha256]).fetchone():
            db.execute("INSERT INTO files VALUES (?, ?)", (file.sha256, file.data))


def read(db: Connection, sha256: str) -> bytes:
    if not (found := db.execute("SELECT data FROM files WHERE sha256 = ?", [sha256]).fetchone()):
        raise StoreError(f"the store no longer has the file {sha256}: its last run was deleted")
    data: bytes = found[0]
    return data
