"""The graph and lexicon readers, on invented rows and on the default files."""

import gzip
import json
from pathlib import Path

import pytest

from data_pipelines.errors import UserError
from data_pipelines.knowledge import default_affect_path, default_graph_path, read_affect, read_graph

SHARED = Path(__file__).parents[2] / "shared" / "corpora"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the corpora are not on this machine")


def write(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def assertion(start, end, weight):
    return f"/a/[]\t/r/RelatedTo\t{start}\t{end}\t{json.dumps({'sources': [{}], 'weight': weight})}\n"


@pytest.mark.parametrize("name", ["assertions.csv", "assertions.csv.gz"])
def test_assertions_keep_confident_links_between_english_words(tmp_path, name):
    rows = [
        ("/c/en/rain/n/wn/weather", "/c/en/wet", 3.5),
        ("/c/en/wet", "/c/en/rain/v", 2.0),
        ("/c/en/rain", "/c/en/café", 1.0),
        ("/c/en/rain", "/c/en/doubt", 0.5),
        ("/c/en/rain", "/c/en/rain/v", 2.0),
        ("/c/en/rain", "/c/en/bad_weather", 2.0),
        ("/c/en/rain", "/c/fr/pluie", 2.0),
        ("/c/enm/reyn", "/c/en/rain", 2.0),
    ]
    graph = read_graph(write(tmp_path / name, "".join(assertion(*row) for row in rows)))
    assert graph == {"rain": {"wet": 3.5, "café": 1.0}, "wet": {"rain": 3.5}, "café": {"rain": 1.0}}


def test_triples(tmp_path):
    path = write(tmp_path / "triples.txt", "Causes\tRain\tpuddle\t2.5\r\n\r\nIsA\train\tbad weather\t3\r\n")
    assert read_graph(path) == {"rain": {"puddle": 2.5}, "puddle": {"rain": 2.5}}


@pytest.mark.parametrize(
    "text",
    [
        "glad\t1.0\t0.75\t0.5\nnull\t0.25\t0\t0.5\n",
        "Word\tValence\tArousal\tDominance\nglad\t1.0\t0.75\t0.5\nnull\t0.25\t0\t0.5\n",
        "term\tvalence\tarousal\tdominance\r\nglad\t1.0\t0.5\t0\r\nnull\t-0.5\t-1\t0\r\n",
        "\ufeff,Word,V.Mean.Sum,V.SD.Sum,A.Mean.Sum\n1,glad,9,1,7\n2,GLAD,2,1,2\n3,Null,3,1,1\n",
    ],
)
def test_every_lexicon_lands_on_one_scale(tmp_path, text):
    assert read_affect(write(tmp_path / "lexicon.txt", text)) == {"glad": (1.0, 0.75), "null": (0.25, 0.0)}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_graph, "IsA\ta\tb\t2\nIsA\ta\tb\n", "f:2: expected"),
        (read_graph, "IsA\ta\tb\tnan\n", "f:1: expected"),
        (read_graph, "/a/[]\t/r/IsA\t/c/en/a\t/c/en/b\t{}\n", "f:1: expected"),
        (read_graph, "", "no links"),
        (read_affect, "a\t0.5\t0.5\nb\thigh\t0.5\n", "f:2: expected"),
        (read_affect, "a\t0.5\n", "f:1: expected"),
        (read_affect, "a\t50\t70\n", "fit none"),
        (read_affect, "word,valence,arousal\n", "no rated words"),
    ],
)
def test_a_malformed_file_is_explained(tmp_path, read, text, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path / "f", text))


def test_a_cut_or_missing_graph_is_explained(tmp_path):
    path = write(tmp_path / "cut.gz", "IsA\ta\tb\t2\n" * 100)
    path.write_bytes(path.read_bytes()[:-9])
    for broken in (path, tmp_path / "missing.csv"):
        with pytest.raises(UserError, match="cannot be read"):
            read_graph(broken)


@needs_shared
def test_the_default_files(monkeypatch):
    monkeypatch.setenv("ECX_DATA", str(SHARED))
    graph, affect = read_graph(default_graph_path()), read_affect(default_affect_path())
    assert graph["funeral"]["sad"] == graph["sad"]["funeral"] > 1
    assert len(affect) == 13905  # 13,915 rows, ten of which repeat a word in another case.
    assert affect["happy"] == pytest.approx(((8.47 - 1) / 8, (6.05 - 1) / 8))


@needs_shared
def test_real_conceptnet_assertions():
    assert read_graph(SHARED / "knowledge" / "assertions-sample.csv")["quiz"] == {"test": 3.462}
