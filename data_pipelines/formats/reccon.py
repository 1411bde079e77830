"""RECCON's original annotation, read as pairs of turns."""

from collections.abc import Iterator, Mapping
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.formats.fields import expect, expect_number, json_field, label, with_causes
from data_pipelines.records import Document, Unit

_EVIDENCE = "expanded emotion cause evidence"
_CAUSE_OUTSIDE_DIALOGUE = "b"
_DAILYDIALOG_SPELLINGS = {
    "happy": "happiness",
    "happines": "happiness",
    "excited": "happiness",
    "sad": "sadness",
    "angry": "anger",
    "surprised": "surprise",
}


def parse_reccon(dialogues: Any, name: str) -> Iterator[Document]:
    """An object that maps each id to a list holding one list of turns."""
    for identifier, wrapped in expect(dialogues, dict, "the file", name).items():
        place = f"{name}, dialogue {identifier}"
        if len(expect(wrapped, list, "a dialogue", place)) != 1 or not wrapped[0]:
            raise UserError(f"{place}: expected a list that holds one list of turns")
        # In the part taken from IEMOCAP, "happy" and "excited" are classes of their own.
        spellings = {} if identifier.startswith("Ses") else _DAILYDIALOG_SPELLINGS
        units, pairs = [], []
        for number, turn in enumerate(expect(wrapped[0], list, "the turns", place), 1):
            turn_place = f"{place}, turn {number}"
            expect_number(json_field(turn, "turn", int, turn_place), number, turn_place)
            units.append(_parse_turn(turn, spellings, turn_place))
            pairs += [
                (number, expect(cause, int, "a cause", turn_place))
                for cause in json_field(turn, _EVIDENCE, list, turn_place, default=[])
                if cause != _CAUSE_OUTSIDE_DIALOGUE
            ]
        yield Document(identifier, with_causes(units, pairs, place), place=place)


def _parse_turn(turn: Any, spellings: Mapping[str, str], place: str) -> Unit:
    emotion = label(json_field(turn, "emotion", str, place, default=""))
    return Unit(
        json_field(turn, "utterance", str, place).strip(),
        json_field(turn, "speaker", str, place),
        emotion=emotion and spellings.get(emotion, emotion),
    )
