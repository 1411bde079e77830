"""Records as JSON lines."""

import json
from collections.abc import Iterable, Iterator

from data_pipelines.records import Document, to_record

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def render(documents: Iterable[Document]) -> Iterator[str]:
    for document in documents:
        yield _ENCODER.encode(to_record(document)) + "\n"
