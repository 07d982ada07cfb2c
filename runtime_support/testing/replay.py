"""A client that answers with the replies of a stored run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

from ..contracts.rules import is_retry
from ..contracts.schemas import as_stored_by_1_0
from ..core import events as e
from ..core.adapter import as_model_client
from ..core.attachments import FileLimits
from ..core.calls import AgentTurn, ModelRequest
from ..core.client import ModelClient
from ..core.conversation import digest
from ..core.event_parsing import parse_event
from ..core.site import EMIT
from ..errors import LLMError, StoreError
from ..trace import TraceEvent

if TYPE_CHECKING:
    from ..store import RunStore


@dataclass
class _Recording:
    """What one site asked first, and the replies that it got."""

    model: str
    prompt: str
    system: str | None
    is_agent: bool
    files: str
    turns_before: str
    replies: list[AgentTurn | e.Produced] = field(default_factory=list)
    observations: list[str] = field(default_factory=list)
    """What an agent's tools answered."""
    failure: str | None = None
    """Why the call after the last reply failed, if a `catch` took that."""
    fallbacks: list[str] = field(default_factory=list)
    """The models that an agent went on to."""
    given_up: list[str] = field(default_factory=list)
    """The models that any other step asked in vain, before this one."""


class ReplayClient(ModelClient):
    """Gives each step the replies that it got in a stored run, as long as it asks the same.

    A call that is new, or whose model, prompt, system text, history, files or tool results have
    changed, goes to `fallback`, or else fails and says what changed. With `ignore_changes`, a
    step gets its old replies whatever it asks. `replayed` and `missed` list the sites of the
    calls of each kind.

    A run with this client is a dry run, with a real fallback too. Tools with side effects are not
    called, unless `skips_effects` is False. One client serves one run at a time.
    """

    dry_run = True
    file_limits = FileLimits()

    def __init__(
        self,
        store: RunStore,
        run_id: str,
        *,
        fallback: object = None,
        ignore_changes: bool = False,
        skips_effects: bool = True,
    ) -> None:
        if (run := store.get_run(run_id)) is None:
            raise StoreError(f"there is no run {run_id} in {store.path}")
        self.inputs = run.inputs
        self.replayed: list[str] = []
        self.missed: list[str] = []
        self.skips_effects = skips_effects
        self._run_id = run_id
        self._fallback = as_model_client(fallback)
        self._has_fallback = fallback is not None
        self._ignore_changes = ignore_changes
        self._recordings = _recordings(store.load_events(run_id), store.load_messages(run_id))
        self._progress: dict[str, tuple[str, int]] = {}
        """For each site, the first prompt of the step under way and the retries since."""

    def respond(self, request: ModelRequest) -> AgentTurn:
        return self._replay(request) or self._fallback.respond(request)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        return self._replay(request) or await self._fallback.arespond(request)

    def _replay(self, request: ModelRequest) -> AgentTurn | None:
        recorded = self._recordings.get(request.site)
        if (
            recorded
            and request.fallbacks
            and request.model in {*recorded.given_up} - {recorded.model}
        ):
            raise LLMError(f"in run {self._run_id}, the step went on to this model's fallback")
        found = self._find(request)
        if isinstance(found, AgentTurn):
            self.replayed.append(request.site)
            return found
        self.missed.append(request.site)
        if not self._has_fallback:
            raise LLMError(
                f"run {self._run_id} has no reply to replay: {found}. "
                "Give ReplayClient a fallback= client to answer such calls",
                shared=True,
            )
        return None

    def _find(self, request: ModelRequest) -> AgentTurn | str:
        """The recorded reply, or why there is none."""
        recorded = self._recordings.get(request.site)
        if request.history is not None:  # Only the step's own turns count, and only an agent's.
            own = (request.messages or ())[len(request.history) :]
            request = replace(request, messages=own if recorded and recorded.is_agent else None)
        prompt, index = self._position(request)
        if recorded is None or recorded.is_agent != (request.messages is not None):
            return "it has no such step"
        if not self._ignore_changes and (change := _change(recorded, request, prompt)):
            return change
        if index < len(recorded.replies):
            return _as_turn(recorded.replies[index], request)
        if recorded.failure is not None:
            raise LLMError(recorded.failure)
        return f"the step did not get as far as call {index + 1} in it"

    def _position(self, request: ModelRequest) -> tuple[str, int]:
        """The step's first prompt, and how many replies it has had."""
        if request.messages is not None:
            return request.prompt, sum(each["role"] == "assistant" for each in request.messages)
        first, retries = self._progress.get(request.site, (request.prompt, 0))
        again = is_retry(request.prompt, first)
        position = (first, retries + 1) if again else (request.prompt, 0)
        self._progress[request.site] = position
        return position


def _change(recorded: _Recording, request: ModelRequest, prompt: str) -> str | None:
    results = [each["content"] for each in request.messages or () if each["role"] == "tool"]
    if recorded.prompt in as_stored_by_1_0(prompt, request.schema):
        prompt = recorded.prompt
    model = recorded.model if request.model in recorded.fallbacks else request.model
    pairs = [
        ("model", recorded.model, model),
        ("prompt", recorded.prompt, prompt),
        ("list of files", recorded.files, _listed(file.reference() for file in request.files)),
        ("history", recorded.turns_before, digest(request.history) if request.history else ""),
        ("system text", recorded.system or "", request.system or ""),
        *(
            ("result of a tool", *pair)
            for pair in zip(recorded.observations, results, strict=False)
        ),
    ]
    for subject, old, new in pairs:
        if old != new:
            start = max(0, len(commonprefix([old, new])) - 20)
            return f"the {subject} has changed, from {old[start:][:80]!r} to {new[start:][:80]!r}"
    return None


def _listed(files: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(f"{file['name']} ({file['sha256'][:16]})" for file in files)


def _recordings(
    events: Iterable[TraceEvent], messages: Mapping[str, list[dict[str, Any]]]
) -> dict[str, _Recording]:
    """By site. Where a resumed run started a step again, the last start counts."""
    found: dict[str, _Recording] = {}
    attached: dict[str, str] = {}
    continued: dict[str, str] = {}
    given_up: dict[str, list[str]] = {}
    for event in map(parse_event, events):
        recorded = found.get(event.site)
        match event:
            case e.Continued():
                continued[event.site] = event.sha256
            case e.Attached():
                attached[event.site] = _listed(event.files)
            case e.ModelCalled() if recorded and is_retry(event.prompt, recorded.prompt):
                pass
            case e.ModelCalled() | e.AgentStarted():
                is_agent = isinstance(event, e.AgentStarted)
                found[event.site] = _Recording(
                    event.model,
                    event.prompt,
                    event.system,
                    is_agent,
                    attached.get(event.site, ""),
                    continued.get(event.site, ""),
                )
                found[event.site].given_up = given_up.get(event.site, [])
            case e.FellBack() if recorded and recorded.is_agent:
                recorded.fallbacks.append(event.fallback)
            case e.FellBack():
                given_up.setdefault(event.site, []).append(event.model)
            case e.Produced() if emit := found.get(f"{event.site}/{EMIT}"):
                # The output of a `call` step is the reply to its workflow's `emit llm`.
                emit.replies.append(AgentTurn(str(event.output)))
            case _ if recorded is None:
                pass
            case e.AgentReplied():
                recorded.replies.append(AgentTurn(event.text, event.tool_calls))
            case e.ToolCalled(for_model=True):
                recorded.observations.append(event.result.value)
            case e.FailureCaught(kind="model"):
                recorded.failure = event.message.partition(" failed: ")[2] or event.message
            case e.ToolDenied():
                recorded.observations.append(event.result)
            case e.Rejected() if not recorded.is_agent:
                recorded.replies.append(AgentTurn(event.reply))
            case e.RouteChose(resumed=False):
                recorded.replies.append(AgentTurn(event.reply or event.label))
            case e.Produced(reply=None) if added := messages.get(event.site):
                # The trace leaves out how the JSON was spelled, and a later history depends on it.
                recorded.replies.append(AgentTurn(added[-1]["text"]))
            case e.Produced():
                recorded.replies.append(event)
            case e.Emitted():
                recorded.replies.append(AgentTurn(str(event.output)))
    return found


def _as_turn(recorded: AgentTurn | e.Produced, request: ModelRequest) -> AgentTurn:
    if isinstance(recorded, AgentTurn):
        return replace(recorded)
    if recorded.reply:
        return AgentTurn(recorded.reply)
    # The trace holds nothing but the output, so this is a reply that gives it.
    if isinstance(recorded.output, str) and request.schema is None:
        return AgentTurn(recorded.output)
    return AgentTurn(json.dumps(recorded.output, ensure_ascii=False))
