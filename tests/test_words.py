import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.records import canonical
from data_pipelines.words import has_han, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I don’t owe $3.50, Ana...", ["i", "don't", "owe", "$", "3.50", ",", "ana", "..."]),
        ("Cafe\u0301!?", ["café", "!", "?"]),
        ("我今天很高兴。", ["我", "今天", "很", "高兴", "。"]),
        ("我 今 天 买了iPhone", ["我", "今", "天", "买", "了", "iphone"]),
        (" \n", []),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("我们今天高兴 '.3")))
def test_no_character_is_lost(text):
    assert "".join(split_words(text)) == canonical(text).lower().replace(" ", "")


def test_has_han():
    assert [has_han(text) for text in ("ok 好", "ok", "café。", "𠮷")] == [True, False, False, True]
