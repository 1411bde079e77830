"""Samples the test split's embeddings as it is scored, so that the plot costs no pass of its own."""

import random
from collections.abc import Iterable

import numpy as np

from data_pipelines.packing import Example
from data_pipelines.records import Document

MOST_POINTS = 1000


class EmbeddingSample:
    """A uniform sample of the units that have one of `labels`."""

    def __init__(self, labels: Iterable[str]):
        self.labels = list(labels)
        self.points: list[tuple[str, np.ndarray]] = []
        self.seen = 0
        self._random = random.Random(0)

    def add(self, gold: Document, outputs: Example) -> None:
        if "unit_embedding" not in outputs:
            return
        for unit, embedding in zip(gold.units, outputs["unit_embedding"], strict=True):
            if unit.emotion is None or unit.emotion not in self.labels:
                continue
            self.seen += 1
            place = len(self.points) if self.seen <= MOST_POINTS else self._random.randrange(self.seen)
            if place < MOST_POINTS:
                # A view would keep its whole batch alive, so this is a copy.
                self.points[place : place + 1] = [(unit.emotion, np.array(embedding, np.float32))]
