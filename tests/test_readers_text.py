"""Transcripts, prose and subtitles."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.readers import read_string
from data_pipelines.readers.options import ReadOptions


def turns(text, **options):
    [document] = read_string(text, ReadOptions(**options))
    return [(unit.speaker, unit.text) for unit in document.units]


@pytest.mark.parametrize(
    "layout",
    [
        "{}: {}\n",
        "{}:{}\n\n",
        "{}：{}\n",
        "{}:\n  {}\n\n",
        "{}:\t{}\n",
        "- {}: {}\n",
        "**{}:** {}\n",
        "**{}**: {}\n",
        "\x1b[32m{}:\x1b[0m {}\n",
        "[00:01:02] {}: {}\n",
        "0:05 {}: {}\n",
        "[00:01.5 --> 00:03.0] {}: {}\n",
        "{} (00:01:02): {}\n",
        "{} [1:02 PM]: {}\n",
        "{} (sighing): {}\n",
        "{}  0:03\n{}\n\n",
        "00:01:02\n{}: {}\n\n",
        "12/03/24, 10:15 - {}: {}\n",
        "[2024-03-12T10:15:00Z] {}: {}\n",
    ],
)
@pytest.mark.parametrize("title", ["", "Interview: the move\nDate: 3 May\n\n"])
def test_transcript_layouts(layout, title):
    said = [("Dr. Lee", "One rule: be here by 10:30."), ("Speaker 2", "Why?"), ("Dr. Lee", "See https://a.b")]
    text = title + "".join(layout.format(*turn) for turn in said)
    assert turns(text) == said
    assert read_string(text)[0].extra.get("title", "") == title.strip()


@pytest.mark.parametrize("width", range(30, 80, 7))
def test_a_wrapped_line_with_a_colon_opens_no_turn(width):
    said = [
        (
            "Ana",
            "I kept telling them that the whole plan was simple: we leave by 10:30 and take one bag: mine.",
        ),
        ("ben", "Fine."),
    ]
    assert turns("\n".join(textwrap.fill(f"{name}: {text}", width) for name, text in said)) == said


def test_a_chinese_transcript_gains_no_spaces():
    assert turns("李想：我今天\n很高兴。\n顾问：为什么？") == [
        ("李想", "我今天很高兴。"),
        ("顾问", "为什么？"),
    ]


@pytest.mark.parametrize(
    "clauses",
    [
        "Ms. Huang paid 3.5 dollars,| and she left at 5 p.m. on Friday.| J. K. Lee stayed.",
        "She had one rule:| never be late.",
        "One rule:| never be late.\n\n|Her answer:| not today.",
        "They waited.\n\n|He rose, said, who, me?",
        "Note:| the shop is shut.\n\n|Warning:| the dog is not.",
        'Tom said:| "Go away!"| Nobody moved.',
        "Sadly, he bought figs, pears, plums.| It was May 3, 2020 by then.",
        "A Bad Day\n|The train that she always took to work was late again,| so she\nwalked.",
        "他说：|“我很高兴！”|然后花了3.5元，|走了。\n|她说：|“好。”",
        '他说：|"我很高兴！"|然后走了,|没有回头。',
        "i lost it.| i cried... a lot",
    ],
)
def test_prose_splits_into_clauses(clauses):
    assert turns(clauses.replace("|", "")) == [(None, " ".join(part.split())) for part in clauses.split("|")]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from([*"ab A3.,:!\"'”…\n好。，”", "Ms.", "\n\n", "  "])).map("".join))
def test_prose_loses_no_character(text):
    clauses = [clause for _, clause in turns(f"{text}x", input_format="prose")]
    assert all(clauses)
    assert "".join("".join(clauses).split()) == "".join(f"{text}x".split())


def test_a_mix_of_prose_and_turns_asks_which():
    story = "It rained all day, and nobody came to the shop.\n\n" * 30 + "Ana: Hello.\n\nAna: Anyone?"
    with pytest.raises(UserError, match=r":61: .*--input_format=prose"):
        read_string(story)
    assert turns(story, input_format="transcript") == [("Ana", "Hello."), ("Ana", "Anyone?")]
    assert len(turns(story, input_format="lines")) == 32


def test_webvtt_voices_notes_and_entities():
    text = (
        "WEBVTT\nKind: captions\n\nNOTE not speech\n\nintro\n00:01.000 --> 00:02.000 align:left\n"
        "<v.loud Ana>R&amp;D <00:01.500><c>is</c>\nshut</v> <v Ben>1 &lt; 2</v>\n\n"
        "b/7-1\n00:03.000 --> 00:04.000\nI scored\n42\n"
    )
    assert turns(text) == [("Ana", "R&D is shut"), ("Ben", "1 < 2"), (None, "I scored 42")]


def test_srt_dashes_and_styles():
    text = "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}- <i>Who?</i>\n- ANA: Me.\n"
    assert turns(text) == [(None, "Who?"), ("ANA", "Me.")]


@pytest.mark.parametrize("broken", ["2\n00:00:03,000 - 00:00:04,000", "2\n00:03 --> 00:04", "0:03 to 0:04"])
def test_a_cue_with_broken_times_is_not_merged(broken):
    with pytest.raises(UserError, match=r":[56]: expected a cue"):
        read_string(f"1\n00:00:01,000 --> 00:00:02,000\nHi.\n\n{broken}\nBye.\n")


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("1\n00:00:01,500 --> 00:01:02,000\nHi.\n", [(1.5, 62)]),
        ("[0:01] Ana: Hi.\n[0:01] Ben: Hi.\n[1:05] Ana: So.", [(1, 65), (1, 65), (65, None)]),
        ("text,Start Time,End Time\nHi.,0:02,3.5", [(2, 3.5)]),
    ],
)
def test_times_cut_a_recording(tmp_path, text, spans):
    video = tmp_path / "talk.mp4"
    video.touch()
    [document] = read_string(text, ReadOptions(video=str(video)))
    assert [(unit.video, unit.start, unit.end) for unit in document.units] == [
        (str(video), *s) for s in spans
    ]
    with pytest.raises(UserError, match="--video needs each turn's start"):
        read_string("Ana: Hi.", ReadOptions(video=str(video)))
