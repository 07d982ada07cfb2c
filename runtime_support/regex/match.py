"""`re.fullmatch` with a time limit.

`re` holds the GIL while it matches and cannot be stopped from another thread, so a match runs in
this process only when its work is provably small. Every other match runs in a helper process.
"""

import re
from functools import lru_cache

from .cost import is_cheap


def fullmatch(pattern: str, text: str) -> bool:
    """Whether all of `text` matches. Raises `LimitError` if that takes too long to find out."""
    if compiled := _compiled_if_cheap(pattern, len(text).bit_length()):
        return compiled.fullmatch(text) is not None
    from . import pool

    return pool.current.match(pattern, text)


async def afullmatch(pattern: str, text: str) -> bool:
    """`fullmatch` for asyncio."""
    if compiled := _compiled_if_cheap(pattern, len(text).bit_length()):
        return compiled.fullmatch(text) is not None
    from . import pool

    return await pool.current.amatch(pattern, text)


@lru_cache(maxsize=4096)
def _compiled_if_cheap(pattern: str, length_bits: int) -> re.Pattern[str] | None:
    return re.compile(pattern) if is_cheap(pattern, 1 << length_bits) else None
