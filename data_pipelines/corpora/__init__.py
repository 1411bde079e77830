"""Public corpora by name, and users' own files, as training, validation and test splits.

The readers import `formats` from this package, so modules here import the readers inside functions.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from data_pipelines.corpora import own_data
from data_pipelines.corpora.catalog import CATALOG
from data_pipelines.errors import UserError
from data_pipelines.splits import FOLDS, Corpus, split_into_fold

if TYPE_CHECKING:
    from data_pipelines.readers.options import ReadOptions

__all__ = ["CORPUS_NAMES", "Corpus", "fold_numbers", "load_corpus"]

CORPUS_NAMES = ("sample", *CATALOG)


def fold_numbers(data: str) -> tuple[int, ...]:
    """The folds that `load_corpus` accepts: none, where the splits are fixed."""
    if data in CATALOG:
        return CATALOG[data].folds
    if data in ("sample", own_data.STANDARD_INPUT):
        return FOLDS
    path = own_data.user_path(data)
    if not data or not path.exists():
        raise UserError(f"{data!r} is not a file, a folder or a corpus name ({', '.join(CORPUS_NAMES)})")
    return () if path.is_dir() else FOLDS


def load_corpus(data: str, fold: int | None = None, options: ReadOptions | None = None) -> Corpus:
    """`data` is a corpus name, a file, `-` for standard input, or a folder of train, dev and test files.

    Where there are folds, no fold means the first. `options` apply to a user's files only. A corpus's
    file is read, and downloaded if need be, only when its split is iterated.
    """
    folds = fold_numbers(data)
    if fold is not None and fold not in folds:
        has = f"folds {folds[0]} to {folds[-1]}" if folds else "fixed splits and no folds"
        raise UserError(f"There is no fold {fold}: {data} has {has}")
    fold = fold or 1
    if data in CATALOG:
        entry = CATALOG[data]
        return Corpus(data, *entry.splits(fold), ignored_label=entry.ignored_label)
    if not folds:
        return Corpus(data, *own_data.folder_splits(own_data.user_path(data), options))
    whole = own_data.sample() if data == "sample" else own_data.single_file(data, options)
    return split_into_fold(data, whole, fold)
