"""Keeps the text that a call has streamed equal to its reply."""

from collections.abc import Callable


class StreamedText:
    """A `TokenSink` that passes on each piece, and on a withdrawal all the text that is void."""

    def __init__(
        self, on_write: Callable[[str], object], on_withdraw: Callable[[str], object]
    ) -> None:
        self._on_write, self._on_withdraw = on_write, on_withdraw
        self._pieces: list[str] = []

    def write(self, text: str, /) -> None:
        if text:
            self._pieces.append(text)
            self._on_write(text)

    def withdraw(self) -> None:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._on_withdraw(text)

    def finish(self, reply: str) -> None:
        """Write what the reply has beyond the streamed text, or start over if the two differ."""
        if not reply.startswith("".join(self._pieces)):
            self.withdraw()
        self.write(reply[sum(map(len, self._pieces)) :])
