"""Decides which examples share a batch, which device each goes to, and the batch's shape.

A plan follows from the examples' sizes, the seed and the epoch alone. So every host arrives at the
same one without talking, a run resumes from a step number, and the batches do not depend on the
number of devices.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from data_pipelines.examples import Examples
from data_pipelines.packing import Shape, fill_lanes

_LOOKAHEAD = 48
"""How many examples that do not fit are passed over in search of one that fills a batch."""
_MINOR_AXIS_SLACK = 1.06
_SHARD_SLACK = 1.15
_GROWTH = 1.5


class PlannedBatch(NamedTuple):
    shards: list[list[int]]
    """The examples for each device."""
    shape: Shape

    @property
    def size(self) -> int:
        return sum(map(len, self.shards))


def _rounded(size: float) -> int:
    """To four significant bits, so that the folds of a corpus share their compiled programs."""
    step = 2 ** max(0, int(size).bit_length() - 4)
    return max(1, round(size / step) * step)


@dataclass(frozen=True)
class Layout:
    """The usual batch of a corpus. Nearly every batch gets this one shape, so it compiles once."""

    budget: Mapping[str, int]
    """The most items on each axis."""
    largest: Mapping[str, int]
    """The most items in one example that is within the budget."""
    lane_length: Mapping[str, int]
    most_examples: int

    @classmethod
    def fit(cls, examples: Examples, batch_size: int) -> "Layout":
        """A budget that holds `batch_size` examples on average."""
        means = examples.counts.mean(axis=0) * min(batch_size, len(examples))
        budget, largest, lane_length = {}, {}, {}
        for column, (axis, kind) in enumerate(examples.packing.items()):
            slack = 1 if means[column] == means.max() else _MINOR_AXIS_SLACK
            budget[axis] = _rounded(means[column] * slack)
            largest[axis] = min(int(examples.counts[:, column].max()), budget[axis])
            lengths = examples.lengths[axis]
            # A freak sequence gets a shape of its own instead of stretching every batch. But a lane
            # must hold a few sequences, or it cannot be filled.
            usual = min(lengths.max(), 4 * np.percentile(lengths, 99)) if len(lengths) else 1
            usual = max(usual, min(2.5 * lengths.sum() / max(1, len(lengths)), budget[axis]))
            lane_length[axis] = 1 if kind == "flat" else 4 * math.ceil(usual / 4)
        return cls(budget, largest, lane_length, 4 * batch_size)

    def plan(
        self, examples: Examples, devices: int = 1, shuffle: Sequence[int] | None = None
    ) -> Iterator[PlannedBatch]:
        """Every example once. `shuffle` seeds the order of the blocks and the order within each."""
        orders: Iterable[Sequence[int]] = [range(len(examples))]
        if shuffle is not None:
            random = np.random.default_rng(shuffle)
            blocks = random.permutation(len(examples.blocks))
            orders = (random.permutation(examples.blocks[block]).tolist() for block in blocks)
        for order in orders:
            yield from self._planned(examples, order, devices)

    def plan_enlarged(self, examples: Examples, devices: int, factor: int) -> list[PlannedBatch]:
        """In order, with `factor` usual batches as one. A small remainder stays in usual ones."""
        budget = {axis: factor * items for axis, items in self.budget.items()}
        plan = list(
            replace(self, budget=budget, most_examples=factor * self.most_examples).plan(examples, devices)
        )
        if factor == 1:
            return plan
        remainder = list(self._planned(examples, sorted(chain(*plan[-1].shards)), devices))
        return plan[:-1] + remainder if 2 * len(remainder) <= factor else plan

    def _planned(self, examples: Examples, order: Sequence[int], devices: int) -> Iterator[PlannedBatch]:
        for members in self._fill(examples, deque(order)):
            shards = self._deal(examples, members, devices)
            yield PlannedBatch(shards, self.shape_for(examples, shards))

    def _fill(self, examples: Examples, waiting: deque[int]) -> Iterator[list[int]]:
        counts = dict(zip(waiting, examples.counts[list(waiting)].tolist(), strict=True))
        while waiting:
            room = [self.budget[axis] for axis in examples.packing]
            members: list[int] = []
            passed: list[int] = []
            while waiting and len(passed) < _LOOKAHEAD and len(members) < self.most_examples:
                index = waiting.popleft()
                left = [free - needed for free, needed in zip(room, counts[index], strict=True)]
                if min(left) >= 0 or not members:
                    members.append(index)
                    room = left
                else:
                    passed.append(index)
            waiting.extendleft(reversed(passed))
            yield members

    def _deal(self, examples: Examples, members: list[int], devices: int) -> list[list[int]]:
        """Largest first, each to the device whose fullest axis would be the least full."""
        if devices == 1:
            return [members]
        shares = examples.counts[members] / [self.budget[axis] for axis in examples.packing]
        loads = np.zeros((devices, shares.shape[1]))
        shards: list[list[int]] = [[] for _ in range(devices)]
        for member in np.argsort(-shares.max(axis=1), kind="stable"):
            device = (loads + shares[member]).max(axis=1).argmin()
            loads[device] += shares[member]
            shards[device].append(members[member])
        return shards

    def shape_for(self, examples: Examples, shards: list[list[int]]) -> Shape:
        """The usual shape or, for an unusual batch, one of a short ladder of larger ones."""
        lane_length, needed, usual = {}, {}, {}
        for axis, kind in examples.packing.items():
            lengths = [np.concatenate([np.zeros(0, int), *examples.lengths_of(one, axis)]) for one in shards]
            length = self.lane_length[axis]
            if kind == "flat":
                needed[axis] = max(int(each.sum()) for each in lengths)
            else:
                while length < max(each.max(initial=0) for each in lengths):
                    length *= 2
                needed[axis] = max(fill_lanes(each, length)[1] for each in lengths)
            items = self.budget[axis]
            if len(shards) > 1:
                items = max(math.ceil(items * _SHARD_SLACK / len(shards)), self.largest[axis])
            lane_length[axis], usual[axis] = length, items / length

        def lanes(axis: str, growth: float) -> int:
            """Lanes never fill quite perfectly, so there is a little to spare."""
            full = usual[axis] * growth
            return math.ceil(full if examples.packing[axis] == "flat" else full * 1.012 + 0.3)

        growth = 1.0
        while any(needed[axis] > lanes(axis, growth) for axis in usual):
            growth *= _GROWTH
        return {axis: (lanes(axis, growth), lane_length[axis]) for axis in usual}
