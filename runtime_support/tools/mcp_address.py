"""Where an MCP server is: a command or a URL, after any `NAME=value` settings."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..errors import SetupError

_SETTING = re.compile(r"([\w-]+)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))")
_NAMES_A_SECRET = re.compile(r"key|token|secret|pass|pwd|auth|bearer|header|cookie|cred", re.I)
_IN_A_URL = re.compile(r"(?<=://)[^/]*(?=@)|(?<=\?).+")
_RANDOM = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{24,}")
_HIDDEN = "***"


class McpAddress:
    """Settings are a command's environment variables, or a URL's headers.

    `$NAME` in one is read from this process's environment, which keeps it off the command line.
    """

    def __init__(self, command_or_url: str | Sequence[str | os.PathLike[str]]) -> None:
        words = _split(command_or_url)
        self._settings: dict[str, str] = {}
        while words and (setting := _SETTING.fullmatch(words[0])):
            self._settings[setting[1]] = setting[2]
            del words[0]
        if not words:
            raise SetupError("an MCP server needs a command or a URL, and this is empty")
        self.words = words
        self.url = words[0] if words[0].lower().startswith(("http://", "https://")) else None
        typed = [*(f"{name}={value}" for name, value in self._settings.items()), *words]
        shown = [*map(_without_secret, ["", *typed], typed)]
        self.has_secret = shown != typed
        self._shown = " ".join(shown)
        if self.url and words[1:]:
            raise SetupError(f"nothing may follow the URL of an MCP server: {self}")

    def __str__(self) -> str:
        """Without what may be a secret."""
        return self._shown

    def settings(self, more: Mapping[str, str] | None) -> dict[str, str]:
        def value_of(found: re.Match[str]) -> str:
            if (name := found[1] or found[2]) not in os.environ:
                raise SetupError(f"the MCP server `{self}` needs the variable {name}: set it")
            return os.environ[name]

        read = {name: _VARIABLE.sub(value_of, value) for name, value in self._settings.items()}
        return read | dict(more or {})


def _split(given: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    if not isinstance(given, str):
        return [os.fspath(word) for word in given]
    try:
        return shlex.split(given.replace("\\", "\\\\") if os.name == "nt" else given)
    except ValueError as error:
        raise SetupError(f"cannot read the command of an MCP server: {error}") from None


def _without_secret(before: str, word: str) -> str:
    after_flag = before.startswith("-") and "=" not in before and not word.startswith("-")
    if after_flag and (before == "-H" or _NAMES_A_SECRET.search(before)):
        return _HIDDEN
    if setting := _SETTING.fullmatch(word):
        name, value = setting.groups()
        if _VARIABLE.fullmatch(value.removeprefix("Bearer ")):
            return word
        if _NAMES_A_SECRET.search(word if re.search(r"[=:{]", value) else name):
            return f"{name}={_HIDDEN}"
    if "://" in word:
        word = _IN_A_URL.sub(_HIDDEN, word)
    elif os.sep in word:
        return word
    return _RANDOM.sub(_HIDDEN, word)
