"""Names missing and corrupt files before any long work starts."""

from collections.abc import Iterable
from pathlib import Path

import av

from data_pipelines.errors import UserError
from data_pipelines.media.clips import main_stream, opened
from data_pipelines.records import Unit

_MOST_NAMED = 10


def check_media(units: Iterable[Unit]) -> None:
    """Reads each file's header, index and first frame. Damage further in is named when it is decoded."""
    latest_starts: dict[str, float] = {}
    for unit in units:
        for path in filter(None, (unit.video, unit.audio)):
            latest_starts[path] = max(unit.start or 0.0, latest_starts.get(path, 0.0))
    problems = []
    for path, start in latest_starts.items():
        try:
            _check_file(path, start)
        except UserError as error:
            problems.append(str(error))
    if len(problems) > _MOST_NAMED:
        problems[_MOST_NAMED:] = [f"... and {len(problems) - _MOST_NAMED} more media files"]
    if problems:
        raise UserError("\n".join(problems))


def _check_file(path: str, start: float) -> None:
    with opened(path) as media:
        streams = [stream for kind in ("video", "audio") if (stream := main_stream(media, kind))]
        if not streams:
            raise UserError(f"{path}: has neither video nor sound")
        if start and media.duration and start > (length := media.duration / av.time_base):
            raise UserError(f"{path}: a unit starts at {start:g} s, but the file lasts {length:g} s")
        size = Path(path).stat().st_size
        for index in (stream.index_entries for stream in streams):
            if len(index) and index[-1].pos + index[-1].size > size:
                raise UserError(f"{path}: the file is cut short; copy or download it again")
        next(media.decode(streams[0]), None)
