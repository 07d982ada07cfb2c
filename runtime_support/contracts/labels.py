"""Which label a reply is. A label is never picked out of a sentence."""

from collections.abc import Mapping, Sequence

from ..errors import LLMError
from .reasoning import without_reasoning

_PUNCTUATION = "\"'`.,:;!"
_DECORATION = _PUNCTUATION + "*_“”‘’„«»‹›「」『』。，：；！、 \t\r\n"


class LabelSet:
    """The labels of a route or `one_of`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        self._whole = {label.casefold(): label for label in labels}
        self._trimmed: list[tuple[str, dict[str, str | None]]] = []
        for noise in (_PUNCTUATION, _DECORATION):
            owners: dict[str, str | None] = {}
            for label in labels:
                if key := _trim(label, noise):
                    owners[key] = None if key in owners else label
            self._trimmed.append((noise, owners))

    def find(self, reply: str) -> str | None:
        """The label that a reply is, after any reasoning, or None if not just one."""
        if (label := self.match(reply)) is not None:
            return label
        try:
            return self.match(without_reasoning(reply, free_text=False))
        except LLMError:
            return None

    def match(self, reply: str) -> str | None:
        """The label that a text is, ignoring ever more noise."""
        for whole in (reply.casefold(), reply.strip().casefold()):
            if whole in self._whole:
                return self._whole[whole]
        for noise, owners in self._trimmed:
            if (key := _trim(reply, noise)) in owners:
                return owners[key]
        return None


def explained(means: Mapping[str, str]) -> str:
    """What labels mean, a line for each, as a model is told."""
    return "\n".join(f"{label}: {meaning}" for label, meaning in means.items())


def unusable_labels(labels: Sequence[str]) -> str | None:
    """Why a reply could not be matched to just one of these labels, if it could not."""
    if not labels:
        return "is empty"
    seen: dict[str, str] = {}
    for label in labels:
        if not (key := label.strip().casefold()):
            return "has a blank value"
        if (first := seen.get(key)) == label:
            return f"has {label[:80]!r} twice"
        if first is not None:
            return f"has {first[:80]!r} and {label[:80]!r}, which differ only in case or spaces"
        seen[key] = label
    return None


def _trim(text: str, noise: str) -> str:
    return text.strip().strip(noise).strip().casefold()
