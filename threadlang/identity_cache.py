"""Remembers something about an object for as long as that very object lives."""

import weakref
from typing import Generic, TypeVar

V = TypeVar("V")


class IdentityCache(Generic[V]):
    """Unlike a `WeakKeyDictionary`, it never hashes or compares a key: a whole tree."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[object], V]] = {}

    def get(self, key: object) -> V | None:
        entry = self._entries.get(id(key))
        return entry[1] if entry else None

    def put(self, key: object, value: V) -> V:
        entries, identity = self._entries, id(key)
        entries[identity] = weakref.ref(key, lambda _: entries.pop(identity, None)), value
        return value
