"""Lets many clients that ask the same thing at once share one read."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from fastapi.concurrency import run_in_threadpool

T = TypeVar("T")


class SharedReads(Generic[T]):
    """Nothing is cached: each answer comes from a read that began after it was asked for."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[T]] = {}
        self._next: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._next:
            self._next[key] = asyncio.create_task(self._read(key, read))
        return await asyncio.shield(self._next[key])

    async def _read(self, key: Hashable, read: Callable[[], T]) -> T:
        if earlier := self._running.get(key):
            await asyncio.wait([earlier])
        self._running[key] = self._next.pop(key)
        try:
            return await run_in_threadpool(read)
        finally:
            del self._running[key]
