"""Lays ragged examples into arrays of one fixed shape, with almost no padding.

An example is a dict of arrays. The first word of a key names the axis that the array runs along
(`token_id`, `unit_emotion`). If the last word names an axis too (`token_unit`), the values are
indexes into that axis, and packing keeps them pointing at the same items. `<axis>_position`, if
present, restarts at 0 for each sequence; otherwise the example is one sequence.

Padding is -1 in signed integer arrays and 0 elsewhere. A batch gains, for each axis:

- `<axis>_sequence`: which sequence an item belongs to, or -1 for padding;
- `<axis>_position`: its place in that sequence;
- `<axis>_identity`: a number that does not depend on the packing, from which dropout is drawn.
"""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

Example = dict[str, np.ndarray]
Packing = Mapping[str, Literal["flat", "rows", "columns"]]
"""How each axis is laid out: [items], [lanes, length] for attention, or [length, lanes] for a scan."""
Shape = Mapping[str, tuple[int, int]]
"""Lanes and their length for each axis. A flat axis has one item in each lane."""

_IDENTITIES_PER_EXAMPLE = 1_000_003


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that a CPU device can read in place, which it does only from a 64-byte boundary."""
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


def axis_of(key: str) -> str:
    return key.partition("_")[0]


def sequence_lengths(example: Example, axis: str) -> np.ndarray:
    positions = example.get(f"{axis}_position")
    if positions is None:
        count = next(len(array) for key, array in example.items() if axis_of(key) == axis)
        return np.array([count] if count else [], np.int64)
    return np.concatenate([positions[:-1][positions[1:] == 0], positions[-1:]]).astype(np.int64) + 1


def positions_in(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    lengths = np.asarray(lengths, np.int64)
    return (np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)).astype(np.int32)


def fill_lanes(lengths: np.ndarray, lane_length: int) -> tuple[np.ndarray, int]:
    """Returns where each sequence starts in the lanes laid end to end, and the number of lanes.

    Each lane repeatedly takes the longest sequence that still fits.
    """
    if lengths.max(initial=0) > lane_length:
        raise ValueError(f"a sequence of {lengths.max()} does not fit a lane of {lane_length}")
    waiting = np.argsort(lengths, kind="stable").tolist()
    waiting_lengths = lengths[waiting].tolist()
    starts = [0] * len(waiting)
    lanes = 0
    while waiting:
        lanes += 1
        room = lane_length
        while fitting := bisect.bisect_right(waiting_lengths, room):
            starts[waiting.pop(fitting - 1)] = lanes * lane_length - room
            room -= waiting_lengths.pop(fitting - 1)
    return np.array(starts, np.int64), lanes


class Placement:
    """Where the items of some examples go in a batch."""

    def __init__(self, lengths: Mapping[str, Sequence[np.ndarray]], packing: Packing, shape: Shape):
        """`lengths` holds, for each axis, each example's sequence lengths."""
        self.counts: dict[str, np.ndarray] = {}
        self.slots: dict[str, np.ndarray] = {}
        self.grids: dict[str, tuple[int, ...]] = {}
        self._lengths: dict[str, np.ndarray] = {}
        for axis, kind in packing.items():
            lanes, length = shape[axis]
            joined = self._lengths[axis] = np.concatenate([np.zeros(0, np.int64), *lengths[axis]])
            self.counts[axis] = np.array([sum(each.tolist()) for each in lengths[axis]], np.int64)
            if kind == "flat":
                self.slots[axis], self.grids[axis] = np.arange(joined.sum()), (lanes,)
                continue
            slots = np.repeat(fill_lanes(joined, length)[0], joined) + positions_in(joined)
            if kind == "rows":
                self.slots[axis], self.grids[axis] = slots, (lanes, length)
            else:
                self.slots[axis], self.grids[axis] = slots % length * lanes + slots // length, (length, lanes)

    def pack(self, examples: Sequence[Example], numbers: Sequence[int], template: Example) -> Example:
        """`numbers` tell the examples apart within their split; `template` gives keys and types."""
        items = {key: [array[:0], *(example[key] for example in examples)] for key, array in template.items()}
        for key, pieces in items.items():
            target = key.rpartition("_")[2]
            if target in self.slots:
                indexes, firsts = np.concatenate(pieces), np.cumsum(self.counts[target]) - self.counts[target]
                shifted = (indexes.T + np.repeat(firsts, self.counts[axis_of(key)])).T
                items[key] = [np.append(self.slots[target], -1)[np.where(indexes < 0, -1, shifted)]]
        for axis, lengths in self._lengths.items():
            counts = self.counts[axis]
            items[f"{axis}_sequence"] = [np.repeat(np.arange(len(lengths)), lengths)]
            items[f"{axis}_position"] = [positions_in(lengths)]
            firsts = np.repeat(np.asarray(numbers, np.int64) * _IDENTITIES_PER_EXAMPLE, counts)
            items[f"{axis}_identity"] = [(firsts + positions_in(counts)).astype(np.uint32)]
        return {key: self._spread(axis_of(key), pieces) for key, pieces in items.items()}

    def unpack(self, outputs: Mapping[str, np.ndarray]) -> list[Example]:
        """Splits arrays that run along this batch's axes into one dict for each example."""
        columns = {}
        for key, array in outputs.items():
            axis = axis_of(key)
            items = array.reshape(-1, *array.shape[len(self.grids[axis]) :])[self.slots[axis]]
            ends = np.cumsum(self.counts[axis]).tolist()
            columns[key] = [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _spread(self, axis: str, pieces: list[np.ndarray]) -> np.ndarray:
        grid, slots, tail, signed = (
            self.grids[axis],
            self.slots[axis],
            pieces[0].shape[1:],
            pieces[0].dtype.kind == "i",
        )
        spread = aligned_empty((math.prod(grid), *tail), np.dtype(np.int32) if signed else pieces[0].dtype)
        if len(grid) == 1:
            np.concatenate(pieces, out=spread[: len(slots)])
            spread[len(slots) :] = -signed
        else:
            # Filling bytes is several times faster than filling half-precision numbers, and 0xFF makes -1.
            spread.view(np.uint8).fill(0xFF * signed)
            spread[slots] = np.concatenate(pieces)
        return spread.reshape(*grid, *tail)
