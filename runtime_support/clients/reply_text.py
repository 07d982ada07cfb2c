"""What of a provider's text is its reply, whether the text comes whole or in pieces."""

from ..contracts.reasoning import ReasoningFilter
from .failures import Failure


def well_formed(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reply_of(text: str, *, calls_tools: bool) -> str:
    pieces = ReplyFilter()
    reply = pieces.feed(text) + pieces.rest()
    if pieces.unfinished and not calls_tools:
        raise Failure(pieces.unfinished)
    return reply


class ReplyFilter(ReasoningFilter):
    """Also keeps each piece well formed."""

    _half = ""
    """The first of a surrogate pair, whose second is in the next piece."""

    def feed(self, piece: str) -> str:
        text, self._half = self._half + super().feed(piece), ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return well_formed(text)

    def rest(self) -> str:
        return well_formed(self._half + super().rest())
