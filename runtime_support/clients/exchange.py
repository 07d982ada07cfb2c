"""One model call from its first attempt to its reply, with no I/O.

A transport sends `wire.payload()` and passes the response to `start` and `feed`. `retries.py` then
calls `finish`, and after a `Failure` decides whether to go round again.
"""

import codecs
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..contracts.reasoning import without_reasoning
from ..contracts.values import well_formed
from ..core.calls import AgentTurn
from ..core.streaming import StreamedText
from ..errors import LLMError
from ..limits import MAX_REPLY_BYTES
from ..prices import add_usage
from ..trace import Usage
from . import failures
from .endpoint import Endpoint
from .failures import Failure
from .time_limit import TimeLimit
from .wire import Assembler, Json, Wire

_ERROR_BYTES = 16_384
_WRONG_SHAPE = (LookupError, TypeError, AttributeError, RecursionError)
_NO_MESSAGE = (
    "the reply is JSON but holds no well-formed message; check that the base URL suits this client"
)


class _Unread:
    def write(self, text: str, /) -> None:
        pass

    def withdraw(self) -> None:
        pass


class Exchange:
    def __init__(self, wire: Wire, endpoint: Endpoint, time_limit: TimeLimit) -> None:
        self.wire = wire
        self._endpoint = endpoint
        self.time_limit = time_limit
        self._usage: Usage | None = None
        self.lost_attempts = 0
        """How many went silent or broke off. The provider did their work, and gave no counts."""
        self.status = 0
        self.headers: Mapping[str, str] = {}
        sink = wire.request.stream
        self._streamed = (
            None if sink is None else StreamedText(sink.write, lambda _: sink.withdraw())
        )

    @property
    def may_be_billed(self) -> bool:
        return bool(self._usage or self.lost_attempts)

    def switch_to_stream(self) -> bool:
        """Ask for a stream, which nobody reads. False if the call has one already."""
        if self.wire.request.stream is not None:
            return False
        self.wire.request = replace(self.wire.request, stream=_Unread())
        return True

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Begin a response. `headers` ignores case."""
        self.status, self.headers = status, headers
        self._buffer = bytearray()
        self._events_read, self._writing = 0, False
        self._stream: Assembler | None = None
        if status == 200 and "text/event-stream" in headers.get("content-type", ""):
            self._stream = self.wire.assembler()
            self._event = bytearray()
            # It holds back the first of a surrogate pair, whose second is in the next piece.
            self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk
        before = self._events_read
        if self._stream is not None and b"\n" in chunk:
            *lines, self._buffer = self._buffer.split(b"\n")
            self._read_lines(self._stream, lines)
        if len(self._buffer) > MAX_REPLY_BYTES:
            raise failures.too_large()
        if self._stream is None:
            self.time_limit.heard(progress=not chunk.isspace(), writing=False)
        else:
            self.time_limit.heard(progress=self._events_read > before, writing=self._writing)

    def finish(self) -> AgentTurn | None:
        """The reply, or None if there is another body to send at once."""
        if self.status != 200:
            body = self._buffer[:_ERROR_BYTES].decode(errors="replace")
            if self.wire.adapt(self.status, body.lower()):
                return None
            failure = failures.from_status(self.status, self.headers, body, self._endpoint)
            self.wire.blame_a_setting(failure)
            raise failure
        if self._stream:
            self._end(self._stream)
        try:
            document = self._stream.document() if self._stream else self._document(self._buffer)
            self._count(document)
            if (turn := self.wire.turn(document)) is None:
                return None
        except _WRONG_SHAPE:
            raise Failure(_NO_MESSAGE, shared=True) from None
        turn.text, turn.usage = well_formed(turn.text), self._usage
        if self.wire.schema_refused:
            usage = self._usage or {"model": self.wire.request.model}
            turn.usage = {**usage, "schema_refused": True}
        if turn.provider_state and self.wire.request.provider:
            turn.provider_state["provider"] = self.wire.request.provider
        if not turn.tool_calls:
            try:
                without_reasoning(turn.text)  # Only to see that a reply follows the reasoning.
            except LLMError as error:
                raise Failure(str(error)) from None
        self.wire.keep_adaptations()
        if self._streamed:
            self._streamed.finish(turn.text)
        return turn

    def _count(self, document: Json) -> None:
        """Add what a response was billed for to the usage of the call."""
        if not (counts := self.wire.usage(document)):
            return
        usage: Usage = {"model": self.wire.request.model, **counts}
        if isinstance(name := document.get("model"), str) and name not in ("", usage["model"]):
            usage["response_model"] = name
        if host := self._endpoint.billing_host:
            usage["host"] = host
        if self.lost_attempts:
            usage["lost_attempts"] = self.lost_attempts
        self._usage = add_usage(self._usage, usage) if self._usage else usage

    def withdraw(self) -> None:
        """Take back the text that a failed attempt streamed."""
        if self._streamed:
            self._streamed.withdraw()

    def error(self, cause: str, failure: Failure) -> LLMError:
        error = LLMError(f"model {self.wire.request.model!r} at {self._endpoint.name}: {cause}")
        error.usage, error.shared, error.permanent = self._usage, failure.shared, failure.permanent
        error.status, error.provider_message = failure.status, failure.provider_message
        error.request_id = failures.request_id(self.headers, self._endpoint)
        return error

    def _document(self, data: bytearray) -> Json:
        try:
            document = json.loads(data.decode("utf-8", "replace").removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            if data.lstrip().startswith(b"{"):
                raise Failure(
                    "the reply is not valid JSON: it is malformed or was cut off"
                ) from None
            what = "not JSON; check the base URL" if data.strip() else "an empty HTTP body"
            raise Failure(f"the reply is {what}", shared=True) from None
        if not isinstance(document, dict):
            raise Failure("the reply is JSON but not an object; check the base URL", shared=True)
        if error := failures.error_in(document):
            raise failures.from_error(error, self._endpoint)
        return document

    def _read_lines(self, stream: Assembler, lines: list[bytearray]) -> None:
        for data in self._events(lines):
            if data == b"[DONE]":
                stream.complete = True
                continue
            try:
                piece = stream.add(event := self._document(data))
            except _WRONG_SHAPE:
                raise Failure(_NO_MESSAGE, shared=True) from None
            self._events_read += event.get("type") not in ("ping", "keepalive")
            self._writing |= bool(piece)
            if piece and self._streamed:
                self._streamed.write(
                    self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"))
                )

    def _events(self, lines: list[bytearray]) -> Iterator[bytearray]:
        """The data of the server-sent events that these lines complete."""
        for line in lines:
            if line.startswith(b"data:"):
                self._event += line[5:] + b"\n"
                if len(self._event) > MAX_REPLY_BYTES:
                    raise failures.too_large()
            elif not line.strip():
                data, self._event = self._event.strip(), bytearray()
                if data:
                    yield data

    def _end(self, stream: Assembler) -> None:
        # Some servers leave out the last blank line.
        if bytes(self._buffer.strip()) in (b"", b"data: [DONE]"):
            self._read_lines(stream, [self._buffer, bytearray()])
        if not stream.complete:
            raise failures.cut_off()
