"""DailyDialog: one dialogue per line, and its labels on the same line of a second file."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from data_pipelines.errors import UserError
from data_pipelines.records import NEUTRAL, Document, Unit

END_OF_TURN = "__eou__"

_EMOTIONS = {
    "0": NEUTRAL,
    "1": "anger",
    "2": "disgust",
    "3": "fear",
    "4": "happiness",
    "5": "sadness",
    "6": "surprise",
}


def parse_dailydialog(
    lines: Iterable[str], name: str, label_lines: Iterable[str] | None = None, labels_name: str = "labels"
) -> Iterator[Document]:
    """Without `label_lines` the turns are unlabelled. The corpus names no speakers: A and B alternate."""
    for position, (line, codes) in enumerate(zip_longest(lines, label_lines or (), fillvalue="")):
        place = f"{name}:{position + 1}"
        *texts, rest = line.split(END_OF_TURN)
        if rest.strip():
            raise UserError(f"{place}: every turn must end with {END_OF_TURN}")
        emotions: list[str | None] = [None] * len(texts)
        if label_lines is not None:
            emotions = _parse_labels(codes, f"{labels_name}:{position + 1}")
            if len(emotions) != len(texts):
                raise UserError(f"{place}: {len(texts)} turns, but {labels_name} has {len(emotions)} labels")
        if texts:
            units = (Unit(text.strip(), "AB"[i % 2], emotion=emotions[i]) for i, text in enumerate(texts))
            yield Document(str(position), tuple(units), place=place)


def _parse_labels(line: str, place: str) -> list[str | None]:
    try:
        return [_EMOTIONS[code] for code in line.split()]
    except KeyError:
        raise UserError(f"{place}: expected labels from 0 to 6, separated by spaces") from None
