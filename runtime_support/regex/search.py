"""Proposes texts that may match several regular expressions at once.

Each pattern becomes a *thread*: the parts that it has still to match. A lookahead starts another
thread. A breadth-first search appends only characters that every thread accepts, and proposes the
text when all threads have ended. Negative lookarounds, lookbehinds and atomic groups are not
modelled, so the caller tests each proposal, and later rounds of the search vary their choices.
"""

from __future__ import annotations

import re
import string
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from random import Random
from typing import Any, NamedTuple

from .cost import parser

_compiler: Any = import_module("re._compiler")

_ROUNDS = 120
_STEPS = 300_000
_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " \n\t" + "éÉ中٣…\xa0\x7f"


@dataclass(frozen=True, eq=False)
class _Choice:
    arms: Sequence[_Thread]


@dataclass(frozen=True, eq=False)
class _Ahead:
    thread: _Thread


@dataclass(frozen=True, eq=False)
class _After:
    """Goes on with `then` if the last character (or none) matches `last`, else with `otherwise`."""

    last: re.Pattern[str]
    then: _Thread
    otherwise: _Thread


@dataclass(frozen=True)
class _Repeat:
    body: _Choice
    least: int
    most: int | None


@dataclass(frozen=True)
class _Mark:
    group: tuple[int, int]
    closes: bool


@dataclass(frozen=True)
class _Backreference:
    group: tuple[int, int]


# A compiled pattern takes one character. None ends a lookahead, whatever follows.
_Part = re.Pattern[str] | _Choice | _Ahead | _After | _Repeat | _Mark | _Backreference | None
_Thread = tuple[_Part, ...]

_FAIL: _Thread = (_Choice(()),)
_WORD, _NEWLINE = re.compile(r"\w"), re.compile(r"\n")
_BEFORE_WORD: _Thread = (_Ahead((_WORD, None)),)
_NOT_BEFORE_WORD: _Thread = (_Ahead((_Choice([(), (re.compile(r"\W"), None)]),)),)


def candidates(patterns: Sequence[str], max_chars: int | None) -> Iterator[str]:
    """Distinct texts, neither empty nor with whitespace at an end, that are worth testing."""
    trees = [parser.parse(pattern) for pattern in patterns]
    proposed = set()
    steps = _STEPS
    for number in range(_ROUNDS):
        search = _Search(number, steps, max_chars)
        for text in search.run(trees):
            if text not in proposed:
                proposed.add(text)
                yield text
        steps = search.steps
        if steps <= 0:
            return


class _State(NamedTuple):
    text: str
    marks: Mapping[_Mark, int]
    moving: tuple[_Thread, ...]
    waiting: tuple[_Thread, ...] = ()
    """Threads that need a character next, or have ended."""


class _Search:
    """One round. The first takes the plainest choices; later ones shuffle and lengthen them."""

    def __init__(self, number: int, steps: int, max_chars: int | None) -> None:
        self.steps = steps
        self._number = number
        self._random = Random(number)
        self._max_chars = max_chars
        self._alphabet = list(_ALPHABET)
        self._accepted: dict[frozenset[re.Pattern[str]], list[list[str]]] = {}

    def run(self, trees: Sequence[Any]) -> Iterator[str]:
        threads = tuple(self._thread(tree, tree.state.flags, i) for i, tree in enumerate(trees))
        if self._number:
            self._random.shuffle(self._alphabet)
        queue = deque([_State("", {}, threads)])
        seen = set()
        while queue and self.steps > 0:
            state = queue.popleft()
            self.steps -= 1
            key = (state.moving, state.waiting, _kind(state.text[-1:]))
            if key in seen:
                continue
            seen.add(key)
            if state.moving:
                queue.extendleft(reversed(_move(state)))
            elif all(state.waiting):
                queue.extend(self._append(state))
            elif not any(state.waiting) and state.text and not state.text[-1].isspace():
                yield state.text

    def _append(self, state: _State) -> Iterator[_State]:
        if len(state.text) == self._max_chars:
            return
        tests = frozenset(t[0] for t in state.waiting if isinstance(t[0], re.Pattern))
        if tests not in self._accepted:
            kinds: dict[str, list[str]] = {}
            for char in self._alphabet:
                if all(test.fullmatch(char) for test in tests):
                    kinds.setdefault(_kind(char), []).append(char)
            self._accepted[tests] = list(kinds.values())
            self.steps -= 10
        rests = tuple(dict.fromkeys(thread[1:] for thread in state.waiting))
        for chars in self._accepted[tests]:
            char = self._random.choice(chars) if self._number % 2 else chars[0]
            if state.text or not char.isspace():
                yield _State(state.text + char, state.marks, rests)

    def _thread(self, tree: Any, flags: int, owner: int) -> _Thread:
        return tuple(part for node in tree for part in self._parts(node, flags, owner))

    def _parts(self, node: Any, flags: int, owner: int) -> _Thread:
        op, argument = node
        match op.name:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return (self._character(node, flags),)
            case "AT":
                return _anchor(argument.name, bool(flags & re.MULTILINE))
            case "BRANCH":
                return self._choice(argument[1], flags, owner)
            case "GROUPREF_EXISTS":
                return self._choice([arm or () for arm in argument[1:]], flags, owner)
            case "SUBPATTERN":
                number, added, removed, tree = argument
                body = self._thread(tree, _compiler._combine_flags(flags, added, removed), owner)
                group = (owner, number)
                return (_Mark(group, False), *body, _Mark(group, True)) if number else body
            case "ATOMIC_GROUP":
                return self._thread(argument, flags, owner)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, tree = argument
                if self._number and self._random.random() < 0.4:
                    least = min(most, least + self._random.randint(1, 1 + self._number // 4))
                unbounded = most == parser.MAXREPEAT
                once = _Choice([self._thread(tree, flags, owner)])
                return (_Repeat(once, least, None if unbounded else most),)
            case "GROUPREF":
                return (_Backreference((owner, argument)),)
            case "ASSERT" | "ASSERT_NOT":
                direction, tree = argument
                body = self._thread(tree, flags, owner)  # its characters join the alphabet
                if op.name == "ASSERT" and direction > 0:
                    return (_Ahead((*body, None)),)
        return ()

    def _choice(self, trees: Sequence[Any], flags: int, owner: int) -> _Thread:
        arms = [self._thread(tree, flags, owner) for tree in trees]
        if self._number and self._random.random() < 0.6:
            arms = [self._random.choice(arms)]
        return (_Choice(arms),)

    def _character(self, node: Any, flags: int) -> re.Pattern[str]:
        op, argument = node
        for kind, value in argument if op.name == "IN" else [node]:
            if kind.name in ("LITERAL", "RANGE"):
                low, high = value if kind.name == "RANGE" else (value, value)
                for code in (low, high, max(low - 1, 0), min(high + 1, 0x10FFFF)):
                    if chr(code) not in self._alphabet and not 0xD800 <= code <= 0xDFFF:
                        self._alphabet.append(chr(code))
        self.steps -= 5
        test: re.Pattern[str] = _compiler.compile(parser.SubPattern(parser.State(), [node]), flags)
        return test


def _kind(char: str) -> str:
    """What anchors and stripping can tell apart."""
    if char in ("", "\n"):
        return char
    return " " if char.isspace() else "a" if char.isalnum() or char == "_" else "."


def _anchor(name: str, multiline: bool) -> _Thread:
    match name:
        case "AT_BOUNDARY":
            return (_After(_WORD, _NOT_BEFORE_WORD, _BEFORE_WORD),)
        case "AT_NON_BOUNDARY":
            return (_After(_WORD, _BEFORE_WORD, _NOT_BEFORE_WORD),)
        case "AT_BEGINNING" if multiline:
            return (_After(re.compile(r"\n?"), (), _FAIL),)
        case "AT_END" if multiline:
            return (_Ahead((_Choice([(), (_NEWLINE, None)]),)),)
        case "AT_BEGINNING" | "AT_BEGINNING_STRING":
            return (_After(re.compile(""), (), _FAIL),)
    return (_Ahead(()),)


def _move(state: _State) -> list[_State]:
    """The states that follow from one step of the first moving thread, with no character added."""
    text, marks, (thread, *others), waiting = state
    if not thread or isinstance(thread[0], re.Pattern):
        return [
            _State(text, marks, tuple(others), waiting if thread in waiting else (*waiting, thread))
        ]
    part, rest = thread[0], thread[1:]
    heads: Sequence[_Thread] = [()]
    match part:
        case None:
            return [_State(text, marks, tuple(others), waiting)]
        case _Choice():
            heads = part.arms
        case _Ahead():
            others.append(part.thread)
        case _After():
            heads = [part.then if part.last.fullmatch(text[-1:]) else part.otherwise]
        case _Repeat(body, least, most) if most != 0:
            again = (body, _Repeat(body, max(least - 1, 0), most and most - 1))
            heads = [again] if least else [(), again]
        case _Mark():
            marks = {**marks, part: len(text)}
        case _Backreference(group):
            start, end = (marks.get(_Mark(group, closes), 0) for closes in (False, True))
            heads = [tuple(re.compile(re.escape(char)) for char in text[start:end])]
    return [_State(text, marks, (head + rest, *others), waiting) for head in heads]
