"""Commonsense knowledge for KET: a graph of related words, and each word's valence and arousal."""

import csv
import gzip
import math
import zlib
from collections.abc import Iterator
from pathlib import Path

from data_pipelines.corpora.download import published_file
from data_pipelines.errors import UserError
from data_pipelines.readers.text import bounded_lines, open_text

MIN_CONFIDENCE = 1.0

_ENGLISH = b"/c/en/"
_WEIGHT = b'"weight":'
_WARRINER_COLUMNS = ("word", "v.mean.sum", "a.mean.sum")


def default_graph_path() -> Path:
    """100,000 ConceptNet triples, which stand in for the full graph of the KET paper."""
    return published_file("knowledge/train100k.txt.gz")


def default_affect_path() -> Path:
    """The Warriner norms, which stand in for the KET paper's NRC-VAD."""
    return published_file("knowledge/Ratings_Warriner_et_al.csv")


def read_graph(path: str | Path) -> dict[str, dict[str, float]]:
    """Each English word's neighbours, in either direction, with the highest confidence of a link to each.

    Reads ConceptNet's assertions or the triples `relation, head, tail, score`, gzipped or not. Phrases,
    links from a word to itself, and links below `MIN_CONFIDENCE` are left out.
    """
    graph: dict[str, dict[str, float]] = {}
    for head, tail, confidence in _word_links(Path(path)):
        if confidence >= MIN_CONFIDENCE and head != tail:
            for word, neighbour in ((head, tail), (tail, head)):
                links = graph.setdefault(word, {})
                links[neighbour] = max(confidence, links.get(neighbour, confidence))
    if not graph:
        raise UserError(f"{path}: there are no links between English words")
    return graph


def _word_links(path: Path) -> Iterator[tuple[str, str, float]]:
    # Bytes, because nine tenths of ConceptNet's 34 million rows are not English and need no decoding.
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if link := _parse_link(line):
                        yield link
                except ValueError:
                    raise UserError(
                        f"{path}:{number}: expected a ConceptNet assertion, or a relation, a head, a tail "
                        "and a score, separated by tabs"
                    ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read: {error}") from None


def _parse_link(line: bytes) -> tuple[str, str, float] | None:
    """None for a valid row that does not link two single English words."""
    if line.isspace():
        return None
    if line.startswith(b"/a/"):
        _, _, start, end, details = line.split(b"\t")
        if not (start.startswith(_ENGLISH) and end.startswith(_ENGLISH)):
            return None
        head, tail = (node.split(b"/")[3].replace(b"_", b" ") for node in (start, end))
        score = details.rpartition(_WEIGHT)[2].partition(b",")[0].partition(b"}")[0]
    else:
        _, head, tail, score = line.split(b"\t")
    heads, tails, confidence = head.decode().lower().split(), tail.decode().lower().split(), _finite(score)
    return (heads[0], tails[0], confidence) if len(heads) == len(tails) == 1 else None


def _finite(text: str | bytes) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def read_affect(path: str | Path) -> dict[str, tuple[float, float]]:
    """Each word's valence and arousal on [0, 1], from NRC-VAD (version 1 or 2.1) or the Warriner norms."""
    ratings: dict[str, tuple[float, float]] = {}
    for word, rating in _ratings(path):
        # Warriner rates both "AIDS" and "aids": the entry in lower case wins.
        if word.islower() or word.lower() not in ratings:
            ratings[word.lower()] = rating
    if not ratings:
        raise UserError(f"{path}: there are no rated words")
    lowest, highest = min(map(min, ratings.values())), max(map(max, ratings.values()))
    # The scales of NRC-VAD 1, NRC-VAD 2.1 and Warriner. No file states its own, but any real one fills it.
    for low, high in ((0, 1), (-1, 1), (1, 9)):
        if low <= lowest and highest <= high:
            span = high - low
            return {word: ((v - low) / span, (a - low) / span) for word, (v, a) in ratings.items()}
    raise UserError(f"{path}: ratings from {lowest:g} to {highest:g} fit none of 0..1, -1..1 and 1..9")


def _ratings(path: str | Path) -> Iterator[tuple[str, tuple[float, float]]]:
    columns = [0, 1, 2]  # Some releases of NRC-VAD have no header.
    with open_text(path) as stream:
        for number, line in enumerate(bounded_lines(stream, str(path)), 1):
            if not line.strip():
                continue
            try:
                cells = line.split("\t") if "\t" in line else next(csv.reader([line]))
                if number == 1 and (named := _header_columns([cell.strip().lower() for cell in cells])):
                    columns = named
                    continue
                word, valence, arousal = (cells[column] for column in columns)
                yield word.strip(), (_finite(valence), _finite(arousal))
            except (ValueError, IndexError, csv.Error):
                raise UserError(f"{path}:{number}: expected a word, its valence and its arousal") from None


def _header_columns(names: list[str]) -> list[int] | None:
    for wanted in (_WARRINER_COLUMNS, ("word", "valence", "arousal"), ("term", "valence", "arousal")):
        if set(wanted) <= set(names):
            return [names.index(name) for name in wanted]
    return None
