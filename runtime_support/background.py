"""The event loop on which a blocking run awaits an async client or tool.

It is one loop for the whole process, because async clients tie their connections to a loop.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loops: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}
"""By process, since a forked child inherits the loop but not its thread."""


def wait_for(awaitable: Awaitable[T]) -> T:
    async def outcome() -> tuple[T] | BaseException:
        try:
            return (await awaitable,)
        except (KeyboardInterrupt, SystemExit) as interruption:  # These would end the loop.
            return interruption

    with _lock:
        if os.getpid() not in _loops:
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="threadlang", daemon=True)
            thread.start()
            _loops[os.getpid()] = loop, thread
        loop, thread = _loops[os.getpid()]
    if threading.current_thread() is thread:  # An async tool has started a blocking run.
        with ThreadPoolExecutor(1) as spare:
            found = spare.submit(asyncio.run, outcome()).result()
    else:
        future = asyncio.run_coroutine_threadsafe(outcome(), loop)
        try:
            found = future.result()
        finally:
            future.cancel()
    if isinstance(found, BaseException):
        raise found
    return found[0]
