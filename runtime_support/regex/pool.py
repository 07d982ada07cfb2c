"""The helper processes that run matches which may be slow.

A helper serves one match at a time. It goes back to the pool only after it has answered, so an
interrupted caller never leaves an answer behind for the next one.
"""

import atexit
import os
import re
import threading
import time
from concurrent.futures import Executor
from contextlib import suppress
from functools import cached_property

from ..errors import LimitError, WorkflowError
from ..limits import MAX_REGEX_SECONDS
from . import process
from .helper import BAD_PATTERN, MATCH, encode_request

_MAX_HELPERS = 16
_WAIT_SECONDS = 0.02  # for a busy helper, before starting another


class _Died(Exception):
    """A helper ended for some reason other than the time limit."""


class _Helper:
    def __init__(self) -> None:
        try:
            self.process = process.start()
        except OSError as error:
            raise WorkflowError(
                f"cannot start the process that checks `matches`: {error}"
            ) from None
        assert self.process.stdin and self.process.stdout
        self._requests, self._answers = self.process.stdin, self.process.stdout

    def match(self, pattern: str, text: str) -> bool:
        rest = memoryview(encode_request(pattern, text))
        asked_at = time.monotonic()
        with suppress(OSError):  # a dead helper shows when its answer is read
            while rest:
                rest = rest[self._requests.write(rest) :]
        answer = self._answers.read(1)
        if answer == BAD_PATTERN:
            re.compile(pattern)  # raises the same error here
        if answer:
            return answer == MATCH
        if time.monotonic() - asked_at < MAX_REGEX_SECONDS * 0.9:  # clocks can be coarse
            raise _Died
        raise LimitError(
            f"the pattern {pattern!r} took more than {MAX_REGEX_SECONDS:g} s to match; "
            "nested or overlapping repeats, as in (a+)+, are the usual cause"
        )

    def close_pipes(self) -> None:
        self._requests.close()
        self._answers.close()


class Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._freed = threading.Condition(self.lock)
        self._helpers: set[_Helper] = set()
        self._idle: list[_Helper] = []

    @cached_property
    def _threads(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor  # Not once the main thread has ended.

        return ThreadPoolExecutor(_MAX_HELPERS, "regex")

    def match(self, pattern: str, text: str) -> bool:
        if not process.can_start():
            return re.fullmatch(pattern, text) is not None
        # Every idle helper may have been killed from outside, but then a fresh one works.
        for _ in range(_MAX_HELPERS + 1):
            with suppress(_Died):
                return self._match_on(self._take(), pattern, text)
        raise WorkflowError(f"the process that checks the pattern {pattern!r} keeps dying")

    async def amatch(self, pattern: str, text: str) -> bool:
        import asyncio

        return await asyncio.wrap_future(self._threads.submit(self.match, pattern, text))

    def _match_on(self, helper: _Helper, pattern: str, text: str) -> bool:
        try:
            matched = helper.match(pattern, text)
        except BaseException:
            self._discard(helper)
            raise
        with self.lock:
            self._idle.append(helper)
            self._freed.notify()
        return matched

    def _take(self) -> _Helper:
        with self.lock:
            if self._helpers and not self._idle:
                self._freed.wait_for(lambda: self._idle, _WAIT_SECONDS)
                self._freed.wait_for(lambda: self._idle or len(self._helpers) < _MAX_HELPERS)
            if self._idle:
                return self._idle.pop()
            helper = _Helper()
            self._helpers.add(helper)
            return helper

    def _discard(self, helper: _Helper) -> None:
        helper.process.kill()
        with self.lock:
            helper.close_pipes()
            self._helpers.discard(helper)
            self._freed.notify_all()
        helper.process.wait()

    def close(self) -> None:
        """End the idle helpers."""
        with self.lock:
            while self._idle:
                self._discard(self._idle.pop())

    def disown(self) -> None:
        """In a forked child, let go of the parent's helpers so that they still end with it."""
        for helper in self._helpers:
            helper.close_pipes()
            helper.process.returncode = 0


def _start_afresh() -> None:
    global current
    current.disown()
    current = Pool()


current = Pool()
atexit.register(lambda: current.close())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: current.lock.acquire(),
        after_in_parent=lambda: current.lock.release(),
        after_in_child=_start_afresh,
    )
