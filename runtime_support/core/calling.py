"""Calling the application's code, sync or async, from a blocking run or from asyncio."""

from collections.abc import Callable, Coroutine
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

from .calls import AgentTurn

T = TypeVar("T")

STOP_ITERATION = "it raised StopIteration, as a mock does when it runs out"


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking run was suspended")


def call_blocking(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call on this thread. If the function is async, wait for it on the background loop."""
    return settled(_call(function, args, kwargs))


def settled(value: Any) -> Any:
    """What a function returned, waited for if it is awaitable."""
    if type(value) in (AgentTurn, str) or not isawaitable(value):
        return value
    from .background import wait_for

    return wait_for(value)


async def call_async(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await the function if it is async, and else call it on another thread."""
    if iscoroutinefunction(function):
        return await function(*args, **kwargs)
    from .background import on_thread

    value = await on_thread(_call, function, args, kwargs)
    return await value if isawaitable(value) else value


def _call(function: Callable[..., T], args: Any, kwargs: Any) -> T:
    try:
        return function(*args, **kwargs)
    except StopIteration as error:  # It would break the coroutine that it passes through.
        raise RuntimeError(STOP_ITERATION) from error
