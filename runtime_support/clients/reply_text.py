"""What of a model's text is its reply, whether the text comes whole or in pieces."""

import re

from .failures import Failure

_TAGS = ("<think>", "<thinking>")
_OPENING = re.compile(r"<(think|thinking)>")
_SPACE = re.compile(r"\s*")


def well_formed(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reply_of(text: str, *, calls_tools: bool) -> str:
    if "<think" not in text:
        return well_formed(text)
    pieces = ReplyFilter()
    reply = pieces.feed(text) + pieces.rest()
    if pieces.closing_tag and not calls_tools:
        raise Failure(f"the model stopped while reasoning, before {pieces.closing_tag}")
    return reply


class ReplyFilter:
    """Drops the `<think>` blocks that a text begins with. Tags later on are part of the reply."""

    def __init__(self) -> None:
        self.closing_tag = ""
        """What ends the block that the text is now inside."""
        self._replying = self._thought = False
        self._held = ""
        self._indent: list[str] = []

    def feed(self, piece: str) -> str:
        """The text that this piece adds to the reply."""
        text, self._held = self._held + piece, ""
        if not self._replying:
            text = self._skip_reasoning(text)
        if "\ud800" <= text[-1:] <= "\udbff":  # the pair's second half is in the next piece
            text, self._held = text[:-1], text[-1]
        return well_formed(text)

    def rest(self) -> str:
        """What was held back, once the text has ended."""
        return "" if self.closing_tag else well_formed(self._release_indent() + self._held)

    def _skip_reasoning(self, text: str) -> str:
        at = 0
        while True:
            if self.closing_tag:
                end = text.find(self.closing_tag, at)
                if end < 0:
                    self._held = text[at:][-len(self.closing_tag) :]
                    return ""
                at, self.closing_tag = end + len(self.closing_tag), ""
            space = _SPACE.match(text, at)
            assert space
            self._indent.append(space[0])
            at = space.end()
            if opening := _OPENING.match(text, at):
                at, self.closing_tag, self._thought = opening.end(), f"</{opening[1]}>", True
            elif any(tag.startswith(text[at:]) for tag in _TAGS):
                self._held = text[at:]
                return ""
            else:
                self._replying = True
                return self._release_indent() + text[at:]

    def _release_indent(self) -> str:
        indent, self._indent = "".join(self._indent), []
        return "" if self._thought else indent
