"""What the text encoder reads for each unit. No unit is cut: a long one is read in several passages."""

from collections.abc import Iterator, Sequence

import numpy as np

from data_pipelines.records import Unit, canonical
from ecx.encoders.text import Passage, TextEncoder

_LONGEST_NAME = 32
_CONTEXT_TOKENS = 256


class Prompter:
    """Writes a turn by one of these patterns, after up to `context` earlier turns.

    | pattern | the turn | an earlier turn | what is pooled |
    | text | {text} | {text} | the text |
    | speaker | {speaker}: {text} | {speaker}: {text} | the text |
    | feels | For utterance: {text} {speaker} feels <mask> | {speaker} says: {text} | the mask |
    """

    def __init__(self, encoder: TextEncoder, pattern: str, context: int):
        self._encoder, self._pattern, self._context = encoder, pattern, context

    def passages(self, units: Sequence[Unit], first: int = 0) -> list[list[Passage]]:
        """The passages of each unit from `first` on. Each has one span."""
        encoder, pattern = self._encoder, self._pattern
        separator = encoder.special("[SEP]", "</s>")
        names = [canonical(unit.speaker or "Someone").title() for unit in units]
        texts = encoder.tokenise(
            [("" if pattern == "text" else " ") + canonical(unit.text) for unit in units]
        )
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
        pieces = {
            "text": ["", "", ""],
            "speaker": [f"{name}:", f"{name}:", ""],
            "feels": [f"{name} says:", "For utterance:", f" {name} feels"],
        }[self._pattern]
        return [ids[-_LONGEST_NAME:] for ids in self._encoder.tokenise(pieces)]

    def _windows(
        self, history: list[int], before: list[int], text: list[int], after: list[int]
    ) -> Iterator[Passage]:
        encoder = self._encoder
        start, end = encoder.special("[CLS]", "<s>"), encoder.special("[SEP]", "</s>")
        masked = self._pattern == "feels"
        after = [*after, encoder.special("[MASK]", "<mask>"), end] if masked else [end]
        room = encoder.longest_passage - 1 - len(before) - len(after)
        for piece in np.array_split(text, max(1, -(-len(text) // room))):
            # As in EACL, the oldest context gives way first.
            spare = min(room, _CONTEXT_TOKENS - 1 - len(before) - len(after)) - len(piece)
            head = [start, *(history[-spare:] if spare > 0 else ()), *before]
            ids = np.concatenate([head, piece, after]).astype(np.int32)
            span = (len(ids) - 2, len(ids) - 1) if masked else (len(head), len(head) + max(1, len(piece)))
            yield Passage(ids, (span,))
