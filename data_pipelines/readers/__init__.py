"""Reads people's own files as documents."""

import json
from collections.abc import Iterator
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.readers.options import ReadOptions
from data_pipelines.readers.text import bounded_lines, display_name, open_text
from data_pipelines.records import Document, from_record


def read_documents(path: str | Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """The documents of a file, or of standard input for "-", as they are read."""
    options, name = options or ReadOptions(), display_name(path)
    with open_text(path, options.encoding) as stream:
        lines = ((number, line) for number, line in enumerate(bounded_lines(stream, name), 1) if line.strip())
        for position, (number, line) in enumerate(lines):
            try:
                record = json.loads(line)
            except ValueError as error:
                raise UserError(f"{name}:{number}: not valid JSON: {error}.") from None
            yield from_record(record, f"{name}:{number}", position, Path(path).parent)


def read_string(text: str) -> list[Document]:
    """A transcript or prose given from Python."""
    return [from_record({"units": [line for line in text.splitlines() if line.strip()]}, "text", 0)]
