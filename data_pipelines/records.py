"""The record that goes into and comes out of every model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

NEUTRAL = "neutral"


@dataclass(frozen=True, slots=True)
class Unit:
    """A clause of prose or a turn of a conversation. A label of None means unlabelled."""

    text: str = ""
    speaker: str | None = None
    audio: str | None = None
    video: str | None = None
    start: float | None = None
    """With `end`: the seconds of the media that belong to this unit."""
    end: float | None = None
    emotion: str | None = None
    causes: tuple[int, ...] | None = None
    forecast: str | None = None
    scores: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The user's own keys, passed through untouched."""


@dataclass(frozen=True, slots=True)
class Document:
    id: str | int
    units: tuple[Unit, ...]
    extra: Mapping[str, Any] = field(default_factory=dict)
    place: str = field(default="", compare=False)
    """Where it was read, such as `chats.jsonl:12`, for messages."""

    @property
    def pairs(self) -> set[tuple[int, int]]:
        """Every (emotion unit, cause unit)."""
        return {(index, cause) for index, unit in enumerate(self.units) for cause in unit.causes or ()}
