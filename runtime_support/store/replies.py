"""Replies that a store keeps by their request, apart from any run, so that evals can share them."""

from dataclasses import dataclass, fields
from sqlite3 import Connection
from typing import Self

from ..core.calls import AgentTurn, ModelRequest
from .log import canonical, pack, sha256, turn_as_list, turn_from_list, unpack

TABLE = "CREATE TABLE replies (key TEXT PRIMARY KEY, reply BLOB NOT NULL)"

_NOT_ASKED = {"step", "site", "stream", "shared", "fallbacks", "timeout", "provider"}
"""The parts of a request that change nothing in what its endpoint answers."""
_ASKED = [each.name for each in fields(ModelRequest) if each.name not in _NOT_ASKED]


def request_key(request: ModelRequest, *more: object) -> str:
    """A digest of the whole request, and of `more`."""
    asked = {name: getattr(request, name) for name in _ASKED}
    asked["files"] = [file.reference() for file in request.files]
    asked["tools"] = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    # The order of a schema's fields is the order in which a model writes them.
    return sha256(canonical(more) + pack(asked).decode("utf-8", "surrogatepass"))


@dataclass(frozen=True, slots=True)
class KeptReply:
    turn: AgentTurn
    seconds: float
    failure: str | None = None
    """Why the call failed, if it was billed and gave no reply."""

    @classmethod
    def load(cls, db: Connection, key: str) -> Self | None:
        row = db.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
        if not row:
            return None
        *turn, seconds, failure = unpack(row[0])
        return cls(turn_from_list(turn), seconds, failure)

    def save(self, db: Connection, key: str, replace: bool) -> Self:
        """Gives the reply that is now kept, which may be one that another process saved first."""
        if not replace and (first := self.load(db, key)):
            return first
        packed = pack([*turn_as_list(self.turn), self.seconds, self.failure])
        db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, packed))
        return self
