"""Records as JSON lines."""

import json
from collections.abc import Iterable, Iterator

from data_pipelines.records import Document, to_record
from ecx.output.controls import UNESCAPED_BY_JSON

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def render_jsonl(documents: Iterable[Document]) -> Iterator[str]:
    for document in documents:
        line = _ENCODER.encode(to_record(document))
        if not line.isascii() or "\x7f" in line:
            line = UNESCAPED_BY_JSON.sub(lambda control: f"\\u{ord(control[0]):04x}", line)
        yield line + "\n"
