"""`Speaker: text` transcripts, and how to tell them from prose."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from data_pipelines import limits
from data_pipelines.errors import UserError
from data_pipelines.readers.source import Source
from data_pipelines.readers.speaker_lines import SpeakerLine, parse_speaker_line, parse_stamp_line
from data_pipelines.readers.text import join_wrapped
from data_pipelines.readers.times import parse_seconds
from data_pipelines.records import Document, speaker_key

_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’)\]）]*$|[)\]]$")
_SHORTEST_WRAPPED_LINE = 25
_LONGEST_WRAPPED_LINE = 140
_LONGEST_TITLE_LINE = 100
_LONGEST_TITLE = 1000


def find_turns(lines: Sequence[str], name: str) -> dict[int, SpeakerLine]:
    """The lines that open a turn, by index. A wrapped line may also hold a colon, and opens none."""
    candidates = {}
    for index, line in enumerate(lines):
        if found := parse_speaker_line(line):
            candidates[index] = found
            limits.check_unit_count(len(candidates) // 2, name)
    keys = {index: speaker_key(found.name) for index, found in candidates.items()}
    counts = Counter(keys.values())
    sure = {
        keys[index] for index, found in candidates.items() if found.is_capitalised or "time" in found.details
    }
    timed = {keys[index] for index, found in candidates.items() if "time" in found.details}
    mostly_timed = 2 * sum("time" in found.details for found in candidates.values()) > len(candidates)

    def opens_turn(index: int, found: SpeakerLine) -> bool:
        key, previous = keys[index], lines[index - 1] if index else ""
        if mostly_timed:
            return key in timed or (counts[key] > 1 and key in sure)
        if counts[key] > 1 and key in sure:
            return True
        if index - 1 in candidates and _indent(lines[index]) > _indent(previous) + 1:
            return False
        runs_on = len(previous) >= _SHORTEST_WRAPPED_LINE and not _SENTENCE_END.search(previous[-10:])
        is_short = len(found.name.split()) <= 2
        return key in sure or (counts[key] > 1 and (is_short or not runs_on)) or (is_short and not runs_on)

    turns = {index: found for index, found in candidates.items() if opens_turn(index, found)}
    if turns and _is_title(lines, turns, counts):
        del turns[next(iter(turns))]
    return turns


def _indent(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())


def _is_title(lines: Sequence[str], turns: Mapping[int, SpeakerLine], counts: Mapping[str, int]) -> bool:
    """`Interview: the move` is a title if it stands apart and its name never speaks again."""
    index, first = next(iter(turns.items()))
    if len(turns) < 3 or counts[speaker_key(first.name)] > 1 or first.details or not first.text:
        return False
    names_the_text = re.search(r"(?i)\b(interview|transcript|meeting|call|chat|conversation)\b", first.name)
    later = list(turns)[2]
    stands_apart = not lines[index + 1].strip() and bool(lines[later - 1].strip())
    return bool(names_the_text) or (stands_apart and not _SENTENCE_END.search(first.text[-10:]))


def is_transcript(lines: Sequence[str], turns: Mapping[int, SpeakerLine], name: str) -> bool:
    """Weighs the turns against the paragraphs that name no speaker."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if len(turns) < 2:
        return len(filled) == 1 and any(turn.is_capitalised for turn in turns.values())
    first = next(iter(turns))
    title = [lines[index] for index in filled if index < first]
    narration = sum(len(line) > _LONGEST_TITLE_LINE for line in title) + sum(
        not lines[index - 1].strip() or len(lines[index]) > _LONGEST_WRAPPED_LINE
        for before, index in itertools.pairwise(filled)
        if index > first
        and index not in turns
        and (before not in turns or turns[before].text)
        and not parse_stamp_line(lines[index])
    )
    counts = Counter(speaker_key(turn.name) for turn in turns.values())
    returning = sum(count > 1 for count in counts.values())
    if sum(map(len, title)) <= _LONGEST_TITLE:
        if returning > 1 or (returning and narration < len(turns)):
            return True
        named = sum(turn.is_capitalised for turn in turns.values())
        if 2 * narration < len(turns) and (2 * named >= len(turns) or 2 * len(turns) > len(filled)):
            return True
    if returning:
        raise UserError(
            f"{name}:{first + 1}: some lines look like `Speaker: text`, but much of the text does not. Pass "
            "--input_format=transcript or --input_format=prose."
        )
    return False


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
