"""MELD: a CSV file with one row per turn."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from data_pipelines.errors import UserError
from data_pipelines.formats.fields import csv_rows, label
from data_pipelines.records import Document, Unit

COLUMNS = ("Utterance", "Speaker", "Emotion", "Dialogue_ID", "Utterance_ID")

# The copies inside MELD's video archive hold Windows punctuation as control characters.
_WINDOWS_PUNCTUATION = str.maketrans("\x85\x91\x92\x93\x94\x96\x97", "…‘’“”–—")


def parse_meld(
    lines: Iterable[str], name: str, find_clip: Callable[[str], str | None] = lambda _: None
) -> Iterator[Document]:
    """`find_clip` gives the path of a clip such as `dia0_utt1.mp4`, or None where there is none."""
    for dialogue, group in groupby(_rows(lines, name), key=lambda placed: placed[1]["Dialogue_ID"]):
        rows = list(group)
        units = tuple(
            Unit(
                row["Utterance"].translate(_WINDOWS_PUNCTUATION).strip(),
                row["Speaker"].strip() or None,
                video=find_clip(f"dia{dialogue}_utt{row['Utterance_ID']}.mp4"),
                emotion=label(row["Emotion"]),
            )
            for _, row in rows
        )
        yield Document(dialogue, units, place=rows[0][0])


def _rows(lines: Iterable[str], name: str) -> Iterator[tuple[str, dict[str, str]]]:
    rows = csv_rows(lines, name, strict=True)
    _, header = next(rows, ("", []))
    if missing := [column for column in COLUMNS if column not in header]:
        raise UserError(f"{name}:1: the header lacks MELD's columns {', '.join(missing)}")
    return ((place, dict(zip(header, cells, strict=True))) for place, cells in rows)
