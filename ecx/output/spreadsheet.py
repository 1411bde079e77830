"""CSV with one row per unit, which is safe to open in a spreadsheet and which ecx reads back."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from data_pipelines.readers.exported import LEADING_COLUMNS, PROBABILITY_COLUMNS, guard
from data_pipelines.records import Document, Unit
from ecx.output.answers import Answer, answers_of
from ecx.output.controls import visible

_OWN_COLUMNS = LEADING_COLUMNS + PROBABILITY_COLUMNS
_OTHER_KEYS = "other_keys"
"""The header is written from the first document alone, so keys that come later share this column."""


def render_csv(documents: Iterable[Document], for_excel: bool, for_terminal: bool) -> Iterator[str]:
    passed_columns: list[str] | None = None
    for document in documents:
        passed = [_passed_through(document, unit) for unit in document.units]
        rows: list[list[Any]] = []
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        mark = "\ufeff" if for_excel and passed_columns is None else ""
        if passed_columns is None:
            passed_columns = list(dict.fromkeys(key for values in passed for key in values))
            rows.append([*_OWN_COLUMNS, *passed_columns, _OTHER_KEYS])
        for index, (unit, answer, values) in enumerate(
            zip(document.units, answers_of(document), passed, strict=True)
        ):
            known = [values.pop(column, None) for column in passed_columns]
            rows.append([document.id, index, *_answer_cells(unit, answer), *known, values or None])
        text = io.StringIO()
        csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
        yield mark + (visible(text.getvalue().replace("\r\n", "\n")) if for_terminal else text.getvalue())


def _answer_cells(unit: Unit, answer: Answer) -> list[Any]:
    cause_probabilities = [_rounded(cause.probability) for cause in answer.causes]
    return [
        unit.speaker,
        unit.text,
        unit.emotion,
        # In brackets a spreadsheet cannot take "1, 2" for a number or a date.
        unit.causes,
        unit.forecast,
        answer.emotion and _rounded(answer.emotion.probability),
        cause_probabilities if any(value is not None for value in cause_probabilities) else None,
        answer.forecast and _rounded(answer.forecast.probability),
    ]


def _rounded(probability: float | None) -> float | None:
    return None if probability is None else round(probability, 4)


def _passed_through(document: Document, unit: Unit) -> dict[str, Any]:
    media = {"audio": unit.audio, "video": unit.video, "start": unit.start, "end": unit.end}
    values: dict[str, Any] = {key: value for key, value in media.items() if value is not None}
    extras: tuple[Mapping[str, Any], ...] = (unit.extra, document.extra)
    for extra in extras:
        for key, value in extra.items():
            while key in values or key in media or key in _OWN_COLUMNS or key == _OTHER_KEYS:
                key = f"input_{key}"
            values[key] = value
    return values


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return guard(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
