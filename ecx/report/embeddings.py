"""Samples the test split's embeddings as it is scored, so that the plot costs no pass of its own."""

import random
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from data_pipelines.examples import Examples
from data_pipelines.packing import Example
from data_pipelines.records import Document
from ecx.encoders.hub import Params
from ecx.inference import StageRunner

MOST_POINTS = 1000


class EmbeddingSample:
    """A uniform sample of the units that have one of `labels`."""

    def __init__(self, gold: Iterable[Document], labels: Iterable[str]):
        self.labels = list(labels)
        self.points: list[tuple[str, np.ndarray]] = []
        self.seen = 0
        self._gold = iter(gold)
        self._random = random.Random(0)

    def add(self, outputs: Example) -> None:
        """Takes the outputs for the next gold document."""
        if "unit_embedding" not in outputs:
            return
        for unit, embedding in zip(next(self._gold).units, outputs["unit_embedding"], strict=True):
            if unit.emotion is None or unit.emotion not in self.labels:
                continue
            self.seen += 1
            place = len(self.points) if self.seen <= MOST_POINTS else self._random.randrange(self.seen)
            if place < MOST_POINTS:
                # A view would keep its whole batch alive, so this is a copy.
                self.points[place : place + 1] = [(unit.emotion, np.array(embedding, np.float32))]


class WatchedRunner(StageRunner):
    """Runs another runner's compiled program, and shows `watch` each example's outputs."""

    def __init__(self, runner: StageRunner, watch: Callable[[Example], None]):
        self.stage, self.layout, self.devices = runner.stage, runner.layout, runner.devices
        self._runner, self._watch = runner, watch

    def outputs(self, params: Params, examples: Examples) -> Iterator[Example]:
        for outputs in self._runner.outputs(params, examples):
            self._watch(outputs)
            yield outputs
