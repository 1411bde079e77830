"""Puts a run's report together as one self-contained page."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np

from data_pipelines.records import Document, Unit
from ecx.output.answers import percent
from ecx.output.colours import Palette
from ecx.output.controls import visible
from ecx.output.page import templates_of
from ecx.report.anchors import view_of
from ecx.report.confusion import matrix_of
from ecx.report.curves import StageRecord, curves_of
from ecx.report.embeddings import EmbeddingSample
from ecx.report.mistakes import Mistakes
from ecx.report.summary import caveats, headlines


def render_report(
    metrics: dict[str, Any],
    stages: Sequence[StageRecord],
    answered: Iterable[tuple[Document, Document]],
    anchors: Mapping[str, np.ndarray],
    sample: EmbeddingSample,
) -> str:
    """`answered` is each gold test document with its prediction. Most models' `anchors` are empty."""
    mistakes = Mistakes()
    for gold, predicted in answered:
        mistakes.add(gold, predicted)
    page = _template().render(
        metrics=metrics,
        headlines=headlines(metrics),
        caveats=list(caveats(metrics)),
        stages=[curves_of(stage, metrics["selected_on"]) for stage in stages],
        matrices={question: matrix_of(counts) for question, counts in mistakes.confusions.items()},
        mistakes=mistakes,
        space=view_of(anchors, sample) if anchors else None,
        colour=Palette().colour,
    )
    return visible(page)


@functools.cache
def _template() -> jinja2.Template:
    """Compiled once for all the runs of a cross-validation."""
    environment = templates_of("ecx.report", "ecx.output")
    environment.filters.update(
        percent=percent,
        points=lambda fraction: f"{100 * fraction:.1f}",
        grouped="{:,}".format,
        clipped=_clipped,
        content=_content,
    )
    return environment.get_template("report.html")


def _clipped(value: object, length: int = 40) -> str:
    text = str(value)
    return text if len(text) <= length else text[: length - 1] + "…"


def _content(unit: Unit) -> str:
    return unit.text or PurePath(unit.video or unit.audio or "").name
