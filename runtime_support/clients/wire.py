"""What the providers' formats have in common. Nothing here does I/O."""

import json
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ..contracts.files import File
from ..contracts.reasoning import reply_or_nothing
from ..core.calls import AgentTurn, Message, ModelRequest, SettingName, ToolCall
from ..limits import MAX_INT, MAX_REPLY_BYTES
from ..trace import Usage
from .caching import start_key
from .extras import merged
from .failures import BAD_GENERATION, Failure, too_large
from .settings import wording

DEFAULT_MAX_TOKENS = 16_384

Json = dict[str, Any]

Quirks = set[tuple[str, str]]
"""What a server has been seen to refuse: a model, and a part of the request."""

_MAX_QUIRKS = 1024
_OLDER_CLAUDE = '; for this model, write a number of tokens, as in `reasoning "4096"`'
_ABOUT_CACHE = re.compile("cache_control|prompt_cache_key|prompt caching")
_ABOUT_SCHEMA = re.compile(
    r"schema|(response|output)[_ ]format|(text|output_config)\.format|output_config(?!\.)|grammar"
    r"|structured[_ ]output|json[_ ]mode|guided[_ ]"
)
_NOT_A_REFUSAL = re.compile(f"input_schema|schema for function|{BAD_GENERATION.pattern}")
"""A complaint about a tool's schema, or about one reply that did not fit."""


class Assembler(ABC):
    """Rebuilds from a stream the document that the provider would have sent whole."""

    def __init__(self) -> None:
        self.complete = False
        self._size = 0

    @abstractmethod
    def add(self, event: Json) -> str:
        """Take one event, and return the text that it adds."""

    @abstractmethod
    def document(self) -> Json: ...

    def _spend(self, content: str) -> None:
        """Count content against the reply limit. The framing of events is not kept, so is free."""
        self._size += len(content.encode("utf-8", "surrogatepass"))
        if self._size > MAX_REPLY_BYTES:
            raise too_large()

    def _collect(self, pieces: list[str], piece: str | None) -> str:
        if piece:
            self._spend(piece)
            pieces.append(piece)
        return piece or ""


class Wire(ABC):
    """One call in a provider's format: the body to send, and the meaning of what comes back.

    A method may raise `Failure`, or whatever Python raises on a document of the wrong shape.
    """

    def __init__(self, request: ModelRequest, max_tokens: int | None, quirks: Quirks) -> None:
        self.request = request
        self.max_tokens = request.max_tokens or max_tokens
        self._quirks = quirks
        self._on_trial: tuple[tuple[str, str], ...] = ()
        """What this call has been refused, which is remembered if the call then succeeds."""
        self._sent_schema = ""
        self.schema_refused = False
        """Whether the last body left the schema out, because the server does not take it."""
        self.caches = True
        """Whether a body may speak of the provider's prompt cache."""

    @abstractmethod
    def body(self) -> Json: ...

    @abstractmethod
    def setting(self, name: SettingName, value: Any) -> Json | None:
        """The part of a body that says one of `ModelSettings`, or None if this format cannot."""

    def settings(self) -> Json:
        """All that the request states. What a format has no words for is refused, never dropped."""
        found: Json = {}
        for name, value in self.request.stated().items():
            if (part := self.setting(name, value)) is None:
                problem = f"this provider's API cannot take `{name} {json.dumps(value)}`"
                raise Failure(problem, shared=True)
            found = merged(found, part)
        return found

    def payload(self, extra_body: Json) -> Json:
        """What is sent. The source's settings win over the client's `extra_body`."""
        body = self.body()
        for extra in extra_body, self.settings():
            body = merged(body, extra) if extra else body
        return body

    def blame_a_setting(self, failure: Failure) -> None:
        """Name the setting that a provider's refusal is about, if it is about one."""
        said = (failure.provider_message or "").lower()
        for name, value in self.request.stated().items():
            complaint = wording(name, value).complaint
            if failure.status in (400, 422) and complaint and re.search(complaint, said):
                advice = _OLDER_CLAUDE if name == "reasoning" and "adaptive" in said else ""
                failure.args = (f"{failure}: it refuses `{name} {json.dumps(value)}`{advice}",)
                failure.shared = True
                return

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def usage(self, document: Json) -> Usage: ...

    @abstractmethod
    def turn(self, document: Json) -> AgentTurn | None:
        """The reply, or None if the model paused and `body` now asks it to go on."""

    def adapt(self, status: int, complaint: str) -> bool:
        """Change the body after the server refused it, if there is anything else to try."""
        if status in (400, 422) and _ABOUT_CACHE.search(complaint) and self._uses_cache():
            return self._try_without("cache")
        blames_schema = _ABOUT_SCHEMA.search(complaint) and not _NOT_A_REFUSAL.search(complaint)
        if self._sent_schema and blames_schema and status in (400, 404, 422, 500, 501):
            return self._try_without(self._sent_schema)
        return False

    def keep_adaptations(self) -> None:
        """Spare later calls the refusals that this one has got past."""
        for quirk in self._on_trial:
            if len(self._quirks) > _MAX_QUIRKS:
                self._quirks.clear()
            self._quirks.add(quirk)

    def _uses_cache(self) -> bool:
        return self.caches and not self._refused("cache")

    def _cache_key(self) -> Json:
        """OpenAI caches by itself, and this key sends calls that start alike to the same cache."""
        if not (self.request.shared and self._uses_cache()):
            return {}
        return {"prompt_cache_key": start_key(self.request, self.request.shared[0])}

    def _refused(self, part: str) -> bool:
        key = (self.request.model, part)
        return key in self._on_trial or key in self._quirks

    def _try_without(self, part: str) -> bool:
        """False if this call has tried that already."""
        key = (self.request.model, part)
        untried = key not in self._on_trial
        self._on_trial += (key,)
        return untried

    @staticmethod
    @abstractmethod
    def parts(files: Sequence[File], prompt: str) -> list[Json]:
        """The content of a user's message that has files."""

    def _messages(self) -> Sequence[Message]:
        messages = self._as_given()
        if not self.request.files:
            return messages
        at = len(self.request.history or ())
        content = self.parts(self.request.files, messages[at]["content"])
        return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]

    def _as_given(self) -> Sequence[Message]:
        if self.request.messages is None:
            return [{"role": "user", "content": self.request.prompt}]
        if (provider := self.request.provider) is None:
            return self.request.messages
        # After a fallback, one provider would refuse what another that shares its format left.
        return [
            message
            if state_of(message, "provider") in (None, provider)
            else {**message, "provider_state": None}
            for message in self.request.messages
        ]

    def _output_schema(self) -> Json | None:
        """The schema to enforce, unless this server has refused it."""
        self._sent_schema = ""
        if self.request.schema is None:
            return None
        schema = dict(self.request.schema)
        text = json.dumps(schema)
        self.schema_refused = self._refused(text)
        if self.schema_refused:
            return None
        self._sent_schema = text
        return schema

    def _tool_call(self, call_id: object, name: str, arguments: object) -> ToolCall:
        if not isinstance(name, str):
            raise TypeError
        name = next((tool.name for tool in self.request.tools if alias(tool.name) == name), name)
        return ToolCall(str(call_id or ""), name, parse_arguments(arguments))


def alias(tool: str) -> str:
    """A tool's name as providers allow it: up to 64 ASCII letters, digits, `_` and `-`."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64]
    return tool if plain == tool else f"{plain[:55]}_{zlib.crc32(ascii(tool).encode()):08x}"


def parse_arguments(arguments: object) -> Json | str:
    """A JSON object, nothing at all as an empty one, and anything else as the text that it was."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        value = json.loads(text.strip() or "null", parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return text
    return {} if value is None else value if isinstance(value, dict) else text


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def calls_of(message: Message) -> list[tuple[str, str, Json]]:
    """The id, name and arguments of an assistant's calls, fit to send back.

    Servers refuse a history that holds malformed arguments, so those go back empty.
    """
    calls = (
        ToolCall(**c) if isinstance(c, Mapping) else c for c in message.get("tool_calls") or ()
    )
    return [
        (call.id, alias(call.name), {} if isinstance(call.arguments, str) else dict(call.arguments))
        for call in calls
    ]


def text_of(message: Message) -> str:
    """What an assistant said. Its reasoning is left out, or every later turn would pay for it."""
    return reply_or_nothing(message.get("text") or "")


def state_of(message: Message, provider: str) -> Any:
    """What this provider, and not one that the run used earlier, left on a message."""
    state = message.get("provider_state")
    return state.get(provider) if isinstance(state, Mapping) else None


def counts(**tokens: object) -> Usage:
    """Some servers send -1 for a count that they do not know, which must not lower a cost."""
    return {name: n for name, n in tokens.items() if type(n) is int and 0 <= n <= MAX_INT}
