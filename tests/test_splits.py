"""Splits are by document, complete, repeatable and never empty."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.records import Document, Unit
from data_pipelines.splits import FOLDS, Corpus, Split, carve_dev, shared_texts, split_into_fold


def whole(ids):
    return Split("f", lambda: (Document(id_, (Unit("Hi"),), place=f"f:{n}") for n, id_ in enumerate(ids, 1)))


def ids(split):
    return [document.id for document in split]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(size=st.integers(3, 120))
def test_folds_partition_the_documents_and_test_each_once(size):
    tested = []
    for fold in FOLDS[:size]:
        corpus = split_into_fold("f", whole(range(size)), fold)
        parts = [ids(corpus.train), ids(corpus.dev), ids(corpus.test)]
        assert sorted(id_ for part in parts for id_ in part) == list(range(size))
        assert all(part and part == sorted(part) for part in parts)
        assert all(abs(len(part) - size / 10) < 1 for part in parts[1:])
        tested += parts[2]
    assert sorted(tested) == list(range(size))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(size=st.integers(2, 120))
def test_dev_is_a_tenth_of_train(size):
    train, dev, test = carve_dev(whole(range(size)), whole(["kept"]))
    assert sorted(ids(train) + ids(dev)) == list(range(size))
    assert ids(train) and abs(len(ids(dev)) - size / 10) < 1
    assert ids(test) == ["kept"]


def test_the_division_never_changes():
    """Saved scores can be reproduced only while this holds."""
    corpus = split_into_fold("f", whole(range(40)), 1)
    assert (ids(corpus.dev), ids(corpus.test)) == ([1, 18, 26, 35], [3, 19, 21, 32])


def test_appending_documents_moves_no_earlier_one():
    before, after = (ids(split_into_fold("f", whole(range(size)), 3).test) for size in (45, 90))
    assert before == [id_ for id_ in after if id_ < 45]


@pytest.mark.parametrize(
    ("size", "fold", "message"),
    [(0, 1, "no documents"), (1, 1, "at least 3"), (2, 1, "at least 3"), (4, 5, "only folds 1 to 4")],
)
def test_too_few_documents(size, fold, message):
    with pytest.raises(UserError, match=message):
        ids(split_into_fold("f", whole(range(size)), fold).train)


@pytest.mark.parametrize("again", [7, "7"])
def test_a_duplicate_id_names_both_places(again):
    with pytest.raises(UserError, match=r"f:31: duplicate id '7', first used at f:8$"):
        ids(split_into_fold("f", whole([*range(30), again]), 1).test)


def test_shared_texts_ignore_case_spacing_and_punctuation():
    def documents(**texts):
        return [Document(id_, tuple(map(Unit, text.split("|")))) for id_, text in texts.items()]

    train = documents(a="It rained,|so we left.", b="小猫 回家", silent="")
    dev = documents(c="it rained so  WE left", d="It rained.")
    test = documents(e="小 猫|回家", f="小狗 回家", also_silent="")
    assert shared_texts(Corpus("f", train, dev, test)) == {"dev": ["c"], "test": ["e"]}
