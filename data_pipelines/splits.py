"""Training, validation and test splits that stream from disk, and repeatable ways to divide documents."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.records import Document

FOLDS = tuple(range(1, 11))


@dataclass(frozen=True)
class Corpus:
    """Each split can be iterated any number of times, and reads its files anew each time."""

    name: str
    train: Iterable[Document]
    dev: Iterable[Document]
    test: Iterable[Document]
    ignored_label: str | None = None
    """A label that the corpus's customary score leaves out."""


class Splits(NamedTuple):
    train: Iterable[Document]
    dev: Iterable[Document]
    test: Iterable[Document]


@dataclass(frozen=True)
class Split:
    """Documents that are read only when iterated. A full pass proves that there are some, with unique ids."""

    name: str
    read: Callable[[], Iterable[Document]]

    def __iter__(self) -> Iterator[Document]:
        id_hashes = array("q")  # 8 bytes a document, where a set of ids would take over 100.
        for document in self.read():
            id_hashes.append(hash(str(document.id)))
            yield document
        if not id_hashes:
            raise UserError(f"{self.name}: there are no documents")
        if suspects := _repeated(id_hashes):
            _refuse_duplicate_ids(d for d in self.read() if hash(str(d.id)) in suspects)


def _repeated(values: array) -> set[int]:
    import numpy as np  # Not at the top, so that listing the corpora stays quick.

    ordered = np.sort(values)
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())


def _refuse_duplicate_ids(documents: Iterable[Document]) -> None:
    places: dict[str, str] = {}
    for document in documents:
        identifier = str(document.id)
        if identifier in places:
            raise UserError(
                f"{document.place}: duplicate id {identifier!r}, first used at {places[identifier]}"
            )
        places[identifier] = document.place


@dataclass(frozen=True)
class _Share:
    """The documents of `whole` that fall to one role when it is dealt into ten parts."""

    whole: Split
    role: str
    held_out: tuple[str, ...]
    """The roles that get one part each, from part `fold` on. Training gets the rest."""
    fold: int = 1

    def __iter__(self) -> Iterator[Document]:
        documents = iter(self.whole)
        first = list(islice(documents, len(FOLDS)))
        parts = len(first)  # Fewer than ten documents make one part each, so that no role is left empty.
        if parts <= len(self.held_out):
            raise UserError(
                f"{self.whole.name}: too few documents ({parts}) to split into train and "
                f"{' and '.join(self.held_out)}; at least {len(self.held_out) + 1} are needed. "
                "A document is a whole text or conversation."
            )
        if self.fold > parts:
            raise UserError(f"{self.whole.name}: {parts} documents make only folds 1 to {parts}")
        roles = {(self.fold - 1 + offset) % parts: role for offset, role in enumerate(self.held_out)}
        for document, part in zip(chain(first, documents), _deal(parts), strict=False):
            if roles.get(part, "train") == self.role:
                yield document


def _deal(parts: int) -> Iterator[int]:
    """Each part once per round, in an order that no seed or library version can change.

    Rounds keep the parts equal without counting the documents first. Shuffling each round keeps a file
    with a period, such as stories and conversations in turn, from filling a part with one kind.
    """
    for round_number in count():
        yield from sorted(range(parts), key=lambda part: _digest(f"{round_number} {part}"))


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).digest()


def carve_dev(train: Split, test: Split) -> Splits:
    """For a corpus without a validation split: a tenth of its training split becomes one."""
    return Splits(_Share(train, "train", ("dev",)), _Share(train, "dev", ("dev",)), test)


def split_into_fold(name: str, whole: Split, fold: int) -> Corpus:
    """Eight tenths, one and one. Over all folds, each document is tested exactly once."""
    train, dev, test = (_Share(whole, role, ("test", "dev"), fold) for role in ("train", "dev", "test"))
    return Corpus(name, train, dev, test)


def shared_texts(corpus: Corpus) -> dict[str, list[str | int]]:
    """Under "dev" and "test", the ids of the documents whose text also occurs in training.

    Case, spacing, punctuation and the borders between units are ignored.
    """
    held_out = {
        name: [(document.id, _text_key(document)) for document in documents]
        for name, documents in (("dev", corpus.dev), ("test", corpus.test))
    }
    wanted = {key for keyed in held_out.values() for _, key in keyed if key is not None}
    shared = wanted.intersection(map(_text_key, corpus.train))
    return {name: [id_ for id_, key in keyed if key in shared] for name, keyed in held_out.items()}


def letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _text_key(document: Document) -> bytes | None:
    """None for a document without words, such as one that has only recordings."""
    letters = letters_of("".join(unit.text for unit in document.units))
    return _digest(letters) if letters else None
