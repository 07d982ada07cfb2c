"""The tool calls of a streamed chat completion, put together from their pieces.

OpenAI gives each call an index, and sends its id and name once, before its arguments. Other servers
give every call the same index or none, number the pieces, leave out the ids or change them, and
repeat the name or the arguments. So the work here is to tell where each call begins.
"""

import json
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from .wire import Json, parse_arguments


class Piece(NamedTuple):
    """One entry of a chunk's `tool_calls`. Any of its parts may be empty."""

    number: object
    """What the server gave as `index`."""
    id: str
    name: str
    arguments: str
    extra_content: object

    @classmethod
    def of(cls, entry: Json) -> Self:
        function = entry.get("function") or {}
        arguments = function.get("arguments")
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments)
        return cls(
            number=entry.get("index"),
            id=entry.get("id") or "",
            name=function.get("name") or "",
            arguments=arguments or "",
            extra_content=entry.get("extra_content"),
        )

    def opens_an_object(self) -> bool:
        return self.arguments.lstrip().startswith("{")


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: object = None
    named_again: bool = False
    """Whether its name came again after the last of its arguments, as if to begin a second call."""

    def add(self, piece: Piece) -> None:
        if piece.opens_an_object() and self.is_whole():
            self.arguments.clear()  # The server sent `{}` first, or repeats them all at the end.
        self.id, self.name = self.id or piece.id, self.name or piece.name
        self.extra_content = piece.extra_content or self.extra_content
        if piece.arguments:
            self.arguments.append(piece.arguments)
            self.named_again = False
        elif piece.name and self.arguments:
            self.named_again = True

    def is_whole(self) -> bool:
        """Whether its arguments are a JSON object. They are parsed only if they end like one."""
        last = next((each for each in reversed(self.arguments) if each.strip()), "")
        return last.rstrip().endswith("}") and isinstance(self._parsed(), dict)

    def is_ended_by(self, piece: Piece) -> bool:
        """Whether a piece that comes under this call's index or id begins another call."""
        if piece.name and self.name and piece.name != self.name:
            return True
        has_new_id = bool(piece.id and self.id and piece.id != self.id)
        if not piece.arguments:
            return self._is_ended_by_heading(piece, has_new_id)
        if not piece.opens_an_object():
            return False
        if not self.is_whole():  # The brace may be that of an inner object.
            return has_new_id and bool(piece.name)
        if has_new_id or self.named_again or (piece.name and not piece.id):
            return True
        # Neither an opening `{}` nor a repeat of the same arguments makes two calls.
        return self._parsed() not in ({}, parse_arguments(piece.arguments))

    def _is_ended_by_heading(self, piece: Piece, has_new_id: bool) -> bool:
        """The same for a piece with no arguments."""
        if has_new_id:  # Alone, it is not enough: some servers give every piece a new one.
            return bool(piece.name) or piece.number is None or self.is_whole()
        # A bare name twice over is two calls of a tool that takes no arguments.
        is_bare_name = bool(piece.name) and piece.number is None and not piece.id
        return is_bare_name and bool(self.name) and not self.arguments

    def _parsed(self) -> Json | str:
        return parse_arguments("".join(self.arguments))


class StreamedCalls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._latest: dict[tuple[object, str], _Call] = {}
        """The latest call with an index and an id. Under the id "", that with the index alone."""

    def add(self, piece: Piece) -> bool:
        """Take a piece. True if it begins a call."""
        call = before = self._call_before(piece)
        if call is None or call.is_ended_by(piece):
            call = _Call()
            self._calls.append(call)
            if before and piece.arguments and (before.named_again or not piece.name):
                # Its name came ahead of this piece, and was taken for a repeat.
                call.id, call.name = piece.id or before.id, piece.name or before.name
        call.add(piece)
        self._latest[piece.number, call.id] = self._latest[piece.number, ""] = call
        return call is not before

    def _call_before(self, piece: Piece) -> _Call | None:
        """The call that a piece may belong to."""
        for key in (piece.number, piece.id), (piece.number, ""):
            if key in self._latest:
                return self._latest[key]
        if self._calls and piece.arguments and not piece.name:
            last = self._calls[-1]  # The server may number the pieces, and not the calls.
            if piece.id in ("", last.id) and not last.is_whole():
                return last
        return None

    def entries(self) -> list[Json]:
        """The `tool_calls` of the whole message."""
        return [
            {
                "id": call.id,
                "function": {"name": call.name, "arguments": "".join(call.arguments)},
                "extra_content": call.extra_content,
            }
            for call in self._calls
            if call.name or call.arguments
        ]
