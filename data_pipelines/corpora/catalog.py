"""The named corpora: which files make each split."""

from collections.abc import Callable
from dataclasses import dataclass

from data_pipelines.corpora import releases
from data_pipelines.corpora.files import LineParser, from_json, published_split
from data_pipelines.corpora.hief import hief
from data_pipelines.formats.emorynlp import parse_emorynlp
from data_pipelines.formats.numbered import parse_clauses, parse_ecf
from data_pipelines.formats.reccon import parse_reccon
from data_pipelines.formats.semeval import parse_semeval
from data_pipelines.records import NEUTRAL
from data_pipelines.splits import FOLDS, Splits, carve_dev


@dataclass(frozen=True)
class Entry:
    splits: Callable[[int], Splits]
    """Takes the fold, which a corpus with fixed splits ignores."""
    folds: tuple[int, ...] = ()
    ignored_label: str | None = None


def _published(pattern: str, parse: LineParser, dev: str | None = "dev") -> Callable[[int], Splits]:
    """One file a split. `dev` is the corpus's word for its validation split, or None if it has none."""

    def splits(fold: int) -> Splits:
        train, test = (published_split(pattern.format(split=s, fold=fold), parse) for s in ("train", "test"))
        if dev is None:
            return carve_dev(train, test)
        return Splits(train, published_split(pattern.format(split=dev, fold=fold), parse), test)

    return splits


CATALOG = {
    "sina": Entry(_published("sina/fold{fold}_{split}.txt", parse_clauses, dev=None), FOLDS),
    "ntcir": Entry(_published("ntcir/fold{fold}_{split}.txt", parse_clauses, dev="val"), FOLDS),
    "ecf": Entry(_published("ecf/{split}.txt", parse_ecf)),
    "reccon": Entry(_published("reccon/dailydialog_{split}.json", from_json(parse_reccon), dev="valid")),
    "semeval": Entry(_published("semeval/Subtask_1_{split}.json", from_json(parse_semeval), dev=None)),
    "iemocap": Entry(lambda _: releases.iemocap()),
    "meld": Entry(lambda _: releases.meld()),
    "emorynlp": Entry(_published("emorynlp/EMORY_{split}.txt", parse_emorynlp)),
    "dailydialog": Entry(lambda _: releases.dailydialog(), ignored_label=NEUTRAL),
    "hief": Entry(lambda _: hief()),
}
