"""Finish results whose work has yet to be done: coroutines, generators and futures."""

import itertools
import sys
from typing import Any

MOST_ITEMS = 1_000_000
# These are CO_COROUTINE and CO_ASYNC_GENERATOR. `inspect` is slow to import.
ASYNC_CODE = 0x80 | 0x200


class Endless(Exception):
    """An iterator shows no sign of ending."""


def is_lazy(value: Any) -> bool:
    methods = ("__next__", "__await__", "__anext__")
    return any(hasattr(type(value), method) for method in methods) or _is_future(value)


def is_async(function: Any) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & ASYNC_CODE)


def _is_future(value: Any) -> bool:
    futures = sys.modules.get("concurrent.futures")
    return isinstance(value, getattr(futures, "Future", ()))


class LazyRunner:
    """Runs lazy results to their end. All calls share one event loop, as in a server."""

    def __init__(self) -> None:
        self._loop: Any = None

    def open_loop(self) -> Any:
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop

    def finish(self, value: Any) -> Any:
        """Return the value that was awaited, or a list of all that was yielded."""
        while is_lazy(value):
            if _is_future(value):
                value = value.result()
            elif hasattr(value, "__await__"):
                loop = value.get_loop() if hasattr(value, "get_loop") else self.open_loop()
                value = loop.run_until_complete(value)
            elif hasattr(value, "__anext__"):
                value = self.open_loop().run_until_complete(_items(value))
            else:
                value = _ended(list(itertools.islice(value, MOST_ITEMS)))
        return value


async def _items(iterator: Any) -> list[Any]:
    items = []
    async for item in iterator:
        items.append(item)
        if len(items) == MOST_ITEMS:
            break
    return _ended(items)


def _ended(items: list[Any]) -> list[Any]:
    if len(items) == MOST_ITEMS:
        raise Endless(
            f"the callable has yielded {MOST_ITEMS:,} values and goes on; "
            "give the Workload a call= that takes as many as one call should"
        )
    return items
