"""A document's answers as the writers for people show them, whichever kind of model gave them."""

from typing import NamedTuple

from data_pipelines.records import Document, Unit

UNNAMED_EMOTION = "emotion"
"""Shown where a cause model finds an emotion, since it does not say which."""


class Label(NamedTuple):
    name: str
    probability: float | None


class Cause(NamedTuple):
    unit: int
    probability: float | None


class Answer(NamedTuple):
    emotion: Label | None
    causes: list[Cause]
    forecast: Label | None
    is_cause: bool


def answers_of(document: Document) -> list[Answer]:
    cause_units = {cause for _, cause in document.pairs}
    return [
        Answer(_emotion(unit), _causes(unit), _label(unit, "forecast", unit.forecast), index in cause_units)
        for index, unit in enumerate(document.units)
    ]


def percent(probability: float | None) -> str:
    return "" if probability is None else f"{probability:.0%}"


def _emotion(unit: Unit) -> Label | None:
    if unit.emotion is None and unit.causes:
        score = (unit.scores or {}).get("is_emotion")
        return Label(UNNAMED_EMOTION, score if isinstance(score, int | float) else None)
    return _label(unit, "emotion", unit.emotion)


def _label(unit: Unit, question: str, name: str | None) -> Label | None:
    return None if name is None else Label(name, _probability(unit, question, name))


def _causes(unit: Unit) -> list[Cause]:
    return [Cause(cause, _probability(unit, "causes", str(cause))) for cause in unit.causes or ()]


def _probability(unit: Unit, question: str, answer: str) -> float | None:
    scores = (unit.scores or {}).get(question)
    return scores.get(answer) if isinstance(scores, dict) else None
