"""EmoryNLP as text: `speaker<TAB>text<TAB>emotion`, with an empty line between scenes."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from data_pipelines.errors import UserError
from data_pipelines.formats.fields import label
from data_pipelines.records import Document, Unit


def parse_emorynlp(lines: Iterable[str], name: str) -> Iterator[Document]:
    runs = groupby(enumerate(lines, 1), key=lambda numbered: bool(numbered[1].strip()))
    scenes = (list(run) for has_text, run in runs if has_text)
    for position, scene in enumerate(scenes):
        units = tuple(_parse_turn(line, f"{name}:{number}") for number, line in scene)
        yield Document(str(position), units, place=f"{name}:{scene[0][0]}")


def _parse_turn(line: str, place: str) -> Unit:
    speaker, _, rest = line.partition("\t")
    text, tab, emotion = rest.rpartition("\t")
    if not tab:
        raise UserError(f"{place}: expected a speaker, a text and an emotion, separated by tabs")
    return Unit(text.strip(), speaker.strip() or None, emotion=label(emotion))
