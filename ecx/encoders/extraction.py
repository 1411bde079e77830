"""Runs a function over many clips: once each, side by side, with progress, and resumably."""

import contextlib
import os
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ecx.encoders.cache import Arrays, FeatureCache

Item = TypeVar("Item", bound=Hashable)

_MOST_WORKERS = 16
_QUIET_SECONDS = 1.0


def worker_count() -> int:
    """Twice the cores, so that decoding goes on while a worker waits for the encoder."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(2 * cores, _MOST_WORKERS)


def extract_each(
    items: Sequence[Item | None],
    key: Callable[[Item], bytes],
    encode: Callable[[Item], Arrays],
    absent: Arrays,
    cache: FeatureCache | None,
    label: str,
    chunk: int,
) -> list[Arrays]:
    """The arrays of each item, or `absent` for None. Equal items share theirs, so do not write to them.

    A worker takes an item from decoding to features by itself. So memory is bounded by the workers, and
    no result depends on which other items were asked for. Results are stored `chunk` at a time.
    """
    distinct = [item for item in dict.fromkeys(items) if item is not None]
    results: dict[bytes, Arrays] = {}

    def encode_all(some: list[Item]) -> list[Arrays]:
        return [encode(item) for item in some]

    def run(some_keys: list[bytes]) -> dict[bytes, Arrays]:
        some = [by_content[each] for each in some_keys]
        arrays = cache.fetch(some, some_keys, encode_all) if cache else encode_all(some)
        return dict(zip(some_keys, arrays, strict=True))

    # Leaving a `map` early, on an error or Ctrl-C, cancels what has not started.
    with ThreadPoolExecutor(worker_count()) as pool, _progress(label) as show:
        keys: dict[Item, bytes] = {}
        for item in distinct:
            keys[item] = key(item)
            show("Reading", len(keys), len(distinct))
        by_content = {content: item for item, content in keys.items()}
        waiting = list(by_content)
        size = max(1, min(chunk, len(waiting) // (4 * worker_count())))
        chunks = (waiting[first : first + size] for first in range(0, len(waiting), size))
        with contextlib.closing(pool.map(run, chunks)) as finished:  # type: ignore[type-var]
            for arrays in finished:
                results |= arrays
                show("Encoding", len(results), len(waiting))
    return [absent if item is None else results[keys[item]] for item in items]


@contextlib.contextmanager
def _progress(label: str) -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error, if that is a terminal and the work turns out slow."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, began = Console(stderr=True), time.monotonic()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(label)

    def show(verb: str, done: int, total: int) -> None:
        if console.is_terminal and time.monotonic() - began >= _QUIET_SECONDS:
            if bar.tasks[0].description != f"{verb} {label}":
                bar.reset(task, description=f"{verb} {label}", total=total)
            bar.update(task, completed=done)
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
