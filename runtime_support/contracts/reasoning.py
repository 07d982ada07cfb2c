"""Telling a model's reasoning from its reply, where a server sends both as one text.

Reasoning comes first, between two marks. Some servers put the opening mark in the prompt, so the
text has only the closing one. A mark in quotes, in code or inside a sentence is just a mention.
"""

import re
from collections.abc import Mapping

from ..errors import LLMError

MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_WITH_PLAIN_TAGS = MARKS | {"<thought>": "</thought>", "<reasoning>": "</reasoning>"}
"""A prompt may ask for these two, so they stay in a reply that is free text."""

_AROUND_REPLY = {
    "<|begin_of_solution|>": "<|end_of_solution|>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
}
_CLOSING = "|".join(map(re.escape, _WITH_PLAIN_TAGS.values()))
_SPACE = re.compile(r"\s*")
_LINE_END = re.compile(r"[ \t]*\r?\n")
_MOST_MENTIONS = 16


class ReadByVersion1(str):
    """A reply that version 1.0 has acted on. A replay must read it as that did, marks and all."""


def without_reasoning(text: str, *, free_text: bool = True) -> str:
    """The reply in a text. Raises `LLMError` if the text ends while the model is reasoning.

    If the reply has to be a label or a value, and not `free_text`, more counts as reasoning.
    """
    if type(text) is ReadByVersion1:
        return str(text)
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return text
    marks = MARKS if free_text else _WITH_PLAIN_TAGS
    pieces = ReasoningFilter(marks)
    text = pieces.feed(text) + pieces.rest()
    openings = {closing: opening for opening, closing in marks.items()}
    for _, mark in zip(range(_MOST_MENTIONS), re.finditer(_CLOSING, text), strict=False):
        before, after = text[: mark.start()], text[mark.end() :]
        if mark[0] not in openings or (free_text and openings[mark[0]] in before):
            continue
        if not _is_mention(before, after, free_text):
            text = after.lstrip()
            break
    for opening, closing in _AROUND_REPLY.items():
        if text.startswith(opening):
            return text.removeprefix(opening).rstrip().removesuffix(closing).strip()
    return text


def reply_or_nothing(text: str) -> str:
    """The reply in a text, which is empty if the text ends while the model is reasoning."""
    try:
        return without_reasoning(text)
    except LLMError:
        return ""


def _is_mention(before: str, after: str, free_text: bool) -> bool:
    """Whether the closing mark between these texts is part of what the model says."""
    line = before.rpartition("\n")[2]
    in_code = before.count("```") % 2 or line.replace("```", "").count("`") % 2
    if in_code or line.count('"') % 2:
        return True
    if not after.strip():
        return free_text
    last = before.rstrip()[-1:]
    touches_word = bool(line[-1:].strip())
    in_sentence = bool(line.strip()) and not touches_word and last not in ".!?。"
    if not _LINE_END.match(after):
        if after[0] in "'”’),.;:" or line.endswith(("'", "“", "‘", "(")):
            return True
        stands_apart = not touches_word and bool(line or after[0].isspace())
        return stands_apart if free_text else in_sentence
    return free_text and (in_sentence or last == ":")


class ReasoningFilter:
    """Drops the marked reasoning that a text begins with, as the text comes in pieces."""

    def __init__(self, marks: Mapping[str, str] = MARKS) -> None:
        self._marks = marks
        self._replying = False
        self._closing = ""
        """What ends the reasoning that the text is now inside."""
        self._reasoned = False
        self._held = ""
        """What may be the start of a mark."""
        self._skipped: list[str] = []
        """The text since the last closing mark, which is the reply if it proves no reasoning."""

    def feed(self, piece: str) -> str:
        """The text that this piece adds to the reply."""
        if self._replying:
            return piece
        text, self._held, at = self._held + piece, "", 0
        while True:
            if self._closing:
                end = text.find(self._closing, at)
                if end < 0:
                    return self._wait(text, at, max(at, len(text) - len(self._closing)))
                at, self._closing = end + len(self._closing), ""
                self._skipped, self._reasoned = [], True
            space = _SPACE.match(text, at)
            assert space
            at = space.end()
            if not self._reasoned:
                self._skipped.append(space[0])
            if opening := next((mark for mark in self._marks if text.startswith(mark, at)), ""):
                at, self._closing = at + len(opening), self._marks[opening]
                self._skipped.append(opening)
            elif any(mark.startswith(text[at : at + len(mark)]) for mark in self._marks):
                return self._wait(text, at, at)
            else:
                self._replying = True
                skipped, self._skipped = self._skipped, []
                return "".join(skipped) + text[at:]

    def rest(self) -> str:
        """What was held back, once the text has ended. Raises `LLMError` if that is reasoning."""
        text = "".join(self._skipped) + self._held
        if self._closing:
            # Reasoning starts right after its mark or on a new line, unlike "<think> is a tag".
            opening = next(mark for mark, end in self._marks.items() if end == self._closing)
            if not re.match(" [a-z]", text.partition(opening)[2]):
                raise LLMError(f"the model stopped while reasoning, before {self._closing}")
        return text

    def _wait(self, text: str, start: int, end: int) -> str:
        self._skipped.append(text[start:end])
        self._held = text[end:]
        return ""
