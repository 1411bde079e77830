"""Times as people write them, and the one long recording that they cut into turns."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.records import Document, Unit

_CLOCK = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:[.,]\d{1,20})?)")
_TIME_KEYS = ("time", "timestamp")


def parse_seconds(value: Any) -> float | None:
    """Reads `83.5`, `1:23.5` and `00:01:23,500`. Anything else gives None."""
    match = _CLOCK.fullmatch(str(value).strip())
    if not match:
        return None
    hours, minutes, seconds = match.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def with_recording(document: Document, video: str) -> Document:
    """Gives each unit its part of `video`. A unit with no end runs until the next one that starts later."""
    recording = Path(video).absolute()
    if not recording.is_file():
        raise UserError(f"--video={video} is not a file.")
    units: list[Unit] = []
    next_start = end = None
    for index, unit in reversed(list(enumerate(document.units))):
        start = _start(unit, f"{document.place}, unit {index}")
        if next_start is not None and next_start > start:
            end = next_start
        own_end = end if unit.end is None else unit.end
        if own_end is not None and own_end < start:
            raise UserError(f"{document.place}, unit {index}: --video needs times that run forward.")
        units.append(replace(unit, video=str(recording), start=start, end=own_end))
        next_start = start
    return replace(document, units=tuple(reversed(units)))


def _start(unit: Unit, place: str) -> float:
    if unit.start is not None:
        return unit.start
    for key, value in unit.extra.items():
        if key.lower() in _TIME_KEYS and (seconds := parse_seconds(value)) is not None:
            return seconds
    raise UserError(f"{place}: --video needs each turn's start in the recording, such as 00:01:23.")
