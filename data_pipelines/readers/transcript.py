"""`Speaker: text` transcripts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.readers.source import Source
from data_pipelines.readers.speaker_lines import SpeakerLine, parse_stamp_line
from data_pipelines.readers.text import join_wrapped
from data_pipelines.readers.times import parse_seconds
from data_pipelines.records import Document


def read_transcript(lines: Sequence[str], turns: Mapping[int, SpeakerLine], source: Source) -> Document:
    """What comes before the first turn is kept as the document's `title`."""
    if not turns:
        raise UserError(f"{source.name}: no line looks like `Speaker: text`. Try --input_format=prose.")
    starts = [_with_stamp_line(lines, index) for index in turns]
    title = "\n".join(line.strip() for line in lines[: starts[0]] if line.strip())
    return source.single_document(_records(lines, turns, starts), {"title": title} if title else None)


def _with_stamp_line(lines: Sequence[str], index: int) -> int:
    """Where a turn starts: its time may stand on the line above."""
    above = index - 1
    is_own_text = above > 0 and lines[above - 1].endswith((":", "："))
    return above if index and not is_own_text and parse_stamp_line(lines[above]) else index


def _records(
    lines: Sequence[str], turns: Mapping[int, SpeakerLine], starts: Sequence[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for (index, turn), start, end in zip(turns.items(), starts, [*starts[1:], len(lines)], strict=True):
        details: dict[str, Any] = (parse_stamp_line(lines[start]) or {}) | turn.details
        if until := details.pop("until", None):
            begins, ends = parse_seconds(details["time"]), parse_seconds(until)
            is_span = begins is not None and ends is not None and begins <= ends
            details |= {"start": begins, "end": ends} if is_span else {"until": until}
        text = join_wrapped([turn.text, *lines[index + 1 : end]])
        yield index + 1, {"speaker": turn.name, "text": text, **details}
