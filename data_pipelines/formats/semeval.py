"""SemEval-2024 task 3, read as pairs of turns. Cause spans within a turn are not kept."""

import re
from collections.abc import Iterator
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.formats.fields import (
    NUMBER,
    expect,
    expect_number,
    json_field,
    label,
    with_causes,
)
from data_pipelines.records import Document, Unit

_PAIRS = "emotion-cause_pairs"
_TURN_NUMBER = re.compile(rf"({NUMBER})(?:_|\Z)")


def parse_semeval(conversations: Any, name: str) -> Iterator[Document]:
    """The files given to competitors have neither emotions nor pairs, and read as unlabelled."""
    for position, conversation in enumerate(expect(conversations, list, "the file", name), 1):
        identifier = json_field(conversation, "conversation_ID", int, f"{name}, entry {position}")
        place = f"{name}, conversation {identifier}"
        turns = json_field(conversation, "conversation", list, place)
        if not turns:
            raise UserError(f"{place}: this conversation has no turns")
        units = tuple(_parse_turn(turn, n, f"{place}, turn {n}") for n, turn in enumerate(turns, 1))
        if _PAIRS in conversation:
            pairs = [_parse_pair(pair, place) for pair in json_field(conversation, _PAIRS, list, place)]
            units = with_causes(units, pairs, place)
        yield Document(str(identifier), units, place=place)


def _parse_turn(turn: Any, number: int, place: str) -> Unit:
    expect_number(json_field(turn, "utterance_ID", int, place), number, place)
    return Unit(
        json_field(turn, "text", str, place).strip(),
        json_field(turn, "speaker", str, place),
        emotion=label(json_field(turn, "emotion", str, place, default="")),
    )


def _parse_pair(pair: Any, place: str) -> tuple[int, int]:
    match pair:
        case [str(first), str(second)]:
            if (emotion := _TURN_NUMBER.match(first)) and (cause := _TURN_NUMBER.match(second)):
                return int(emotion[1]), int(cause[1])
    raise UserError(f'{place}: expected each pair as ["3_joy", "2"] or ["3_joy", "2_a span"]')
