"""A split's encoded examples, with the sizes from which batches are planned."""

import hashlib
import math
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from data_pipelines.packing import Example, Packing, Placement, Shape, axis_of, sequence_lengths
from data_pipelines.spool import Spool

_BLOCK_EXAMPLES = 4096
_BLOCK_BYTES = 256 << 20


class Examples:
    """Only the sizes stay in memory. Examples fall into blocks: the unit of shuffling and of storage."""

    def __init__(self, examples: Iterable[Example], packing: Packing):
        self.packing = packing
        self.serialised: Spool[bytes] = Spool()
        self.template: Example = {}
        lengths = {axis: array("i") for axis in packing}
        self._ends = {axis: array("q", [0]) for axis in packing}
        counts, digest, total_bytes = array("q"), hashlib.sha256(), 0
        for example in examples:
            self.template = self.template or {key: values[:0] for key, values in example.items()}
            for axis in packing:
                found = sequence_lengths(example, axis).tolist()
                lengths[axis].extend(found)
                self._ends[axis].append(len(lengths[axis]))
                counts.append(sum(found))
            data = self._serialise(example, counts[-len(packing) :])
            self.serialised.append(data)
            digest.update(data)
            total_bytes += len(data)
        # Blocks interleave, so that a sorted corpus is still well mixed within each.
        stride = min(len(self), math.ceil(max(len(self) / _BLOCK_EXAMPLES, total_bytes / _BLOCK_BYTES)))
        self.blocks = [range(first, len(self), stride) for first in range(stride)]
        self.digest = digest.hexdigest()
        self.lengths = {axis: np.asarray(values) for axis, values in lengths.items()}
        self.counts = np.asarray(counts).reshape(-1, len(packing))
        """[examples, axes]: the number of items."""

    def __len__(self) -> int:
        return len(self.serialised)

    def __getitem__(self, index: int) -> Example:
        return self.parse(self.serialised[index])

    def lengths_of(self, indexes: Sequence[int], axis: str) -> list[np.ndarray]:
        ends = self._ends[axis]
        return [self.lengths[axis][ends[index] : ends[index + 1]] for index in indexes]

    def place(self, indexes: Sequence[int], shape: Shape) -> Placement:
        return Placement({axis: self.lengths_of(indexes, axis) for axis in self.packing}, self.packing, shape)

    def parse(self, data: bytes) -> Example:
        counts = dict(
            zip(self.packing, np.frombuffer(data, np.int64, len(self.packing)).tolist(), strict=True)
        )
        example, offset = {}, 8 * len(counts)
        for key, empty in self.template.items():
            shape = (counts[axis_of(key)], *empty.shape[1:])
            example[key] = np.frombuffer(data, empty.dtype, math.prod(shape), offset).reshape(shape)
            offset += example[key].nbytes
        return example

    def _serialise(self, example: Example, counts: array) -> bytes:
        """Each axis's count, then the arrays' bytes: the template holds the keys and types once."""
        arrays = (np.asarray(example[key], empty.dtype).tobytes() for key, empty in self.template.items())
        return b"".join([counts.tobytes(), *arrays])
