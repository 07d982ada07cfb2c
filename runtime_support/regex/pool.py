"""The helper processes that run matches which may be slow.

A helper serves one match at a time. It goes back to the pool only after it has answered, so an
interrupted caller never leaves an answer behind for the next one.
"""

from __future__ import annotations

import atexit
import os
import re
import select
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import LimitError, WorkflowError
from ..limits import MAX_REGEX_SECONDS
from . import process
from .helper import BAD_PATTERN, MATCH, encode_request

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MAX_HELPERS = 16
_PATIENCE = 0.02  # seconds to wait for a busy helper before starting another
_SHORT_CHARS = 2048  # a request of this size fits in a pipe, so writing it cannot block
_GLANCE_MS = 1  # how long an event loop waits for an answer before a thread takes over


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
        self._asked_at = 0.0

    def ask(self, pattern: str, text: str) -> None:
        rest = memoryview(encode_request(pattern, text))
        self._asked_at = time.monotonic()
        with suppress(OSError):  # a dead helper shows when its answer is read
            while rest:
                rest = rest[self._requests.write(rest) :]

    def answers_at_once(self) -> bool:
        poll = select.poll()
        poll.register(self._answers, select.POLLIN)
        return bool(poll.poll(_GLANCE_MS))

    def answer(self, pattern: str) -> bool:
        answer = self._answers.read(1)
        if answer == BAD_PATTERN:
            re.compile(pattern)  # raises the same error here
        if answer:
            return answer == MATCH
        if time.monotonic() - self._asked_at < MAX_REGEX_SECONDS * 0.9:  # clocks can be coarse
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
        self._threads: dict[str, ThreadPoolExecutor] = {}

    def match(self, pattern: str, text: str) -> bool:
        if not process.can_start():
            return re.fullmatch(pattern, text) is not None
        # Every idle helper may have been killed from outside, but then a fresh one works.
        for _ in range(_MAX_HELPERS + 1):
            with suppress(_Died):
                return self._finish(self._take(), pattern, text)
        raise WorkflowError(f"the process that checks the pattern {pattern!r} keeps dying")

    async def amatch(self, pattern: str, text: str) -> bool:
        import asyncio

        # Most matches take microseconds, less than a hand-over to a thread would.
        can_glance = len(pattern) + len(text) <= _SHORT_CHARS and hasattr(select, "poll")
        if can_glance and (helper := self._take_idle()):
            try:
                helper.ask(pattern, text)
                ready = helper.answers_at_once()
            except BaseException:
                self._discard(helper)
                raise
            with suppress(_Died):
                if ready:
                    return self._finish(helper, pattern)
                # There is a thread for each helper, and cancelling leaves it to finish.
                rest = self._executor("finish").submit(self._finish, helper, pattern)
                waiter = asyncio.wrap_future(rest)
                waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
                await asyncio.wait([waiter])
                return waiter.result()
        return await asyncio.wrap_future(self._executor("match").submit(self.match, pattern, text))

    def _finish(self, helper: _Helper, pattern: str, unsent_text: str | None = None) -> bool:
        try:
            if unsent_text is not None:
                helper.ask(pattern, unsent_text)
            matched = helper.answer(pattern)
        except BaseException:
            self._discard(helper)
            raise
        with self.lock:
            self._idle.append(helper)
            self._freed.notify()
        return matched

    def _take_idle(self) -> _Helper | None:
        with self.lock:
            return self._idle.pop() if self._idle else None

    def _take(self) -> _Helper:
        with self.lock:
            if self._helpers and not self._idle:
                self._freed.wait_for(lambda: self._idle, _PATIENCE)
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

    def _executor(self, purpose: str) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        with self.lock:
            if purpose not in self._threads:
                self._threads[purpose] = ThreadPoolExecutor(_MAX_HELPERS, f"regex-{purpose}")
            return self._threads[purpose]

    def close(self) -> None:
        """End the idle helpers."""
        while helper := self._take_idle():
            self._discard(helper)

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
