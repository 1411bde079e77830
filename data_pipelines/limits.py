"""How large an input may be. Past a limit it is refused; below, nothing is cut."""

from typing import Any

from data_pipelines.errors import UserError

MAX_UNIT_CHARACTERS = 100_000
MAX_UNITS = 200_000
MAX_JSON_DEPTH = 50
MAX_RECORD_CHARACTERS = 50_000_000
"""Of one line, one JSON document, or one file that is a single document, such as a transcript."""


def check_unit_size(characters: int, place: str) -> None:
    if characters > MAX_UNIT_CHARACTERS:
        raise UserError(
            f"{place}: a turn or clause has more than {MAX_UNIT_CHARACTERS:,} characters, which is the "
            "limit. Split it into several."
        )


def check_unit_count(count: int, place: str) -> None:
    if count > MAX_UNITS:
        raise UserError(
            f"{place}: a document has more than {MAX_UNITS:,} turns or clauses, which is the limit. "
            "Split it into several."
        )


def check_record_size(characters: int, place: str) -> None:
    if characters > MAX_RECORD_CHARACTERS:
        raise UserError(
            f"{place}: a line or document has more than {MAX_RECORD_CHARACTERS:,} characters, which is the "
            "limit. Split it into several."
        )


def nesting_error(place: str) -> UserError:
    return UserError(f"{place}: JSON is nested more than {MAX_JSON_DEPTH} levels deep, which is the limit.")


def check_nesting(value: Any, place: str) -> None:
    """Values that are passed through must be shallow enough to be written again."""
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple)
        ]
        if not level:
            return
    raise nesting_error(place)
