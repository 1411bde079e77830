"""Works a few items ahead of their use, in the background."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 3


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` in a pool. Unlike `Executor.map`, it takes only a few items more than have been used."""
    pool = ThreadPoolExecutor(threads)
    try:
        futures = (pool.submit(function, item) for item in items)
        running = deque(itertools.islice(futures, max(threads, _AHEAD)))
        while running:
            running.extend(itertools.islice(futures, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(items: Iterable[Item]) -> Iterator[Item]:
    """Produces the items in one background thread."""
    iterator: Iterator[Any] = iter(items)
    end: Any = object()
    produced = in_threads(lambda _: next(iterator, end), itertools.count(), 1)
    return itertools.takewhile(lambda item: item is not end, produced)
