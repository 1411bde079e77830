"""Turns a plan into packed batches. tf.data and NumPy differ only in how the examples are read."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from data_pipelines.examples import Examples
from data_pipelines.packing import Example
from data_pipelines.planning import PlannedBatch

if TYPE_CHECKING:
    from data_pipelines.shards import ShardReader


class Feed:
    def __init__(self, examples: Examples, kind: str = "numpy", own_shards: slice = slice(None)):
        """This host reads and packs only `own_shards` of each batch."""
        self._examples, self._kind, self._own_shards = examples, kind, own_shards

    @functools.cached_property
    def _reader(self) -> "ShardReader":
        from data_pipelines.shards import ShardReader

        return ShardReader(self._examples)

    def batches(self, plan: list[PlannedBatch]) -> Iterator[Example]:
        """Each array's first axis runs over this host's shards."""
        examples = self._examples
        for planned, serialised in zip(plan, self._read(plan), strict=True):
            parsed = map(examples.parse, serialised)
            packed = [
                examples.place(shard, planned.shape).pack(
                    list(itertools.islice(parsed, len(shard))), shard, examples.template
                )
                for shard in planned.shards[self._own_shards]
            ]
            yield stacked(packed)

    def _own(self, planned: PlannedBatch) -> list[int]:
        return [index for shard in planned.shards[self._own_shards] for index in shard]

    def _read(self, plan: list[PlannedBatch]) -> Iterator[Iterable[bytes]]:
        if self._kind == "numpy":
            yield from ([self._examples.serialised[index] for index in self._own(one)] for one in plan)
            return
        stride = len(self._examples.blocks)
        for block, run in itertools.groupby(plan, lambda planned: max(planned.shards, key=len)[0] % stride):
            yield from self._reader.read(
                block, [[index // stride for index in self._own(one)] for one in run]
            )


def stacked(batches: Sequence[Example]) -> Example:
    """Along a new first axis. One batch alone is not copied."""
    if len(batches) == 1:
        return {key: array[None] for key, array in batches[0].items()}
    return {key: np.stack([batch[key] for batch in batches]) for key in batches[0]}
