"""CSV, TSV, xlsx and JSON."""

import json

import openpyxl
import pytest

from data_pipelines.errors import UserError
from data_pipelines.readers import read_documents, read_string
from data_pipelines.readers.options import ReadOptions
from data_pipelines.records import Unit


def read_csv(text, **options):
    return read_string(text, ReadOptions(input_format="csv", **options))


def texts(documents):
    return {document.id: [unit.text for unit in document.units] for document in documents}


def test_a_spreadsheet_as_people_keep_it():
    first, second = read_csv(
        "sep=;\nCalls, March;;;;\n\n Dialogue ID ;SPEAKER;Utterance;Label;Cause;Rater\n"
        '7;Ana;NA;None;;x\n;;;;\n;Ben;"One;\ntwo ""2""";Anger ;"0; 1"\n8;Ana;None;;\n'
    )
    assert (first.id, second.id) == ("7", "8")
    assert first.units == (
        Unit("NA", "Ana", emotion="none", causes=(), extra={"Rater": "x"}),
        Unit('One;\ntwo "2"', "Ben", emotion="anger", causes=(0, 1)),
    )
    assert second.units == (Unit("None", "Ana"),)


def test_quotes_in_unquoted_tsv_are_text():
    assert texts(read_string('speaker\ttext\nAna\t"No," she said\n')) == {"0": ['"No," she said']}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,speaker,text\n1,A,a\n2,B,b", {"0": ["a", "b"]}),
        ("id,speaker,text\n1,A,a\n1,B,b\n2,A,c", {"1": ["a", "b"], "2": ["c"]}),
        ("id,text\n1,a\n2,b", {"1": ["a"], "2": ["b"]}),
        ("doc,text\n1,a\ndoc,text\n2,b", {"1": ["a"], "2": ["b"]}),
        ("Transcript\ntext,score\na,1", {"0": ["a"]}),
    ],
)
def test_which_rows_are_one_document(table, expected):
    assert texts(read_csv(table)) == expected


@pytest.mark.parametrize(
    ("table", "message", "remedy", "expected"),
    [
        ("who,words\nA,a", "--text_column", {"text_column": "Words"}, Unit("a", "A")),
        (
            "utterance,message\na,b",
            ":1: both .*--text_column",
            {"text_column": "message"},
            Unit("b", extra={"utterance": "a"}),
        ),
        (
            "text,cause\na,rain",
            ":2: .*--causes_column=none",
            {"causes_column": "none"},
            Unit("a", extra={"cause": "rain"}),
        ),
        (
            "turn,text,causes\n1,a,1\n2,b,",
            ":2: .*--turn_column",
            {"turn_column": "turn"},
            Unit("a", causes=(0,), extra={"turn": "1"}),
        ),
        ("turn,text\n2,a\n1,b", ":3: .*Sort", {"turn_column": "none"}, Unit("a", extra={"turn": "2"})),
        (
            "doc,text\n1,a\n2,b\n1,c",
            ":4: .*--id_column",
            {"id_column": "none"},
            Unit("a", extra={"doc": "1"}),
        ),
        ("text\na, b", ":2: .*--delimiter", {"delimiter": "tab"}, Unit("a, b")),
    ],
)
def test_an_ambiguous_table_names_the_flag_that_settles_it(table, message, remedy, expected):
    with pytest.raises(UserError, match=message):
        read_csv(table)
    assert read_csv(table, **remedy)[0].units[0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('speaker,text\nA,"open\nB,b\n', ":2: a double quote is not closed"),
        ("speaker,text\nA,one\ntwo\n", ":3: 1 cells under a header of 2"),
        ("text,speaker,text\na,A,b", ":1: 2 columns are named 'text'"),
        ("text,causes\na,\nb,2", ":3: cause 2 is out of range"),
        ("speaker,text\n", "empty"),
        ("Ana\tHello\nBen\tHi", "looks like a table"),
        ('{"units": ["a"]}\n\n{"units": ["b"}\n', ":3: not valid JSON"),
        ('[{"units": ["a"]},\n{"units": [\n', ":2: not valid JSON: the file ends"),
        ('{"words": "a"}', ":1: .*--text_column"),
        ('{"units": []}', ':1: "units" must be'),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=message):
        read_string(text)


@pytest.mark.parametrize("text", ["text,score\na,1", '{"text": "a"}', '{"units": [{"text": "a"}]}'])
def test_a_misspelled_column_flag_is_not_ignored(text):
    with pytest.raises(UserError, match="--speaker_column=agnet is not among"):
        read_string(text, ReadOptions(speaker_column="agnet"))


def test_a_workbook_with_several_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "calls.xlsx"
    book.active.append(["How to label"])
    for title in ("May", "June"):
        sheet = book.create_sheet(title)
        for row in ([title], [], [None, "Doc", "Text"], [None, 1.0, 42], [None, 1, "=) nice"]):
            sheet.append(row)
    book.save(path)
    with pytest.raises(UserError, match=r"\['May', 'June'\].*--sheet"):
        list(read_documents(path))
    assert texts(read_documents(path, ReadOptions(sheet="june"))) == {"1": ["42", "=) nice"]}
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UserError, match="damaged"):
        list(read_documents(path))


def test_chat_messages_keep_every_turn_and_part():
    picture = {"type": "image_url", "image_url": "a.png"}
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "name": "Ana", "content": [{"type": "text", "text": "Look!"}, picture]},
        {"role": "assistant", "content": None, "id": "m3"},
    ]
    [document] = read_string(json.dumps({"data": [{"chat_id": "c", "messages": messages, "model": "m"}]}))
    assert (document.id, document.extra) == ("c", {"model": "m"})
    assert document.units == (
        Unit("Be kind.", "system"),
        Unit("Look!", "Ana", extra={"role": "user", "other_parts": [picture]}),
        Unit("", "assistant", extra={"id": "m3"}),
    )


def test_media_paths_are_relative_to_the_file_and_own_keys_stay_own(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"units": [{"audio": "a.wav", "label": "mine"}], "fold": 1, "seed": 0}')
    [document] = read_documents(path)
    assert document.units == (Unit(audio=str(tmp_path / "a.wav"), extra={"label": "mine"}),)
    assert document.extra == {"fold": 1, "seed": 0}


@pytest.mark.parametrize(
    "text",
    [
        "5 2\n (2,1)\n1,null,null,I won\n2,joy,glad,so glad\n",
        "5 2\n(2,1)\n1 | A | neutral | I won | t\n2 | B | joy | so glad | t\n",
        "A\tI won\tNeutral\nB\tso glad\tJoyful\n",
        "I won __eou__ so glad __eou__\n",
        "Ses01F_impro01_F000 [1.0-2.0]: I won\nSes01F_impro01_M000 [2.0-3.0]: so glad\n",
        '[[{"text": "I won", "speaker": "Ses01F_a_F"}, {"text": "so glad", "speaker": "Ses01F_a_M"}]]',
        '{"t": [[{"turn": 1, "speaker": "A", "utterance": "I won"},'
        '{"turn": 2, "speaker": "B", "utterance": "so glad"}]]}',
        '[{"conversation_ID": 5, "conversation": [{"utterance_ID": 1, "speaker": "A", "text": "I won"},'
        '{"utterance_ID": 2, "speaker": "B", "text": "so glad"}], "emotion-cause_pairs": [["2_joy", "1"]]}]',
        "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,Season\n"
        "1,I won,A,joy,positive,5,0,1\n2,so glad,B,joy,positive,5,1,1\n",
    ],
)
def test_each_corpus_format_is_recognised(text):
    [document] = read_string(text)
    assert [unit.text for unit in document.units] == ["I won", "so glad"]
    assert document.pairs == ({(1, 0)} if "(2,1)" in text or "pairs" in text else set())
