"""Word tokens for the models that read word vectors."""

import re

from data_pipelines.records import canonical

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
"""The ranges of Chinese characters, to go inside a regular expression's brackets."""

_HAN_CHARACTER = re.compile(f"[{HAN}]")
_HAN_RUN = re.compile(f"([{HAN}]+)")
# A number with its separators, a word with its apostrophes, an ellipsis, or any other single mark.
_TOKEN = re.compile(r"\d+(?:[.,:]\d+)+|\w+(?:'\w+)*|\.{2,}|\S")
_SPACE_OF_A_TOKENISER = re.compile(
    rf" (?=[,.;:!?%)])(?!\.\d)|(?<=\() | (?=(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=[{HAN}]) | (?=[{HAN}])"
)
_SPACED_APOSTROPHE = re.compile(r"(?<=\w) ' (?=(?:t|s|re|ve|ll|d|m)\b)")


def as_typed(text: str) -> str:
    """Without the spaces that a corpus's tokeniser put in, so that its text looks like anyone else's."""
    return _SPACE_OF_A_TOKENISER.sub("", _SPACED_APOSTROPHE.sub("'", canonical(text)))


def has_han(text: str) -> bool:
    return not text.isascii() and _HAN_CHARACTER.search(text) is not None


def split_words(text: str) -> list[str]:
    """Lower-cased words and punctuation marks. No word crosses a space, so a corpus's own cuts are kept."""
    text = canonical(text).lower()
    if not has_han(text):
        return _TOKEN.findall(text)
    import rjieba

    words: list[str] = []
    for position, run in enumerate(_HAN_RUN.split(text)):
        if position % 2:
            words += rjieba.cut(run) if len(run) > 1 else run
        elif run != " ":
            words += _TOKEN.findall(run)
    return words
