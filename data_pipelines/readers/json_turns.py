"""One turn in JSON, under whichever keys its program uses."""

import reprlib
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.readers.columns import listing, match_columns
from data_pipelines.readers.source import Source
from data_pipelines.readers.turns import Turn


def json_turn(value: Any, source: Source, place: str) -> Turn:
    if isinstance(value, str):
        return Turn(place, {"text": value}, {"text": "text"})
    if not isinstance(value, dict):
        raise UserError(f'{place}: expected a turn such as {{"text": "Hi."}}, not {reprlib.repr(value)}.')
    columns = match_columns(tuple(value), source.options, place)
    if "text" in columns:
        value = value | _text_of(value, columns["text"])
    elif "tool_calls" in value:
        return Turn(place, value | {"text": ""}, {**columns, "text": "text"})
    elif "audio" not in columns and "video" not in columns:
        raise UserError(f"{place}: found no text among {listing(value)}. Name its key with --text_column.")
    return Turn(place, value, columns)


def _text_of(turn: dict[str, Any], key: str) -> dict[str, Any]:
    """A chat message may have no content, or a list of parts. Parts other than text are passed through."""
    content = turn[key]
    if content is None and "role" in turn:
        return {key: ""}
    if not isinstance(content, list):
        return {}
    texts = [part.get("text") if isinstance(part, dict) else part for part in content]
    others = [part for part, text in zip(content, texts, strict=True) if not isinstance(text, str)]
    joined = "\n".join(text for text in texts if isinstance(text, str))
    return {key: joined, "other_parts": others} if others else {key: joined}
