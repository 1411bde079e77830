"""Long training documents made from short ones.

The prose corpora hold about one emotion in each document. A model trained on them alone learns that
too, and then misses most of the emotions in a long text.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from data_pipelines.records import Document, Unit

_SHORT = 64
"""A document with more units than this is left alone."""


def joined_runs(documents: Iterable[Document], most: int) -> Iterator[Document]:
    """Runs of 2, 3 ... `most` consecutive short documents, each run as one document."""
    short = (document for document in documents if len(document.units) <= _SHORT)
    for size in itertools.cycle(range(2, most + 1)):
        if len(run := list(itertools.islice(short, size))) < 2:
            return
        units: list[Unit] = []
        for document in run:
            first = len(units)
            units += (
                dataclasses.replace(
                    unit, causes=unit.causes and tuple(first + cause for cause in unit.causes)
                )
                for unit in document.units
            )
        yield Document(run[0].id, tuple(units), place=run[0].place)
