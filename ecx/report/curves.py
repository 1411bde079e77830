"""A stage's losses and scores by epoch, as charts whose coordinates run from 0 to 1."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ecx.report.summary import SCORE_TITLES

_MOST_STEPS = 5


class StageRecord(NamedTuple):
    epochs: Sequence[Mapping[str, Any]]
    """Its lines of `history.jsonl`."""
    kept: int
    select: Sequence[str]


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[float]

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5


class Chart(NamedTuple):
    title: str
    lines: dict[str, list[float]]
    """A value for each epoch."""
    x: Axis
    y: Axis


class StageCurves(NamedTuple):
    kept: int
    epoch_count: int
    chosen_by: list[str]
    scores: Chart
    losses: list[Chart]


def curves_of(stage: StageRecord, split: str) -> StageCurves:
    epochs, first = stage.epochs, stage.epochs[0]
    chosen_by = {name: SCORE_TITLES.get(name, name) for name in stage.select if name in first[split]}
    scores = {
        title: [100 * epoch[split][name] for epoch in epochs]
        for name, title in (chosen_by | SCORE_TITLES).items()
        if name in first[split]
    }
    # Each term has its own chart, since their scales and even their signs differ.
    losses = [
        _chart(f"Training loss: {name}", {name: [epoch["losses"][name] for epoch in epochs]}, len(epochs))
        for name in first["losses"]
    ]
    chart = _chart(f"{split.capitalize()} scores, %", scores, len(epochs))
    return StageCurves(stage.kept, len(epochs), list(chosen_by.values()), chart, losses)


def _chart(title: str, lines: dict[str, list[float]], epoch_count: int) -> Chart:
    step = round(_round_step(max(epoch_count / _MOST_STEPS, 1)))
    epochs = Axis(1, epoch_count, sorted({1, *range(step, epoch_count + 1, step)}))
    return Chart(title, lines, epochs, value_axis([value for line in lines.values() for value in line]))


def value_axis(values: Sequence[float]) -> Axis:
    """From a round number to a round number, around all the values."""
    low, high = min(values), max(values)
    # A line that is flat, or nearly, is not magnified until its ticks read alike.
    spread = max(high - low, abs(high) / 100) or 1
    step = _round_step(spread / _MOST_STEPS)
    first = math.floor(low / step)
    ticks = [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]
    return Axis(ticks[0], ticks[-1], ticks)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= least), 10 * power)
