"""The JSON in a reply: where it stands, and what it says. Nothing here knows the wanted type."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from ..limits import MAX_SLOPPY_JSON_CHARS
from .shapes import Mismatch

_MAX_DEPTH = 200
_MOST_BRACKETS = 50_000
"""How many bracketed passages are looked at in one reply."""

# A string or comment that is never closed runs to the end, so no text is scanned twice.
_STRING = r""""(?:[^"\\]++|\\.?)*+"?|(?<!\w)'(?:[^'\\]++|\\.?)*+'?"""
_COMMENT = r"(?://|\#[ \t])[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
_GAP = rf"(?:\s++|{_COMMENT})*+"
_FENCE = r"(?:```++|~~~++)"


class Members(tuple[tuple[str, Any], ...]):
    """The keys and values of an object as written, with any repeats."""


# Reading JSON

_LOST_BACKSLASH = re.compile(
    r"""\\(?:(?<!\\\\)(?:frac|forall|beta|begin|boxed|binom|bar\{|times|theta|text[a-z]*\{"""
    r"""|right[^a-z]|rightarrow|rho\b|neq\b|nabla)|(?<=["'][C-Z]:\\)[bfrt]|(?<=["'][CD]:\\)n[a-z])"""
)
"""A backslash of LaTeX or of a Windows path that happens to make a JSON escape."""
_ESCAPE = re.compile(r"""\\(["'\\/bfnrt]|u[0-9a-fA-F]{4})|\\(x[0-9a-fA-F]{2}|U000|\W|_)?""")
_TOKEN = re.compile(
    rf"(?P<text>{_STRING}|(?<![\w.+$-])(?:[^\W\d]|\$)[\w$]*+)(?P<colon>{_GAP}:)?"
    rf"|{_COMMENT}|(?P<number>(?<![\w.+-])[-+]?(?=[\d_]*+[.eE])[\w.+-]++)",
    re.DOTALL,
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_LINE_BREAKS = {ord(char): f"\\u{ord(char):04x}" for char in "\n\r\u2028\u2029"}
_BACKSLASHES = "a backslash in a string is not escaped; write each one as \\\\"


def read_strict(text: str) -> Any:
    """The dicts and lists of standard JSON that repeats no key. Raises `ValueError` otherwise."""
    import msgspec

    if "\\" in text and ("\\u003" in text or _LOST_BACKSLASH.search(text)):
        raise ValueError("its escapes need a closer look")
    try:
        data = msgspec.json.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    # Each key has a colon, so a value that lost a key has fewer colons than its text.
    if msgspec.json.encode(data).count(b":") != text.count(":"):
        raise ValueError("a key is repeated")
    return data


def read_sloppy(text: str) -> Any:
    """JSON5 or a Python literal, with objects as `Members` and fractions as `Decimal`.

    pyjson5 would round numbers, keep the last of two keys and drop the backslash of `\\d`, so the
    tokens are rewritten first: a key gets its position, and a fraction becomes `{"": "3.0"}`.
    """
    import pyjson5

    if len(text) > MAX_SLOPPY_JSON_CHARS:
        return _read_long(text)
    try:
        text.encode()
        return _restored(pyjson5.decode(_TOKEN.sub(_rewritten, text), maxdepth=_MAX_DEPTH))
    except pyjson5.Json5ExtraData:
        problem = "other text follows the value; give the value alone"
    except pyjson5.Json5DecoderException as error:
        # Its positions are those of the rewritten text.
        problem = re.sub(r"(?: starting)? near \d+|\bb(?=')", "", error.message or "")
        problem = re.sub(r"U\+(\w+)", lambda code: repr(chr(int(code[1], 16))), problem)
    except Mismatch:
        raise
    except (ValueError, ArithmeticError):
        problem = "a malformed number or character"
    raise Mismatch(f"reply holds no valid JSON ({problem})")


def _read_long(text: str) -> Any:
    """Rewriting so many tokens would take seconds, so only standard JSON is read."""
    import json

    import msgspec

    if _LOST_BACKSLASH.search(text):
        raise Mismatch(_BACKSLASHES)
    try:
        msgspec.json.decode(text)  # Unlike `json`, it refuses NaN and lone surrogates.
        return json.loads(text, object_pairs_hook=Members, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        raise Mismatch(
            f"reply holds no valid JSON (over {MAX_SLOPPY_JSON_CHARS:,} characters, it must be "
            "standard JSON, with double quotes and no comments or trailing commas)"
        ) from None


def _rewritten(token: re.Match[str]) -> str:
    text = token["text"]
    if text is None:
        return f'{{"":"{token[0]}"}}' if token["number"] else _spaced(token[0])
    if text[0] in "\"'":
        text = _escaped(text)
    elif token["colon"]:
        text = f'"{text}"'
    if token["colon"]:
        return f"{text[0]}{token.start()} {text[1:]}:"
    return _PYTHON_WORDS.get(text, text)


def _spaced(comment: str) -> str:
    return comment if comment.startswith("/*") else " "  # pyjson5 refuses one left open.


def _escaped(string: str) -> str:
    """A quoted string as JSON5. Its backslashes are all escapes, or else none of them is."""
    if "\\" in string:
        escapes, unclear = zip(*_ESCAPE.findall(string), strict=True)
        if any(unclear) or any(escapes) != all(escapes) or _LOST_BACKSLASH.search(string):
            raise Mismatch(_BACKSLASHES)
        if not any(escapes):
            string = string.replace("\\", "\\\\")
    return string if string.isprintable() else string.translate(_LINE_BREAKS)


def _restored(data: Any) -> Any:
    if type(data) is list:
        return [*map(_restored, data)]
    if type(data) is not dict:
        return data
    if "" in data:
        return Decimal(data[""])
    return Members((key.partition(" ")[2], _restored(value)) for key, value in data.items())


# Finding JSON among prose


class Passage(NamedTuple):
    text: str
    flaw: str = ""
    """Why it cannot be the answer even if it fits the type."""


_A_PART = "a part stands outside the brackets"
_AN_ASIDE = "this looks like a footnote or an error code; give the value with no other text"
_OPENING = re.compile(
    rf"""\{{{_GAP}(?P<object>["'}}]|[\w$]++\s*+:|\Z)?"""
    rf"""|(?P<row>\[[^\[\]{{}}\n"',]*+,[^\[\]{{}}\n"'/\#]*+\])"""
    rf"""|\[(?![.,;]\s)(?:[-+.,\s]++|\d\w*+|{_COMMENT}|[Tt]rue|[Ff]alse|null|None)*+"""
    rf"""(?P<list>["'\]{{]|\[(?![.,;])|\w*+\Z|{_FENCE})?"""
)
_INSIDE = re.compile(
    rf"""(?:[^{{}}\[\]"'/\#`~]++|{_STRING}|{_COMMENT}|(?!{_FENCE})['/\#`~])*+"""
    rf"(?:([{{\[])|([}}\]])|({_FENCE})|\Z)",
    re.DOTALL,
)
_BEFORE = re.compile(rf"(?:\n|(?<![\"'])[:：]|</\w++>|{_FENCE}\w*+)(?:[^\S\n]|[`*]|<[\w|]++>)*+\Z")
_AFTER = re.compile(
    rf"(?:[^\S\n]|[`*~.;。]|</?[\w|]++>|/\*[^*\n]*+\*/)*+(?:\n|\Z|//|\# )|[ \t]*+{_FENCE}"
)
_CONTINUED = re.compile(r"""\s*+(?:[}\]]|,\s*+(?:[{\["']|\Z)|,[^\S\n]*+\n|"[^"\n]*+"\s*+:)""")
_FENCED_LINE = re.compile(
    rf"(?m)^[ \t]*+{_FENCE}[\w \t\r]*+\n(?=\s*+([^\n]++)\s*+{_FENCE}[ \t\r]*+$)"
)
_SCALAR = r"[*`]*+(-?\d++(?:\.\d++)?|true|false|null)[*`]*+"
_SCALAR_LINE = re.compile(rf"(?m)^[ \t]*+{_SCALAR}[ \t\r]*+$")
_SCALAR_AFTER_COLON = re.compile(rf"[^\d\n:]*+:\**+\s++{_SCALAR}\.?")
_ENDS_IN_FOOTNOTE = re.compile(
    r"(?i)\b(?:see|(?:source|ref|reference|citation|footnote)s?)[\s*:：]++\[\d[\d, ]*+\]\Z"
)
_ERROR_CODE = re.compile(r"(?i)[\w *]*\berror(?: code)?\**+:")


def passages(reply: str) -> Iterator[Passage]:
    """The JSON in a fence, on lines of its own, or from a colon to the end of a line.

    What stands inside a sentence is passed over with all that it holds. What breaks off is given
    wherever it starts, so that a part of it is never taken for the whole.
    """
    reply, at = f"\n{reply}", 0
    edges = [0]
    for _ in range(_MOST_BRACKETS):
        if not (opening := _OPENING.search(reply, at)):
            yield from _lone_scalars(reply, [*edges, len(reply)])
            return
        start, at = opening.span()
        if opening.lastgroup is None:  # Prose, such as `[0, 5)` or `{name}`.
            continue
        at, closed = _end_of(reply, start)
        edges += start, at
        text = reply[start:at]
        if not closed:
            yield Passage(text, _A_PART)
        elif (continued := _CONTINUED.match(reply, at)) or _AFTER.match(reply, at):
            is_checkbox = text == "[ ]"
            if not is_checkbox and _BEFORE.search(reply, max(0, start - 200), start):
                is_footnote = _ENDS_IN_FOOTNOTE.search(reply, max(0, start - 40), at)
                yield Passage(text, _A_PART if continued else _AN_ASIDE if is_footnote else "")
    raise Mismatch("reply holds too many brackets outside its JSON; give only the JSON value")


def _end_of(reply: str, start: int) -> tuple[int, bool]:
    """Where the brackets that open at `start` end, and whether they are closed there."""
    depth = 0
    for token in _INSIDE.finditer(reply, start):
        if token[1]:
            depth += 1
            if depth > _MAX_DEPTH:
                raise Mismatch("reply holds no valid JSON (it is nested too deeply)")
        elif token[2]:
            depth -= 1
            if depth == 0:
                return token.end(), True
        elif token[3]:
            return token.start(3), False
    return len(reply), False


def _lone_scalars(reply: str, edges: list[int]) -> Iterator[Passage]:
    """A fence's only line, and a number or constant that has a line or ends `Answer: 3`.

    `edges` has the start and end of each stretch of prose. A fence elsewhere is part of a string.
    """
    stretches = zip(edges[::2], edges[1::2], strict=True)
    prose = "[]".join(reply[start:end] for start, end in stretches).strip()
    fenced = _FENCED_LINE.finditer(reply)
    lines = [found[1].strip() for found in fenced if bisect_right(edges, found.start()) % 2]
    if prose.count("```") % 2 == 0:  # Or else the reply, and perhaps the number, is cut off.
        lines += _SCALAR_LINE.findall(prose)
    if found := _SCALAR_AFTER_COLON.fullmatch(prose):
        lines.append(found[1])
    flaw = _AN_ASIDE if found and _ERROR_CODE.match(prose) else ""
    scalars = (line for line in dict.fromkeys(lines) if line[0] not in "{[" or line == "[ ]")
    return (Passage(line, flaw) for line in scalars)
