"""What the text encoder reads for each unit. No unit is cut: a long one is read in several passages."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data_pipelines.records import Unit, canonical
from ecx.encoders.text import Passage, TextEncoder

_LONGEST_NAME = 32
_CONTEXT_TOKENS = 256


class _Pattern(NamedTuple):
    earlier: str
    """Before an earlier turn's text."""
    before: str
    after: str
    pools: tuple[str, ...]
    """The text, or a mask that follows `after`."""
    closing: str = ""


_PATTERNS = {
    "text": _Pattern("", "", "", ("text",)),
    "speaker": _Pattern("{}:", "{}:", "", ("text",)),
    "feels": _Pattern("{} says:", "For utterance:", " {} feels", ("mask",)),
    "both": _Pattern("{}:", "{}:", " {} feels", ("text", "mask"), closing="."),
}


class Prompter:
    """Writes each turn by a pattern, after up to `context` earlier turns."""

    def __init__(self, encoder: TextEncoder, pattern: str, context: int):
        self._encoder, self._pattern, self._context = encoder, _PATTERNS[pattern], context
        self.spans = len(self._pattern.pools)

    def passages(self, units: Sequence[Unit], first: int = 0) -> list[list[Passage]]:
        """The passages of each unit from `first` on."""
        encoder, pattern = self._encoder, self._pattern
        separator = encoder.special("[SEP]", "</s>")
        names = [canonical(unit.speaker or "Someone").title() for unit in units]
        texts = encoder.tokenise([(" " if pattern.before else "") + canonical(unit.text) for unit in units])
        frames = {name: self._frame(name) for name in set(names)}
        passages = []
        for index in range(first, len(units)):
            _, before, after = frames[names[index]]
            earlier = range(max(0, index - self._context), index)
            history = [
                token for turn in earlier for token in (*frames[names[turn]][0], *texts[turn], separator)
            ]
            passages.append(list(self._windows(history, before, texts[index], after)))
        return passages

    def _frame(self, name: str) -> list[list[int]]:
        """The tokens before an earlier turn's text, before this turn's, and after it."""
        pattern = self._pattern
        pieces = [piece.format(name) for piece in (pattern.earlier, pattern.before, pattern.after)]
        return [ids[-_LONGEST_NAME:] for ids in self._encoder.tokenise(pieces)]

    def _windows(
        self, history: list[int], before: list[int], text: list[int], after: list[int]
    ) -> Iterator[Passage]:
        encoder = self._encoder
        start, end = encoder.special("[CLS]", "<s>"), encoder.special("[SEP]", "</s>")
        to_mask = len(after)
        after = [*after, *self._mask_and_closing, end]
        room = encoder.longest_passage - 1 - len(before) - len(after)
        for piece in np.array_split(text, max(1, -(-len(text) // room))):
            # As in EACL, the oldest context gives way first.
            spare = min(room, _CONTEXT_TOKENS - 1 - len(before) - len(after)) - len(piece)
            head = [start, *(history[-spare:] if spare > 0 else ()), *before]
            ids = np.concatenate([head, piece, after]).astype(np.int32)
            mask = len(head) + len(piece) + to_mask
            spans = {"text": (len(head), len(head) + max(1, len(piece))), "mask": (mask, mask + 1)}
            yield Passage(ids, tuple(spans[name] for name in self._pattern.pools))

    @functools.cached_property
    def _mask_and_closing(self) -> list[int]:
        if "mask" not in self._pattern.pools:
            return []
        return [
            self._encoder.special("[MASK]", "<mask>"),
            *self._encoder.tokenise([self._pattern.closing])[0],
        ]
